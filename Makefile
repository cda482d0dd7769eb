PYTHON ?= python3
# Installed first, because a bare `torch` can pull several GB of CUDA libraries.
TORCH ?= torch==2.13.0
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/core
	$(BIN)/tercet train --out runs/example --overwrite
	$(BIN)/python examples/predict.py runs/example

test: .venv/dev
	$(BIN)/pytest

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

.venv/dev: .venv/core
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
