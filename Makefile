# Written for GNU Make 3.81, which is what macOS has.

PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# On Linux, `make run TORCH=cpu` takes PyTorch's build for the CPU, and not its gigabytes of CUDA.
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: install run test test-team test-agents codegraph postgres lint docs bench platforms

install: $(INSTALLED)

run: install
	@$(BIN)/agent-memory welcome

# Tests start Python some hundreds of times, and PYTHONDONTWRITEBYTECODE would slow each.
unexport PYTHONDONTWRITEBYTECODE
test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

# The contract suite, on SQLite and on a PostgreSQL that it starts itself.
test-team: install postgres
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "" tests/agent_memory/team $(ARGS)

# POSTGRES_BIN names the programs of one that you have, with pgvector, in place of this.
postgres: $(if $(POSTGRES_BIN),,.postgres/bin/postgres)
.postgres/bin/postgres:
	@command -v micromamba >/dev/null || { \
	  echo "Install micromamba, or set POSTGRES_BIN to the bin folder of a PostgreSQL with pgvector." >&2; \
	  exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.postgres" --channel conda-forge \
	  postgresql=18 pgvector=0.8.1

test-agents: install
	$(BIN)/python -m tests.agents $(ARGS)

# The real one, for tests that are skipped without it.
codegraph:
	npm install --prefix .codegraph-cli --no-save --no-package-lock --ignore-scripts \
	  --no-audit --no-fund @colbymchenry/codegraph@1.6.1

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m docs.generate

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# What installs on each system and Python. It needs uv.
platforms: install
	$(BIN)/python scripts/platforms.py

# Marked last, so that an interrupted install is taken up again.
$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
ifeq ($(TORCH),cpu)
	$(BIN)/python -m pip install --constraint constraints.txt --no-deps --index-url "$(TORCH_CPU_INDEX)" torch
endif
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Not bin/python: where ensurepip is missing, a failed `venv` leaves that behind.
# The pip that comes with Python 3.11 takes nearly twice as long as today's.
$(BIN)/pip:
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  found=$$("$(PYTHON)" --version 2>/dev/null) || found=missing; \
	  echo "Agent Memory needs Python 3.11 or newer, and $(PYTHON) is $$found." >&2; \
	  echo "Install one and name it, as in: make install PYTHON=python3.12" >&2; \
	  exit 1; }
	folder=$$(sh scripts/venv-folder.sh) && "$(PYTHON)" -m venv --upgrade-deps "$$folder"
