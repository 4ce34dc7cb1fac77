PYTHON ?= python3
HOST ?= 127.0.0.1
PORT ?= 8000
# MLflow, Spark and the peer libraries weigh over a gigabyte, so they get their own environment.
BIN := .venv/bin
FULL := .venv-full/bin
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install run test test-all lint calibration bench bench-quick faults pins

install: .venv/.base

run: .venv/.base
	$(BIN)/bop-audit serve --host $(HOST) --port $(PORT)

test: .venv/.dev
	$(BIN)/pytest -q -n 3

test-all: test .venv-full/.full .venv-node
	$(FULL)/pytest -q -n 3 --dist loadfile -m full

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

calibration: .venv/.base
	$(BIN)/python -m benchmarks.calibration

bench: .venv-full/.full
	$(FULL)/python -m benchmarks.speed
	$(FULL)/python -m benchmarks.outcomes

bench-quick: .venv-full/.full
	$(FULL)/python -m benchmarks.speed --quick

faults: .venv/.dev
	$(BIN)/python -m benchmarks.faults
	$(BIN)/python -m benchmarks.monitors

# Needs uv. The smaller sets are held to the full one, so all three agree.
COMPILE := uv pip compile -q pyproject.toml --extra stores --universal --python-version 3.11 --no-header --no-annotate
pins:
	$(COMPILE) --group full -o requirements/full.txt
	$(COMPILE) --group dev -c requirements/full.txt -o requirements/dev.txt
	$(COMPILE) -c requirements/full.txt -o requirements/base.txt

define make-environment
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: pass PYTHON=python3.11")'
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
endef

.venv/.base .venv/.dev: .venv/.%: requirements/%.txt pyproject.toml
	$(make-environment)
	$(BIN)/pip install -q --no-deps -r $< -e .
	touch $@

# pip takes minutes over this much.
.venv-full/.full: requirements/full.txt pyproject.toml
	$(make-environment)
	$(FULL)/pip install -q uv
	$(FULL)/uv pip install -q --python $(FULL)/python --no-deps -r $< -e .
	touch $@

# A real OpenID provider and the accessibility checker, for the console's tests.
.venv-node:
	npm install --silent --no-audit --no-fund --prefix $@ oidc-provider@9 axe-core@4
