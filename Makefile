PYTHON ?= python3
BIN := .venv/bin
OLDEST ?= .venv-oldest

.PHONY: demo test test-oldest lint

demo: .venv/.demo
	$(BIN)/woodlot demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto

# Compiled kernels are kept apart, since two releases of Numba would replace each other's.
test-oldest: $(OLDEST)/.dev
	NUMBA_CACHE_DIR=$(abspath $(OLDEST))/kernels $(OLDEST)/bin/pytest -q -n auto

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

# An empty file marks each extra as installed.
.venv/.demo .venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[$(subst .,,$(@F))]"
	touch $@

$(OLDEST)/.dev: pyproject.toml constraints-oldest.txt
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet -c constraints-oldest.txt -e ".[dev]"
	touch $@
