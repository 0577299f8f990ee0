PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.demo
	$(BIN)/woodlot demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto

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
