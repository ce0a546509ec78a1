# The usual commands. CMake does the building; see docs/development.md.
PYTHON ?= python3
PREFIX ?= /usr/local
WERROR ?= ON
PROVIDER ?= cuda
GPU_BUILD ?= build-gpu
TEST_JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/*.c)))
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

ENVIRONMENT = $(PYTHON) scripts/environment.py
CROSS = WERROR=$(WERROR) $(PYTHON) -m scripts.cross
CACHE := $(shell $(ENVIRONMENT) --cache)
DEV = $(CACHE)/venv/bin
SOURCES = $(wildcard $(shell git ls-files --cached --others --exclude-standard))
C_SOURCES = $(filter %.c %.h %.inc %.cu %.cuh %.cl %.cpp,$(SOURCES))
CONFIGURE_SANITIZED = cmake -S . -B build-sanitize --log-level=WARNING -DSARD_WERROR=$(WERROR) \
  -DSARD_TESTS=ON -DSARD_SANITIZE=address,undefined -DSARD_CUDA=OFF
# Each process collects every test, so more than a few only cost memory.
PYTEST = PYTHONPATH=$(CURDIR)/build/python $(DEV)/python -m pytest \
  --numprocesses=$(TEST_JOBS) --maxprocesses=6 --dist=loadfile
CLIENTS_PYTEST = PATH=$(CACHE)/clients/bin:$$PATH PYTHONPATH=$(CURDIR)/build/python python -m pytest
MAKEFLAGS += --no-print-directory

.PHONY: all demo install clean dev-environment test test-c test-sanitize test-python lint format
.PHONY: docs fuzz test-cross test-cuda gpu-check bench test-models wheel test-install
.PHONY: test-reliability test-endurance test-simde test-clients test-browser public-names
.PHONY: windows macos musl test-windows test-musl bench-windows
.NOTPARALLEL:

all:
	@scripts/system-packages.sh build
	@cmake -S . -B build --log-level=WARNING -DSARD_WERROR=$(WERROR) -DSARD_PYTHON=ON \
	  -DPython_EXECUTABLE="$$($(PYTHON) -c 'import sys; print(sys.executable)')" $(CMAKE_FLAGS)
	@cmake --build build

demo: all
	build/bin/sard classify examples/demo/digits.onnx examples/demo/pictures \
	  --labels examples/demo/labels.txt --top 1 --sheet build/demo.html
	@echo "The pictures and their classes are in build/demo.html."

install: all
	cmake --install build --prefix "$(PREFIX)"

clean:
	rm -rf build build-* dist

dev-environment:
	@scripts/system-packages.sh build test
	@$(ENVIRONMENT) dev >/dev/null

test: test-c test-sanitize test-python test-reliability test-cuda

test-c: dev-environment all
	@cmake -S . -B build --log-level=WARNING -DSARD_TESTS=ON
	@cmake --build build --target c_tests
	cd build && ctest --output-on-failure --no-tests=error -j$(CMAKE_BUILD_PARALLEL_LEVEL)

test-sanitize: dev-environment
	@$(CONFIGURE_SANITIZED)
	@cmake --build build-sanitize --target c_tests
	cd build-sanitize && ctest --output-on-failure --no-tests=error -j$(CMAKE_BUILD_PARALLEL_LEVEL)

fuzz: dev-environment all
	@scripts/system-packages.sh fuzz
	@CC=clang cmake -S . -B build-fuzz --log-level=WARNING -DSARD_FUZZ=ON -DSARD_GPU=OFF \
	  -DSARD_PYTHON=OFF -DSARD_SANITIZE=address,undefined
	@cmake --build build-fuzz --target $(addprefix fuzz_,$(FUZZ_TARGETS))
	PYTHONPATH=$(CURDIR)/build/python:tests $(DEV)/python -m fuzz.search "$(CACHE)/fuzz" \
	  $(FUZZ_SECONDS) $(FUZZ_TARGETS) $(ARGS)

test-simde:
	@scripts/system-packages.sh build test simde
	@cmake -S . -B build-simde --log-level=WARNING -DSARD_TESTS=ON -DSARD_SIMDE=ON -DSARD_GPU=OFF \
	  -DSARD_PYTHON=OFF
	@cmake --build build-simde --target c_tests
	cd build-simde && ctest --output-on-failure --no-tests=error -j$(CMAKE_BUILD_PARALLEL_LEVEL)

test-cross:
	@scripts/system-packages.sh build cross
	scripts/test-cross.sh "$(CACHE)"

windows macos musl:
	@scripts/system-packages.sh $@
	$(CROSS) $@

test-windows: dev-environment all
	@scripts/system-packages.sh windows wine
	$(CROSS) $@ $(ARGS)

test-musl: dev-environment all
	@scripts/system-packages.sh musl
	$(CROSS) $@

bench-windows: all windows
	@scripts/system-packages.sh wine
	$(CROSS) $@ "$(MODEL)" $(ARGS)

test-python: dev-environment all
	@cmake --build build --target picture_tool faulty_sard
	$(PYTEST) tests --ignore=tests/models --ignore=tests/install --ignore=tests/cuda \
	  --ignore=tests/reliability --ignore=tests/abi --ignore=tests/clients \
	  --ignore=tests/browser --ignore=tests/cross --ignore=tests/windows $(ARGS)

test-browser: dev-environment all
	@scripts/system-packages.sh browser
	$(PYTEST) tests/browser $(ARGS)

# Its programs are built plainly, under ASan and UBSan, and under ThreadSanitizer.
test-reliability: dev-environment
	@$(MAKE) all CMAKE_FLAGS=-DSARD_TESTS=ON
	@$(CONFIGURE_SANITIZED)
	@cmake -S . -B build-threads --log-level=WARNING -DSARD_WERROR=$(WERROR) -DSARD_TESTS=ON \
	  -DSARD_SANITIZE=thread -DSARD_COUNT_BLOCKS=ON -DSARD_GPU=OFF -DSARD_VECTORS=OFF
	@for folder in build build-sanitize build-threads; do \
	  cmake --build $$folder --target reliability_host abi_host || exit; \
	done
	$(PYTEST) tests/reliability tests/abi $(ARGS)

# It measures times, so its tests run one by one.
test-endurance:
	SARD_ENDURANCE=1 $(MAKE) test-reliability TEST_JOBS=0

# Processes of their own, in which the stand-in is the CUDA driver.
test-cuda: dev-environment
	@$(MAKE) all CMAKE_FLAGS=-DSARD_TESTS=ON
	@cmake --build build --target c_tests abi_host
	@if build/bin/sard providers | grep -q "no CUDA kernels"; then \
	  echo "The CUDA tests are skipped: this build has no CUDA kernels, which need nvcc."; \
	else \
	  LD_LIBRARY_PATH=$(CURDIR)/build/tests/cuda/stand_in:$$LD_LIBRARY_PATH SARD_TEST_GPU=cuda \
	  $(PYTEST) tests/gpu/test_gpu_operators.py tests/gpu/test_gpu_products.py \
	    tests/gpu/test_gpu_axes.py tests/gpu/test_gpu_images.py \
	    tests/gpu/test_gpu_patches.py tests/gpu/test_gpu_signals.py \
	    tests/gpu/test_gpu_mixed_precision.py tests/gpu/test_gpu_fusions.py \
	    tests/gpu/test_gpu_bfloat16.py tests/gpu/test_gpu_cached_attention.py \
	    tests/gpu/test_gpu_integers.py tests/gpu/test_gpu_weight_only.py \
	    tests/gpu/test_device_tensors.py tests/gpu/test_gpu_trtexec.py tests/cuda $(ARGS); \
	fi

# For a machine with a GPU. It installs nothing, and runs in the Python that PYTHON names.
gpu-check:
	$(PYTHON) -m bench.gpu $(PROVIDER) --build $(GPU_BUILD) $(ARGS)

lint: dev-environment
	@scripts/system-packages.sh lint
	@$(MAKE) all CMAKE_FLAGS=-DSARD_TESTS=ON
	@clang-format --dry-run --Werror $(C_SOURCES)
	$(DEV)/ruff format --check .
	$(DEV)/ruff check .
	@$(DEV)/mypy $(filter-out tests/%,$(filter %.py %.pyi,$(SOURCES)))
	@$(DEV)/python scripts/tidy.py $(filter %.c %.cpp,$(SOURCES))
	@$(CROSS) check

format: dev-environment
	@scripts/system-packages.sh lint
	@clang-format -i $(C_SOURCES)
	$(DEV)/ruff check --fix-only .
	$(DEV)/ruff format .

docs: all
	build/operator_page > docs/operators.md
	build/option_page > docs/options.md

public-names: dev-environment all
	PYTHONPATH=$(CURDIR)/build/python:tests $(DEV)/python -c \
	  'import conftest, project.test_public_names as names; names.record()'

bench: dev-environment all
	@scripts/system-packages.sh bench
	PYTHONPATH=$(CURDIR)/build/python $(DEV)/python -m bench $(ARGS)

test-models: dev-environment all
	@scripts/system-packages.sh models
	@$(ENVIRONMENT) torch >/dev/null
	@cmake -S . -B build --log-level=WARNING -DSARD_TESTS=ON
	@cmake --build build --target reliability_host
	PYTHONPATH=$(CURDIR)/build/python $(CACHE)/torch/bin/python -m pytest tests/models $(ARGS)

# KServe's messages and Triton's cannot be in one process.
test-clients: all
	@$(ENVIRONMENT) clients >/dev/null
	$(CLIENTS_PYTEST) tests/clients/test_kserve.py $(ARGS)
	$(CLIENTS_PYTEST) tests/clients --ignore=tests/clients/test_kserve.py $(ARGS)

wheel:
	@scripts/system-packages.sh build
	@$(ENVIRONMENT) manylinux >/dev/null
	$(CACHE)/manylinux/bin/python scripts/build_wheel.py

test-install: dev-environment all wheel
	$(DEV)/python -m pytest tests/install $(ARGS)
