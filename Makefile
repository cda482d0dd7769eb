PYTHON ?= python3
# Installed first, because a bare `torch` can pull several GB of CUDA libraries.
TORCH ?= torch==2.13.0
BIN = .venv/bin
LOWEST ?= .venv/lowest

.PHONY: demo reference test test-engines test-lowest lint

demo: .venv/core
	$(BIN)/tercet train --out runs/example --overwrite
	$(BIN)/python examples/predict.py runs/example

test: .venv/dev
	$(BIN)/pytest -n 2

# The guide to Spark and Ray. They are large, and Spark needs Java 17 or later.
test-engines: .venv/engines
	$(BIN)/pytest -m engines tests/test_guides.py tests/test_travelling.py

# The tests, with each dependency but torch at its lower bound. For torch's too, give TORCH=torch==2.11.0.
test-lowest:
	test -x $(LOWEST)/bin/pip || $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python tests/lowest.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet '$(TORCH)'
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint $(LOWEST)/constraints.txt --editable '.[dev]'
	$(LOWEST)/bin/pytest

reference: .venv/dev
	$(BIN)/python docs/make_reference.py
	$(BIN)/python docs/make_commands.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/core: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/engines: .venv/dev
	$(BIN)/pip install --quiet --no-compile --editable '.[dev,spark,ray]'
	touch $@

.venv/dev: .venv/core
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
