# Each target works alone on a fresh Debian or Ubuntu machine: scripts/setup installs what it lacks.
#
#   make           build the library and the command into build/
#   make demo      show a stopwatch misleading, and then what the call waited for
#   make test      run the C and Python tests (PYTEST_FLAGS='-k name' picks some)
#   make lint      check formatting, clang-tidy, ruff and mypy
#   make format    apply clang-format and ruff
#   make bench     measure every cost beside the peers' (BENCH='spans torch' picks some)
#   make install   copy into PREFIX (/usr/local)
#   make clean     remove build/

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
BENCH ?=

# Outside the clone, so that other clones and CI find the large environments warm.
export OPSCOPE_DEV_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/opscope-dev
PYTHON = "$(OPSCOPE_DEV_DIR)/venv/bin/python"
export OPSCOPE_TEST_CONDA_PYTHON ?= $(wildcard $(OPSCOPE_DEV_DIR)/conda-torch/bin/python)
export OPSCOPE_TEST_MXNET_PYTHON ?= $(wildcard $(OPSCOPE_DEV_DIR)/mxnet/bin/python)
export OPSCOPE_TEST_OLDEST_PYTHON ?= $(wildcard $(OPSCOPE_DEV_DIR)/oldest-python/bin/python)
export OPSCOPE_TEST_NEWEST_PYTHON ?= $(wildcard $(OPSCOPE_DEV_DIR)/newest-python/bin/python)
export OPSCOPE_TEST_LLAMA_BENCH ?= $(wildcard $(OPSCOPE_DEV_DIR)/llama/bin/llama-bench)

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all demo test lint format bench install clean

# $(call build,FLAGS). The options are reset, so that one target never inherits another's needs.
define build
@cmake -S . -B $(BUILD) --log-level=WARNING -DOPSCOPE_TESTS=OFF -DOPSCOPE_BENCH=OFF $(1) $(CMAKE_FLAGS)
@cmake --build $(BUILD) --parallel $(JOBS)
endef

define install_package
@echo "Installing the Python package into $(OPSCOPE_DEV_DIR)/venv"
@CMAKE_ARGS="$(CMAKE_FLAGS)" SKBUILD_BUILD_DIR=$(BUILD)/wheel \
    $(PYTHON) -m pip install --quiet --no-build-isolation --no-deps --force-reinstall .
endef

all:
	@scripts/setup build
	$(call build)

demo: all
	@echo; echo '$$ opscope run -o $(BUILD)/demo.json -- $(BUILD)/examples/async_demo'
	@$(BUILD)/bin/opscope run -o $(BUILD)/demo.json -- $(BUILD)/examples/async_demo \
	    2>$(BUILD)/demo.log || { cat $(BUILD)/demo.log; false; }
	@echo; echo '$$ opscope why $(BUILD)/demo.json'
	@$(BUILD)/bin/opscope why $(BUILD)/demo.json

test:
	@scripts/setup test
	$(call build,-DOPSCOPE_TESTS=ON)
	$(install_package)
	cd $(BUILD) && ctest --parallel 2 --output-on-failure --no-tests=error
	OPSCOPE_CACHE_DIR="$(OPSCOPE_DEV_DIR)/cache" $(PYTHON) -m pytest -n 2 $(PYTEST_FLAGS)

lint:
	@scripts/setup lint
	@scripts/lint $(BUILD)/lint

format:
	@scripts/setup format
	@scripts/lint --fix

bench:
	@scripts/setup bench
	$(call build,-DOPSCOPE_BENCH=ON)
	$(install_package)
	@cmake --install $(BUILD) --prefix $(BUILD)/installed >/dev/null
	$(PYTHON) bench/run.py $(BUILD) $(BENCH)

install: all
	@scripts/install $(BUILD) "$(PREFIX)"

clean:
	rm -rf $(BUILD)
