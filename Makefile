PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
COMPILE := $(BIN)/uv pip compile --quiet --universal --generate-hashes --no-header --python-version 3.11

.PHONY: help install bytecode demo test test-all bench lint format lock

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 16

install: .venv/.installed ## set up .venv

.venv/.installed: pyproject.toml requirements/dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11 or later: make PYTHON=python3.13 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --require-hashes --requirement requirements/dev.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

# The tests start many processes, which must not each compile the source where Python may not cache it.
bytecode: install
	@$(BIN)/python -m compileall -q scheduler plugins

demo: install ## schedule a few pods on a throwaway control plane
	@$(BIN)/python -m examples.demo

test: bytecode ## unit tests, and integration tests on a real API server
	$(PYTEST)

test-all: bytecode ## also the tests that run long or need more
	@echo "These also need git, chromium and chromedriver, the package index, and from conda-forge: older Kubernetes, Prometheus, Helm, Go, Python 3.13."
	$(PYTEST) -m ""

bench: install ## race kube-scheduler; ARGS=--help lists the other modes
	@$(BIN)/python -m tests.benchmarks $(ARGS)

lint: install ## ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## reformat, and fix what ruff can
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

lock: ## pin the requirements again, after a change to pyproject.toml or requirements/*.in
	$(COMPILE) pyproject.toml requirements/dev.in --output-file requirements/dev.txt
	$(COMPILE) pyproject.toml --constraints requirements/dev.txt --output-file requirements/image.txt
	$(COMPILE) requirements/build.in --constraints requirements/dev.txt --output-file requirements/build.txt
