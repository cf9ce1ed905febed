# Each target sets up what it needs in .venv. PYTHON is any Python 3.10 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint

demo: .venv/installed
	@$(BIN)/hdsim stress

test: lint
	$(BIN)/python -c "from hdsim_scenarios.console import warm_up_aloud; warm_up_aloud()"
	$(BIN)/pytest -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit('hdsim needs Python 3.10 or later: run make PYTHON=python3.11' if sys.version_info < (3, 10) else 0)"
	@echo "Installing hdsim in .venv"
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv .venv
	@$(INSTALL) --editable .
	@touch $@

# CARLA's client is the oracle of the map tests, but has wheels for only some platforms.
.venv/installed-dev: .venv/installed constraints-dev.txt
	$(INSTALL) --constraint constraints-dev.txt --editable ".[all,dev]"
	$(INSTALL) --only-binary :all: "carla>=0.9.15" || echo "No carla wheel for this platform: its tests will be skipped."
	@touch $@
