PYTHON ?= python3
BIN := .venv/bin
VEHICLE := .venv/vehicle/bin/python
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: demo general test lint vehicle

# Compare the shipped policy with the rules, and write the report into a new folder under results/.
demo: .venv/installed
	$(BIN)/offramp compare ring-congested --vary vehicles=600,1000,1400,1800,2200 \
	  --policy foresight-general --policy least-delay --policy random --policy edge

# Train foresight-general again, in about 15 minutes of one core.
general: .venv/installed
	$(BIN)/python -m offramp.policies.foresight.pretraining src/offramp/policies/foresight/general.safetensors

# The second pass runs the kernels as plain Python, which also checks every index.
test: .venv/installed-dev vehicle
	OFFRAMP_VEHICLE_PYTHON=$(VEHICLE) $(BIN)/pytest --numprocesses auto --dist loadfile
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest $(addprefix tests/engine/test_,events.py by_hand.py telemetry.py)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# offramp-runtime alone, on the NumPy of Ubuntu 24.04. That has no wheels past Python 3.12.
vehicle: | $(BIN)/pip
	$(PYTHON) -m venv --without-pip .venv/vehicle
	$(BIN)/pip --python $(VEHICLE) install --quiet ./runtime 'numpy==1.26.4; python_version < "3.13"'

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@
