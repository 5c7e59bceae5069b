PYTHON ?= python3
BIN := .venv/bin
# Unlike -c, the variables also bind what pip installs to build a package: the first in old pips, the second in new.
INSTALL := PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt \
	$(BIN)/python -m pip install --quiet --disable-pip-version-check
UPGRADE ?= --upgrade

# Many tests wait for a server, so there is one worker more than a small machine has cores.
PYTEST := $(BIN)/python -m pytest -n 3 --dist loadfile
# The tests start Python hundreds of times, and would compile the project for each.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: quickstart test test-harness test-outside lint lock

quickstart: .venv/.hf
	$(BIN)/tiltyard run quickstart --out runs/quickstart

test: .venv/.dev
	$(PYTEST) -m 'not outside'

test-harness: .venv/.dev
	$(PYTEST) -m 'not outside and not slow' -k 'not litellm' tests/harness \
		$(addprefix --ignore=tests/harness/,inference methods training)

test-outside: .venv/.inspect
	$(PYTEST) -m outside

lint: .venv/.inspect
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

# Renews every version in constraints.txt. `make lock UPGRADE=` changes only what pyproject.toml requires.
lock: | $(BIN)/python
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --extra inspect --group lock --universal --python-version 3.11 \
		$(UPGRADE) --fork-strategy fewest --quiet --no-annotate --custom-compile-command 'make lock' --output-file constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "The locked versions need Python 3.11 to 3.14. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.hf: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[hf]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.hf

# Apart from `dev`, since it brings twenty packages that `make test` does not need.
.venv/.inspect: .venv/.dev
	$(INSTALL) -e '.[inspect]'
	@touch $@
