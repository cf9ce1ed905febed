# Each target sets up what it needs in .venv. PYTHON is any Python 3.10 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-slow lint kernels checked-kernels

demo: .venv/installed
	@$(BIN)/hdsim stress

# One core compiles while the other installs and lints. A file's tests stay on one worker, so that its fixtures are built once.
test: .venv/installed
	@$(MAKE) --no-print-directory --jobs 3 kernels checked-kernels lint .venv/python3.8
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

# Real installs, Ray clusters and a training run: what `test` leaves out as slow.
test-slow: .venv/installed-dev
	@$(MAKE) --no-print-directory kernels
	$(INSTALL) uv
	HDSIM_SLOW_TESTS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -m slow

# In one process, since pip takes the package away for a moment while it adds the extras.
kernels: .venv/installed
	$(BIN)/python -c "from hdsim_sim.warm_up import warm_up_aloud; from hdsim_carla.backend import backend; \
	warm_up_aloud(); backend.warm_up_bridge()"

# For the test under stock numba with bounds checks, which would else hold up one of pytest's two workers.
checked-kernels: .venv/installed-dev
	$(BIN)/python tests/support/trace_hashes.py checked >/dev/null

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

.venv/installed-dev: .venv/installed constraints-dev.txt
	$(INSTALL) --no-compile --constraint constraints-dev.txt --editable ".[all,dev]"
	@# Scenic asks for the OpenCV that needs libGL, which a server may lack.
	$(BIN)/python -c "import cv2" 2>/dev/null || $(INSTALL) --force-reinstall --no-deps "opencv-python-headless<5"
	@touch $@

.venv/installed-bench: .venv/installed-dev
	$(INSTALL) --editable ".[bench]"
	@touch $@

# The shim is tested under a real Python 3.8, from whichever of these is at hand.
.venv/python3.8: | .venv/installed
	@found=$$(python3.8 -c "import sys; print(sys.executable)" 2>/dev/null) \
	|| { micromamba create -qy -p "$(CURDIR)/.venv/py38" -c conda-forge python=3.8 >/dev/null 2>&1 && found=py38/bin/python3.8; } \
	|| { uv venv -q --python 3.8 .venv/py38 2>/dev/null && found=py38/bin/python3.8; }; \
	if [ -n "$$found" ]; then ln -sf "$$found" $@; else echo "No python3.8, micromamba or uv: the shim's test under 3.8 will be skipped."; fi

include validation/figures.mk
