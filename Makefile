# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

CXX_FILES = $(shell git ls-files -co --exclude-standard '*.h' '*.cc' '*.cu' '*.cuh')

# One GPU architecture is enough while developing. `pip install .` builds them all.
CUDA_ARCHITECTURES ?= 90

.PHONY: install demo test test-native bench refit lint format reference fuzz gpu-build gpu-check check-all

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
	$(BIN)/pytest -n 2 --dist loadfile

# Needs Debian's clang-19 and libclang-rt-19-dev, and micromamba.
test-native: install
	$(BIN)/pytest -m 'native and not slow'

# Also needs qemu-user, g++-aarch64-linux-gnu and 16 GB of memory. It installs the last commit.
check-all: lint test test-native
	$(BIN)/pytest -m slow

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# Fits the CPU's cost model to this processor, and rewrites ortops/cpu/costs.def if that gains.
refit: install
	$(BIN)/python -m benchmarks refit --cases 150

FUZZ_SECONDS ?= 1200
fuzz: $(VENV)/.ready
	$(BIN)/cmake --preset asan
	$(BIN)/cmake --build build/asan --target fuzz
	mkdir -p build/corpus
	cd build && asan/tests/native/fuzz -max_total_time=$(FUZZ_SECONDS) -max_len=1500 -len_control=0 corpus

# The whole package in one folder, which can be copied to a machine with no compiler or network.
gpu-build:
	rm -rf build/gpu
	ORTOPS_CUDA=ON $(PYTHON) -m pip install --quiet --no-deps --target build/gpu .

build/gpu:
	$(MAKE) gpu-build

# Needs only PyTorch, torchvision, NumPy and pytest in $(PYTHON).
gpu-check: | build/gpu
	PYTHONPATH=$(abspath build/gpu) $(PYTHON) -m pytest -rs tests/gpu
	PYTHONPATH=$(abspath build/gpu) $(PYTHON) -m benchmarks gpu

lint: $(VENV)/.ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/cmake -S . -B build/lint -DORTOPS_CUDA=OFF --log-level=WARNING
	find ortops -name '*.cc' | xargs -P 2 -n 1 $(BIN)/clang-tidy --quiet -p build/lint

format: $(VENV)/.ready
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_FILES)

reference: install
	$(BIN)/python docs/generate.py
