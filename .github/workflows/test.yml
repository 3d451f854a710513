name: test

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
        python: ["3.11", "3.x"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install shells and tmux
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y tmux zsh fish tcsh ksh elvish direnv
      - name: Install shells and tmux
        if: runner.os == 'macOS'
        run: brew install tmux fish elvish direnv coreutils
      - name: Lint
        if: runner.os == 'Linux'
        run: make lint
      - name: Check this machine
        run: make .venv/ready && .venv/bin/muxcore doctor
      # A test whose program is absent skips and says so. .ci/run installs every program.
      - name: Test
        if: ${{ !cancelled() }}
        run: make test ARGS="tests/unit tests/simulated tests/integration backends/tmux backends/pty"
