PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint docs read-docs lab wheel-check bench

demo: .venv/.hooke
	$(BIN)/hooke fit examples/diabetes.csv --target progression

test: .venv/.test
	$(BIN)/python -m pytest -q --strict-skips -n 2

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/zensical build --clean --strict

read-docs: .venv/.docs
	$(BIN)/zensical serve --open

lab: .venv/.hooke
	$(BIN)/pip install -q -e '.[lab]'
	$(BIN)/hooke lab

wheel-check:
	bash .ci/wheel

bench: .venv/.test
	$(BIN)/pip install -q -e '.[bench]'
	$(BIN)/python benchmarks/all.py $(DATA)

.venv/.hooke: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.docs: .venv/.hooke
	$(BIN)/pip install -q -e '.[docs]'
	touch $@

.venv/.test: .venv/.hooke
	$(BIN)/pip install -q -e '.[test]'
	touch $@ .venv/.docs
