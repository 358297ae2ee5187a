# Each target but `wheel` first sets up $(VENV). With PYTHON=/path/to/python it uses that environment
# instead, offline: the package is built into build/site, and nothing else is installed.

VENV ?= .venv
BASE_PYTHON ?= python3
comma := ,
GPU_EXTRA := $(if $(shell nvidia-smi -L 2>/dev/null | grep GPU),$(comma)cuda13)
SOURCES := pyproject.toml CMakeLists.txt $(shell find csrc -type f)

ifeq ($(origin PYTHON),command line)
SETUP := build/site/.installed
export PYTHONPATH := $(CURDIR)/build/site$(if $(PYTHONPATH),:$(PYTHONPATH))
else
PYTHON := $(VENV)/bin/python
SETUP := $(VENV)/.installed
endif

.PHONY: demo test sanitize lint wheel

demo: $(SETUP)
	$(PYTHON) examples/evaluate.py

# -P keeps the source folder from hiding the installed package and its extension.
test: $(SETUP)
	$(PYTHON) -P -m pytest -q -n auto --maxprocesses 12 --dist worksteal $(if $(GPU_EXTRA),--require-gpu) $(ARGS)

# Needs a GPU, and the CUDA toolkit's compute-sanitizer.
SANITIZER := compute-sanitizer --error-exitcode 1 --report-api-errors no
sanitize: $(SETUP)
	$(SANITIZER) --tool memcheck $(PYTHON) tests/sanitize.py $(ARGS)
	$(SANITIZER) --tool racecheck --kernel-name kns=nppstats $(PYTHON) tests/sanitize.py $(ARGS)

lint: $(SETUP)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	PATH="$(dir $(PYTHON)):$$PATH" clang-format --dry-run --Werror $(shell find csrc -type f) tests/*.cc

# The source archive, and from it the wheel for BASE_PYTHON. NPP stays out, since it is a dependency.
TOOLS := $(CURDIR)/build/wheel/tools/bin
wheel:
	rm -rf build/wheel
	$(BASE_PYTHON) -m venv build/wheel/tools
	"$(TOOLS)/pip" install -q auditwheel build patchelf twine
	env -u CUDAARCHS NPPSTATS_REQUIRE_CUDA=ON "$(TOOLS)/python" -m build --outdir build/wheel
	PATH="$(TOOLS):$$PATH" auditwheel repair --exclude 'libnpp*' --wheel-dir dist build/wheel/*.whl
	cp build/wheel/*.tar.gz dist
	"$(TOOLS)/twine" check --strict dist/*

$(VENV)/.installed: $(SOURCES)
	$(BASE_PYTHON) -m venv $(VENV)
	@echo "Installing, and compiling the CUDA extension: this takes a few minutes."
	$(PYTHON) -m pip install -q -e ".[test,lint$(GPU_EXTRA)]" $(PINS)
	touch $@

build/site/.installed: $(SOURCES) $(shell find jax_nppstats -name '*.py')
	$(PYTHON) -m pip install -q --no-index --no-deps --no-build-isolation --upgrade --target $(@D) .
	touch $@
