# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

CXX_FILES = $(shell git ls-files -co --exclude-standard '*.h' '*.cc' '*.cu' '*.cuh')

# One GPU architecture is enough while developing. `pip install .` builds them all.
CUDA_ARCHITECTURES ?= 90

.PHONY: install demo test test-native bench refit lint format reference fuzz wheels gpu-build gpu-check check-all

$(VENV)/.demo: requirements-demo.txt .python-version
	@echo 'Installing PyTorch, ONNX Runtime and the build tools in $(VENV). This takes a few minutes.'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements-demo.txt
	@# Only the xsimd headers inside it are used, and its requirements conflict with PyTorch's.
	$(BIN)/pip install --quiet --no-deps 'pythran==0.19.*'
	touch $@

$(VENV)/.ready: $(VENV)/.demo requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	@# Only the libraries inside these are used. The requirements of the first conflict with
	@# PyTorch's, and the second has no wheel after Python 3.13.
	-$(BIN)/pip install --quiet --no-deps mmdeploy==1.3.1
	$(BIN)/pip install --quiet --no-deps --upgrade --python-version 3.13 --only-binary :all: \
	  --target $(VENV)/extensions onnxruntime-extensions
	touch $@

INSTALL = $(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .

install: $(VENV)/.ready
	$(INSTALL) -Cbuild-dir=build/dev -Ccmake.define.ORTOPS_WERROR=ON \
	  '-Ccmake.define.CMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCHITECTURES)'

demo: $(VENV)/.demo
	@echo 'Building the CPU kernels. The first time, this takes a few minutes.'
	@$(INSTALL) -Cbuild-dir=build/demo -Ccmake.define.ORTOPS_CUDA=OFF
	@echo 'Exporting a model with the four operators, and running it on a photograph.'
	@$(BIN)/python examples/demo.py $(if $(IMAGE),"$$IMAGE")

test: install
	$(BIN)/pytest -n 2 --dist loadfile

# Needs Debian's clang-19 and libclang-rt-19-dev, and micromamba. It downloads onnxruntime-gpu.
test-native: install
	$(BIN)/pytest -m 'native and not slow'

# Also needs qemu-user, g++-aarch64-linux-gnu, wine, wine64, llvm-19, Node.js and 16 GB of memory.
# It installs the last commit.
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

PLATFORMS ?= manylinux_2_28_x86_64 manylinux_2_28_aarch64 win_amd64 macosx_13_0_arm64
WHEEL_TOOLS := $(abspath build/wheels/tools)

$(WHEEL_TOOLS)/.ready: .python-version
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet build cmake ninja scikit-build-core 'pythran==0.19.*' 'ziglang==0.17.*'
	touch $@

# The sdist, and a CPU wheel for each platform, in dist/.
wheels: export PATH := $(WHEEL_TOOLS)/bin:$(PATH)
wheels: $(WHEEL_TOOLS)/.ready
	$(WHEEL_TOOLS)/bin/python -m build --no-isolation --sdist
	for platform in $(PLATFORMS); do \
	  $(WHEEL_TOOLS)/bin/python -m build --no-isolation --wheel -Cwheel.tags=py3-none-$$platform \
	    -Cbuild-dir=build/wheels/$$platform -Ccmake.toolchain-file=cmake/zig.cmake \
	    -Ccmake.define.WHEEL_PLATFORM=$$platform -Ccmake.define.ORTOPS_CUDA=OFF \
	    -Cinstall.strip=false || exit; \
	done

GPU_DIGEST = find CMakeLists.txt cmake ortops python export -type f ! -name '*.pyc' \
  | LC_ALL=C sort | xargs sha256sum
GPU_PYTHON = PYTHONPATH=$(abspath build/gpu)$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON)

build/gpu/include/xsimd:
	$(PYTHON) -m pip install --quiet --no-deps --upgrade --target build/pythran 'pythran==0.19.*'
	mkdir -p $(@D) && cp -r build/pythran/pythran/xsimd $@

# The whole package in one folder, which can be copied to a machine with no network. The folder
# holds xsimd too, so that this target also works there.
gpu-build: | build/gpu/include/xsimd
	cmake -S . -B build/gpu-objects -DORTOPS_CUDA=ON -DXSIMD_INCLUDE_DIR=$(abspath build/gpu/include)
	cmake --build build/gpu-objects --parallel $$(nproc)
	rm -rf build/gpu/ortops
	cp -r python/ortops build/gpu/ && cp -r export build/gpu-objects/libortops.so build/gpu/ortops/
	$(GPU_DIGEST) > build/gpu/sources

# Needs only PyTorch, torchvision, NumPy and pytest in $(PYTHON).
gpu-check:
	@$(GPU_DIGEST) | diff build/gpu/sources - \
	  || { echo 'build/gpu was not built from these sources. Run: make gpu-build'; false; }
	@$(PYTHON) -c 'import torch; torch.cuda.is_available() or exit("PyTorch sees no GPU.")'
	$(GPU_PYTHON) -m pytest -rs tests/gpu; tests=$$?; $(GPU_PYTHON) -m benchmarks gpu && exit $$tests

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
