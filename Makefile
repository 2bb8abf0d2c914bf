# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
# Compiling every module of SciPy and Arrow would take longer than the first study does.
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable

.PHONY: run test lint thesis bench validate test-slurm

run: .venv/has-jmsim
	$(BIN)/jmsim run configs/lme_cox.yaml

# A process for each core, with one BLAS thread each. Some tests only: make test ARGS=tests/formula
# A file stays in one process, which computes its fixtures once, and tests/conftest.py puts long files first.
# Bytecode is kept whatever the environment says, or every subprocess would compile NumPy and SciPy again.
test: .venv/has-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
		$(BIN)/python -m pytest -q -n logical --maxprocesses 8 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

thesis: .venv/has-jmsim
	$(BIN)/jmsim run configs/thesis/*.yaml --out results/thesis

# On two cores: make bench ARGS=-j2. Some rows only: make bench ARGS="wide help"
bench: .venv/has-jmsim
	@$(BIN)/python -m benchmarks $(ARGS)

# Some studies only, on two workers: make validate ARGS="-j2 slope strata"
validate: .venv/has-jmsim
	$(BIN)/python -m benchmarks.validate $(ARGS)

test-slurm: .venv/has-dev
	PATH="$$PWD/$(BIN):$$PATH" tests/slurm/run

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "jmsim needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/has-jmsim: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/has-dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/has-jmsim
