# Each target makes .venv and installs what it needs. `make PYTHON=...` chooses the interpreter.

# The first of these commands that runs Python in the given range of versions. pyenv's own
# folders come last, for a shell that has not been told about pyenv.
find_python = $(shell for p in $(1) "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.*/bin/python; do \
	"$$p" -c 'import sys; sys.exit(not $(2) <= sys.version_info[1] <= $(3))' 2>/dev/null \
	&& echo "$$p" && break; done)
# nutpie and h5py have no builds for Python 3.15 yet.
PYTHON ?= $(or $(call find_python,python3 python3.14,14,14),\
	$(error pmprog needs Python 3.14: install it, or run make PYTHON=/path/to/python))
LEASPY_PYTHON ?= $(or $(call find_python,python3.11 python3,11,11),\
	$(error Leaspy needs Python 3.11: install it, or run make peers LEASPY_PYTHON=/path/to/python))
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2

.PHONY: demo install test slow lint docs notebooks lowest benchmark calibration peers

demo: .venv/.plain
	$(BIN)/pmprog demo --out demo --overwrite

install: .venv/.dev

test: install
	$(PYTEST) --dist loadfile --ignore tests/docs -m "not slow"

slow: install
	$(PYTEST) -m slow

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# This runs every example in the manual, and then builds it.
docs: install
	$(PYTEST) tests/docs
	$(BIN)/mkdocs build --strict -f .mkdocs.yml

notebooks: install
	PATH="$(CURDIR)/$(BIN):$$PATH" $(PYTEST) --nbmake --nbmake-timeout 900 notebooks

# The lowest version that pyproject.toml allows of each dependency, in an environment of its own.
lowest: install
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .lowest
	$(BIN)/uv pip install --quiet --python .lowest --resolution lowest-direct -r pyproject.toml
	.lowest/bin/python -m tests.lowest

benchmark: install
	$(BIN)/python -m tests.benchmarks

calibration: install
	$(BIN)/python -m tests.calibration

peers: .peers/leaspy/.ready .peers/bambi/.ready

$(BIN)/pip:
	"$(PYTHON)" -m venv .venv

.venv/.plain: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.plain

# Leaspy needs NumPy 1, and its own pin on PyTorch is passed over.
.peers/leaspy/.ready:
	"$(LEASPY_PYTHON)" -m venv $(@D)
	$(@D)/bin/pip install 'numpy<2' 'pandas<3' 'scipy<1.14' torch==2.13.0 \
		scikit-learn joblib statsmodels matplotlib lifelines
	$(@D)/bin/pip install --no-deps leaspy==2.1.0
	touch $@

.peers/bambi/.ready:
	"$(PYTHON)" -m venv $(@D)
	$(@D)/bin/pip install 'bambi==0.21.*' nutpie==0.16.11 trueml==0.0.2
	touch $@
