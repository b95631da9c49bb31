PYTHON ?= python3
VENV ?= .venv
DEVICE ?= cpu
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-all lint bench docs wheel

demo: $(VENV)/.plot
	$(BIN)/python examples/flights.py

test: $(VENV)/.dev
	$(PYTEST) -m "not slow"

test-all: $(VENV)/.dev
	$(PYTEST)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Runs the README's example from a built wheel, or with FROM=git from a git URL, without the extras.
wheel:
	PYTHON=$(PYTHON) scripts/check_wheel.sh $(FROM)

docs: $(VENV)/.docs
	$(BIN)/mkdocs build

# make bench JOBS="1 12" runs only those jobs; DEVICE=gpu on a GPU; DATA=table.csv on your table.
bench: $(VENV)/.bench $(if $(filter gpu,$(DEVICE)),$(VENV)/.cuda)
	$(BIN)/python -m benchmarks --device $(DEVICE) $(if $(DATA),--data "$(DATA)") $(JOBS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plot $(VENV)/.docs $(VENV)/.dev $(VENV)/.bench $(VENV)/.cuda: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
