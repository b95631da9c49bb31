PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench docs wheel

demo: $(VENV)/.plot
	$(BIN)/python examples/flights.py

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Runs the README's example from a built wheel, without the extras and outside the checkout.
wheel:
	PYTHON=$(PYTHON) scripts/check_wheel.sh

docs: $(VENV)/.docs
	$(BIN)/mkdocs build

# make bench JOBS="1 12" runs only those jobs.
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(JOBS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plot $(VENV)/.docs $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
