# Sets up .venv and calls DVC. The pipeline itself is in dvc.yaml.
# The newest for which every library has a build.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
INTEL_URL ?= https://www.kaggle.com/api/v1/datasets/download/puneet6060/intel-image-classification
INTEL_ZIP := data/01_raw/intel.zip
INTEL_COPY := data/01_raw/intel-versioned.zip

# Found before .venv goes on PATH, where a broken one would hide the Python that can replace it.
BASE_PYTHON := $(shell command -v $(PYTHON))
IS_VERSION := -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))'

# DVC runs each stage with the `python` on PATH.
export PATH := $(abspath $(VENV))/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
BIN := $(VENV)/bin

# A background job inherits an ignored SIGINT, and a shell cannot restore it. The tests send Ctrl-C.
PYTEST := $(BIN)/python -c 'import os, signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); \
	os.execv(sys.argv[1], sys.argv[1:])' $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

.PHONY: run intel test test-quick lint unusable

run: $(VENV)/.installed
	$(BIN)/dvc repro

# DVC versions a copy. `dvc exp apply` would undo any edit to a zip that it tracked itself.
intel: $(VENV)/.installed
	$(BIN)/python -m scenepipe.project.intel "$(INTEL_URL)" $(INTEL_ZIP) $(INTEL_COPY)
	$(BIN)/dvc repro
	@echo "Commit this run with git: queued and --temp experiments need $(INTEL_COPY).dvc there."

test: $(VENV)/.installed-dev
	$(PYTEST)

test-quick: $(VENV)/.installed-dev
	HF_HUB_OFFLINE=1 $(PYTEST) -m "not slow"

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Packages go missing when the system's Python moves to a new version, and pip is one of them.
RUNS := $(shell $(BIN)/python $(IS_VERSION) 2>/dev/null && echo yes)
HAS_PIP := $(if $(RUNS),$(shell $(BIN)/python -c 'import pip' 2>/dev/null && echo yes))

$(VENV)/.installed: requirements.txt pyproject.toml $(if $(HAS_PIP),,unusable)
ifndef RUNS
	@"$(BASE_PYTHON)" $(IS_VERSION) 2>/dev/null || { \
	  echo "scenepipe needs Python $(VERSION), and $(PYTHON) is" \
	    "$$("$(BASE_PYTHON)" --version 2>&1 | grep '^Python' || echo 'not installed')." \
	    "Name another, as in: make $(MAKECMDGOALS) PYTHON=/path/to/python" >&2; exit 1; }
	"$(BASE_PYTHON)" -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
else ifndef HAS_PIP
	$(BIN)/python -m ensurepip --default-pip
endif
	$(BIN)/python -m pip install -r requirements.txt -e .
	touch $@

$(VENV)/.installed-dev: requirements-dev.txt $(VENV)/.installed
	$(BIN)/python -m pip install -r requirements-dev.txt
	touch $@
