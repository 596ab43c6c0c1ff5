# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

CXX_FILES = $(shell git ls-files -co --exclude-standard '*.h' '*.cc' '*.cu' '*.cuh')

# One GPU architecture is enough while developing. `pip install .` builds them all.
CUDA_ARCHITECTURES ?= 90

.PHONY: install demo test bench lint format

$(VENV)/.ready: requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements-dev.txt
	@# Only files inside these two are used, and their own requirements conflict with PyTorch's.
	$(BIN)/pip install --quiet --no-deps 'pythran==0.19.*'
	-$(BIN)/pip install --quiet --no-deps mmdeploy==1.3.1
	touch $@

install: $(VENV)/.ready
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable . \
	  -Cbuild-dir=build/dev -Ccmake.define.ORTOPS_WERROR=ON \
	  '-Ccmake.define.CMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCHITECTURES)'

demo: install
	$(BIN)/python examples/demo.py $(if $(IMAGE),"$$IMAGE")

test: install
	$(BIN)/pytest

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

format: $(VENV)/.ready
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(CXX_FILES)
