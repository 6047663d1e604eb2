PYTHON ?= python3
CORES ?= 2
BIN := .venv/bin
LOWEST ?= .venv-lowest

.PHONY: setup setup-environments setup-lowest run test test-all test-lowest test-gpu lint reference

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("cotrain needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

setup-environments: .venv/environments-installed

# ALFWorld's planner is built by a script that calls `python`, which Debian does not have.
.venv/environments-installed: .venv/installed
	PATH="$$PATH:$(abspath $(BIN))" $(BIN)/pip install --quiet --constraint constraints.txt \
		--editable '.[scienceworld,alfworld]'
	touch $@

setup-lowest: $(LOWEST)/installed

$(LOWEST)/installed: pyproject.toml constraints-lowest.txt
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --constraint constraints-lowest.txt \
		--editable '.[deepspeed,retrieval]'
	touch $@

run: setup
	$(BIN)/cotrain run demo --cores $(CORES)

test: setup
	$(BIN)/python -m compileall -q workflow
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile --no-loadscope-reorder -m 'not slow'

test-all: setup
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile --no-loadscope-reorder

# The smoke study and the self-test under the lowest versions that pyproject.toml allows.
test-lowest: setup-lowest
	rm -rf $(LOWEST)/results
	CUDA_VISIBLE_DEVICES= $(LOWEST)/bin/cotrain run smoke --cores $(CORES) \
		--config results_dir=$(LOWEST)/results
	$(LOWEST)/bin/cotrain selftest --output $(LOWEST)/selftest.json

# In the active environment if it has cotrain, as that of environment.yml does, and else in .venv.
GPU_PYTHON = $(shell python -c 'import cotrain, pytest, sys; print(sys.executable)' 2>/dev/null)

test-gpu:
	$(if $(GPU_PYTHON),,$(MAKE) setup)
	COTRAIN_TEST_GPU=1 $(or $(GPU_PYTHON),$(BIN)/python) -m pytest -m 'gpu or vllm'

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

reference: setup
	$(BIN)/python -m cotrain.reference
