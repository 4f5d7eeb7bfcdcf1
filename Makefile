# Shortcuts over CMake. Each target first installs what it lacks, and says so before it does.
#
#   make               build into build/
#   make demo          trace, compile, run and check a layer norm
#   make test          the C++ tests; DEVICE=sim|cuda|cpu and ARCH=sm_80 pick where they run
#   make test-python   the Python tests, in an environment of their own
#   make test-long     all of test-slow, test-asan, test-tsan, test-install, test-cuda12,
#                      test-python-long, test-python-oldest and test-kit
#   make kit           build/polywell-kit.tar.xz, which tests and times Polywell on a GPU
#   make lint          clang-format and clang-tidy; `make format` applies the former

BUILD ?= build
JOBS ?= $(shell nproc)
DEVICE ?= sim
ARCH ?=
PYTHON_ENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/polywell-python
PYTORCH ?= newest
KIT_ENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/polywell-kit
WERROR ?= $(if $(CI),ON,OFF)

export POLYWELL_TEST_DEVICE := $(DEVICE)
export POLYWELL_TEST_ARCH := $(ARCH)
# Lets checkouts in different folders share ccache's results.
export CCACHE_BASEDIR ?= $(CURDIR)
export CCACHE_NOHASHDIR := true
export CMAKE_CXX_COMPILER_LAUNCHER = $(shell command -v ccache)

configure = cmake -S . -B $(1) -G Ninja -DPOLYWELL_WERROR=$(WERROR)
python = $(PYTHON_ENV)/bin/python
cached = $(shell sed -n 's/^$(1):[A-Z]*=//p' $(BUILD)/CMakeCache.txt)
like_main_build = $(foreach name,POLYWELL_WERROR POLYWELL_CUDA_INCLUDE_DIR, \
    -Ccmake.define.$(name)=$(call cached,$(name)))
ctest = ctest --test-dir $(1) -j$(JOBS) --output-on-failure --no-tests=error
cpp_sources = $(shell git ls-files --cached --others --exclude-standard '*.h' '*.c' '*.cpp' '*.cuh' '*.cu')

.NOTPARALLEL:
.PHONY: all dependencies demo test test-long test-slow test-asan test-tsan test-install test-cuda12 \
    python-package test-python test-python-long test-python-oldest kit test-kit lint format clean

all: $(BUILD)/build.ninja
	cmake --build $(BUILD) -j$(JOBS)

dependencies:
	@scripts/install_dependencies.sh build

$(BUILD)/build.ninja: | dependencies
	$(call configure,$(BUILD))

demo: $(BUILD)/build.ninja
	cmake --build $(BUILD) -j$(JOBS) --target demo
	$(BUILD)/bin/demo

test: all
	$(call ctest,$(BUILD))

test-long: test-slow test-asan test-tsan test-install test-cuda12 test-python-long \
    test-python-oldest test-kit

test-slow: all
	$(call ctest,$(BUILD)) -C Long -L long

test-install: all
	$(call ctest,$(BUILD)) -C Long -L install

# The simulator as drivers that take only the code of NVRTC 12. Tests that load PTX need one that is
# as new as NVRTC.
test-cuda12: export PYTHONPATH := $(CURDIR)/.deps/cuda12
test-cuda12: all
	@scripts/install_dependencies.sh cuda12
	POLYWELL_SIM_DRIVER=12.0 $(call ctest,$(BUILD)) -R '^(graphs|ops|runtime|scheduler)$$'
	POLYWELL_SIM_DRIVER=12.9 $(call ctest,$(BUILD)) -R '^(back_ends|compiler)$$'

# Clang, because it has libFuzzer.
$(BUILD)-asan/build.ninja: SANITIZE := address,undefined
$(BUILD)-tsan/build.ninja: SANITIZE := thread
$(BUILD)-%san/build.ninja: | dependencies
	@scripts/install_dependencies.sh sanitizers
	CC=clang-19 CXX=clang++-19 $(call configure,$(@D)) -DPOLYWELL_SANITIZE=$(SANITIZE)

test-asan: $(BUILD)-asan/build.ninja
	cmake --build $(<D) -j$(JOBS)
	$(call ctest,$(<D))

test-tsan: $(BUILD)-tsan/build.ninja
	cmake --build $(<D) -j$(JOBS) --target runtime_tests compiler_tests
	$(call ctest,$(<D)) -R '^(runtime|compiler)$$'

# With the main build's compiler and CUDA headers, in a folder beside it, ccache has all but the
# bindings already.
python-package: $(BUILD)/build.ninja
	@scripts/python_environment.sh $(PYTHON_ENV) $(PYTORCH)
	CXX=$${CXX:-c++} CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	    $(python) -m pip install --quiet --no-build-isolation \
	    --no-deps --force-reinstall -Cbuild-dir=$(BUILD)-python-$(PYTORCH) $(like_main_build) .

test-python: python-package
	$(python) -m ruff check
	$(python) -m ruff format --check
	$(python) -m mypy --package polywell
	$(python) -m pytest

test-python-long: all python-package
	$(python) -m pytest -m long --capture=no

test-python-oldest:
	$(MAKE) python-package PYTORCH=oldest PYTHON_ENV=$(PYTHON_ENV)-2.10
	$(PYTHON_ENV)-2.10/bin/python -m pytest
	$(PYTHON_ENV)-2.10/bin/python -m pytest -m long tests/python/test_optimizers.py

kit: $(BUILD)/build.ninja
	@scripts/install_dependencies.sh kit
	@scripts/kit_environment.sh $(KIT_ENV)
	CXX=$${CXX:-c++} CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	    scripts/make_kit.sh $(KIT_ENV)/bin/python $(BUILD)-kit $(BUILD)/polywell-kit.tar.xz \
	    $(like_main_build)

# In the kit's own Python, which has neither PyTorch nor pytest.
test-kit: kit
	tests/install/rehearse_kit.sh $(BUILD)/polywell-kit.tar.xz $(KIT_ENV)/bin/python

# clang-tidy needs the headers that the build generates.
lint: all
	@scripts/install_dependencies.sh lint
	@clang-format-19 --dry-run --Werror $(cpp_sources)
	scripts/tidy.py $(BUILD) --jobs $(JOBS)

format:
	@scripts/install_dependencies.sh lint
	@clang-format-19 -i $(cpp_sources)

clean:
	rm -rf $(BUILD) $(BUILD)-asan $(BUILD)-tsan $(BUILD)-python-* $(BUILD)-kit
