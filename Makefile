PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint schemas pins constraints

demo: .venv/installed
	$(BIN)/tastemill demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 $(TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: .venv/installed
	$(BIN)/python -m tastemill.admin.schemas schemas

# Pins the keys and results of the studies' steps, after a deliberate change.
pins: .venv/installed
	$(BIN)/python tests/compatibility/step_results.py

# Pins every dependency for all platforms. Needs uv.
constraints:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate -q -o constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tastemill needs Python 3.11 or later: set PYTHON=")'
	@PYTHONPATH=pipelines $(PYTHON) -c 'import sys, tastemill; sys.tracebacklimit = 0; tastemill.check_platform()'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[test,lint]'
	touch $@ .venv/installed
