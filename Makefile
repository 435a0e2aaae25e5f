# Every target does its own set-up, into .venv, and needs only Python 3.11 or later.
# Set-up speaks on standard error, since the standard output of `make serve` is its records.

PYTHON ?= $(shell for p in python3 python python3.14 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--custom-compile-command 'make lock'

# uv compiles nothing as it installs, so each import must keep its bytecode for the next process.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help audit serve demo test test-all fuzz soak bench docs lint format lock

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1: \2/p' Makefile

audit: $(VENV)/runtime.installed ## Say what cache misses cost in your logs; ARGS=PATH names them
	@exec $(BIN)/warmprefix audit $(ARGS)

serve: $(VENV)/runtime.installed ## Run the proxy; ARGS='--upstream URL' passes flags
	@exec $(BIN)/warmprefix serve $(ARGS)

demo: $(VENV)/runtime.installed ## Show the dashboard on simulated traffic, with no key or network
	@exec $(BIN)/warmprefix demo $(ARGS)

test: $(VENV)/dev.installed ## Run the tests that need only Python packages; ARGS goes to pytest
	$(PYTEST) --skip-programs $(ARGS)

test-all: $(VENV)/dev.installed ## Fetch a real engine, Redis, a browser and more, then run every test
	@$(BIN)/python -m tests.support.programs
	$(PYTEST) $(ARGS)

fuzz: $(VENV)/dev.installed ## Fuzz the parsers for longer than the tests do
	$(BIN)/python -m tests.fuzz $(ARGS)

soak: $(VENV)/dev.installed ## Run mixed traffic with faults, and check that nothing leaks or is lost
	$(BIN)/python -m bench.soak $(ARGS)

bench: $(VENV)/dev.installed ## Compare a hop with other proxies', then scale up; ARGS goes to the first
	@$(BIN)/python -m bench.hop --rounds 7 --seconds 2 $(ARGS)
	@$(BIN)/python -m bench.scale

docs: $(VENV)/runtime.installed ## Rewrite docs/reference.md from the descriptions in the code
	$(BIN)/python -m tools.reference docs/reference.md

lint: $(VENV)/dev.installed ## Check style, types and the layering of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/dev.installed ## Format the code and apply ruff's safe fixes
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

lock: $(VENV)/dev.installed ## Rewrite requirements/ from pyproject.toml; ARGS=--upgrade for newer
	$(COMPILE) $(ARGS) pyproject.toml --all-extras --group dev -o requirements/dev.lock
	$(COMPILE) -c requirements/dev.lock --no-annotate pyproject.toml -o requirements/runtime.lock
	$(COMPILE) -c requirements/dev.lock --no-annotate pyproject.toml --extra aws -o requirements/aws.lock
	$(COMPILE) -c requirements/dev.lock --no-annotate --group build -o requirements/build.lock

# A .venv that another tool made is kept, and given pip if it has none.
$(VENV)/pip.installed:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is needed; name it with PYTHON=" >&2; exit 2; }
	@test -x $(BIN)/python || $(PYTHON) -m venv $(VENV) >&2
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip >&2
	@touch $@

# uv is ten times as quick with so many packages, but only pip knows of a mirror in pip's settings.
$(VENV)/dev.installed: WITH_UV = sed -n '/^uv==/,/[^\\]$$/p' $< >$(VENV)/uv.lock \
	&& $(INSTALL) -r $(VENV)/uv.lock >&2 \
	&& $(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps $(LOCKED) >&2 ||
LOCKED = --require-hashes -r $< -r requirements/build.lock

$(VENV)/%.installed: requirements/%.lock requirements/build.lock pyproject.toml $(VENV)/pip.installed
	@echo "Installing $< into $(VENV)" >&2
	@$(WITH_UV) $(INSTALL) $(LOCKED) >&2
	@$(INSTALL) --no-build-isolation --editable . >&2
	@$(BIN)/python -m compileall -q proxy >&2
	@touch $@
