PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo install test quick lint docs

demo: install
	$(BIN)/python run_all.py --profile quick

install: .venv/installed

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt -e .
	touch $@

test: install
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadgroup -q

quick: install
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal -q -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/python tools/generate_models.py
	$(BIN)/python tools/generate_findings.py
