# Pushing a tag such as v0.2.0 publishes that version. Before the first release, add this workflow
# and its environment, `pypi`, as a trusted publisher of the project on PyPI.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Test
        run: make lint quick
      - name: Build the source distribution, and the wheel from it
        run: make dist && pipx run twine check --strict dist/*
      - name: Check that the wheel has the tag's version, and can launch a command
        run: |
          python -m venv "$RUNNER_TEMP/trial"
          "$RUNNER_TEMP/trial/bin/pip" install "dist/muxcore-${GITHUB_REF_NAME#v}-py3-none-any.whl"
          "$RUNNER_TEMP/trial/bin/muxcore" doctor
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  publish:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
