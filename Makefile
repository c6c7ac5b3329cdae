PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint check-wheel check-lowest bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/drsweep launch search_spaces/cct.yaml --hub phantom --name demo --set search.trials=6 --set base.epochs=8

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The wheel alone, in an empty folder. It borrows its dependencies from .venv.
check-wheel: install
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir "$$scratch" .; \
	$(BIN)/pip install --quiet --no-deps --target "$$scratch/site" "$$scratch"/*.whl; \
	mkdir "$$scratch/empty"; cd "$$scratch/empty"; export PYTHONPATH="$$scratch/site"; \
	$(CURDIR)/$(BIN)/python -c 'import drsweep; assert "/site/" in drsweep.__file__'; \
	../site/bin/drsweep launch cct --smoke; \
	../site/bin/drsweep report cct --store drsweep-store/smoke; \
	../site/bin/drsweep init

# The last commit, installed from its git URL at the lowest versions that pyproject.toml allows, outside the checkout.
LOWEST_TESTS ?= tests/commands/test_getting_started.py tests/commands/test_grader.py
check-lowest:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	cp -r tests docs cluster pyproject.toml "$$scratch"; cd "$$scratch"; $(PYTHON) -m venv env; \
	sed -nE 's/^    "([^[>]+)(\[.*\])?>=([0-9.]+),<.*/\1==\3/p' pyproject.toml > lowest.txt; \
	env/bin/pip install --quiet --constraint lowest.txt "git+file://$(CURDIR)" pytest pytest-xdist hypothesis; \
	env/bin/pytest $(LOWEST_TESTS)

# docs/performance.md. About 45 minutes on 2 cores, with nothing else running. DATA is RetinaMNIST's folder.
DATA ?= $(DRSWEEP_DATA)
bench: install
	$(BIN)/python -m benchmarks.cct_step
	$(BIN)/python -m benchmarks.grid
	$(BIN)/python -m benchmarks.to_score "$(DATA)"
	$(BIN)/python -m benchmarks.launch $(if $(AGAINST),--against "$(AGAINST)")
	$(BIN)/python -m benchmarks.scheduling
	$(BIN)/python -m benchmarks.frozen_backbone "$(DATA)"
	$(BIN)/python -m benchmarks.precision
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.selective_scan
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; export DRSWEEP_CACHE="$$scratch/cache"; \
	$(BIN)/python -m benchmarks.hub_scale "$$scratch/hubs"; \
	$(BIN)/python -m benchmarks.feeding "$$scratch/hubs/store"
