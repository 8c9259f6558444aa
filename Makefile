# Each target makes its own virtual environment and builds what it needs.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin

# This environment stays on this machine, so it needs CUDA code only for the cards that are here.
ifndef TORCH_CUDA_ARCH_LIST
CARDS := $(sort $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null \
	| grep -E '^[0-9]+\.[0-9]+$$'))
ifeq ($(CARDS),)
export POINTMETRICS_CUDA ?= 0
else
export TORCH_CUDA_ARCH_LIST := $(CARDS)
endif
endif

NATIVE := $(shell find csrc tests/emulator -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')
BUILD_INPUTS := $(filter csrc/%,$(NATIVE)) $(wildcard csrc/*/CMakeLists.txt) CMakeLists.txt \
	pyproject.toml setup.py

.PHONY: demo test test-install lint bench clean

demo: $(VENV)/demo.stamp
	$(BIN)/python examples/fit_shape.py
	$(BIN)/python examples/gdpnet_demo.py

test: $(VENV)/test.stamp
	$(BIN)/python tests/emulator/build.py
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal $(ARGS)

test-install: $(VENV)/test.stamp
	$(BIN)/python -m pytest -q -m install tests/test_install.py

lint: $(VENV)/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	$(BIN)/mypy

bench: $(VENV)/bench.stamp
	$(BIN)/python -m bench $(ARGS)

clean:
	rm -rf $(VENV) build pointmetrics/*.so

$(VENV)/torch.stamp:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q '$(TORCH)'
	touch $@

EXTRAS_test := [test,lint]
EXTRAS_bench := [bench]
$(VENV)/demo.stamp $(VENV)/test.stamp $(VENV)/bench.stamp: $(VENV)/%.stamp: $(VENV)/torch.stamp $(BUILD_INPUTS)
	@echo "Installing pointmetrics and compiling its kernels"
	$(BIN)/python -m pip install -q -e '.$(EXTRAS_$*)'
	touch $@ $(VENV)/demo.stamp
