# `make demo`, `make test`, `make lint` and `make bench` first set up $(VENV).
# With PYTHON=/path/to/python they use that environment as it is, and install nothing.

VENV ?= .venv
BASE_PYTHON ?= python3
comma := ,
GPU_EXTRA := $(if $(shell nvidia-smi -L 2>/dev/null | grep GPU),$(comma)cuda13)
SOURCES := pyproject.toml CMakeLists.txt $(shell find cmake csrc -type f)

ifneq ($(origin PYTHON),command line)
PYTHON := $(VENV)/bin/python
SETUP := $(VENV)/.installed
endif

.PHONY: demo test lint bench

demo: $(SETUP)
	$(PYTHON) examples/evaluate.py

# -P keeps the source folder from hiding an installed package and its extension.
test: $(SETUP)
	$(PYTHON) -P -m pytest -q -n auto --maxprocesses 8 $(if $(GPU_EXTRA),--require-gpu) $(ARGS)

lint: $(SETUP)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(dir $(PYTHON))clang-format --dry-run --Werror $(shell find csrc -type f) tests/*.cc

bench: $(SETUP)
	$(PYTHON) benchmarks/run.py $(ARGS)

$(VENV)/.installed: $(SOURCES)
	$(BASE_PYTHON) -m venv $(VENV)
	@echo "Installing, and compiling the CUDA extension: this takes a few minutes."
	$(PYTHON) -m pip install -q -e ".[test,lint$(GPU_EXTRA)]" $(PINS)
	touch $@
