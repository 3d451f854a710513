PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PLUGINS := $(patsubst %/pyproject.toml,%,$(wildcard backends/*/pyproject.toml)) docs/muxcore-screen
SOURCE := muxcore $(wildcard backends/*/muxcore_* agents/*/muxcore_*) docs/muxcore-screen/muxcore_screen.py \
	$(wildcard docs/*.py) benchmarks

.PHONY: demo demo-fleet test test-latest quick lint bench picture dist

demo: $(VENV)/ready
	@$(BIN)/python docs/demo.py

demo-fleet: $(VENV)/ready
	@PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/python docs/demo_fleet.py

# Tests mostly wait for other processes, so there are more workers than cores.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(2 * os.cpu_count(), 16))')

test: $(VENV)/ready
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

# The agents' tests on their newest releases, to find a change before users do.
test-latest:
	.ci/run latest

# The tiers that need no multiplexer.
quick: $(VENV)/ready
	$(BIN)/pytest -n auto tests/unit tests/simulated $(ARGS)

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict $(SOURCE)
	$(BIN)/lint-imports --no-logo

# Its own environment, because it measures an ordinary install and not an editable one.
# The programs from .ci/run come first, because the machine's own Node may be too old for an agent.
bench:
	$(PYTHON) -m venv .tools/bench
	.tools/bench/bin/pip install --quiet '.[testing,temporal,web]' ./backends/zellij ./backends/wezterm playwright tmuxp
	PATH="$(CURDIR)/.tools/bin:$$PATH" PYTHONPATH=tests .tools/bench/bin/python benchmarks/compare.py $(ARGS)

picture: $(VENV)/ready
	$(BIN)/python docs/picture.py > docs/watch.svg
	PATH="$(CURDIR)/.tools/bin:$$PATH" PYTHONPATH=tests $(BIN)/python docs/web_picture.py docs/web.png

# The wheel is built from the source distribution, so a file that is missing there shows.
dist: $(VENV)/ready
	$(BIN)/python -m build

$(VENV)/ready: pyproject.toml $(PLUGINS:%=%/pyproject.toml)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]' $(PLUGINS:%=-e %)
	@touch $@
