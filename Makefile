PYTHON ?= python3
BIN := .venv/bin
# Unlike -c, the variables also bind what pip installs to build a package: the first in old pips, the second in new.
INSTALL := PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt \
	$(BIN)/python -m pip install --quiet --disable-pip-version-check
UPGRADE ?= --upgrade

.PHONY: quickstart test lint lock

quickstart: .venv/.hf
	$(BIN)/tiltyard run quickstart --out runs/quickstart

test: .venv/.dev
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

# Renews every version in constraints.txt. `make lock UPGRADE=` changes only what pyproject.toml requires.
lock: | $(BIN)/python
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --group lock --universal --python-version 3.11 $(UPGRADE) \
		--fork-strategy fewest --quiet --no-annotate --custom-compile-command 'make lock' --output-file constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "The locked versions need Python 3.11 to 3.14. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.hf: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[hf]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.hf
