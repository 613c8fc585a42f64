VENV ?= .venv
STACK ?= auto
DEVICE ?= cpu
BIN = $(VENV)/bin

.PHONY: env demo test test-current lint bench sweep

env:
	@tools/setup_env.sh $(VENV) $(STACK)

demo: env
	$(BIN)/python -m expand_mm demo

test: env
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# The same tests on current torch, with mmcv built from source.
test-current:
	$(MAKE) test VENV=.venv-current STACK=pip

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: env
	$(BIN)/python -m benchmarks.steps --device $(DEVICE)
	$(BIN)/python -m benchmarks.commands

sweep: env
	$(BIN)/python -m expand_mm sweep
	$(BIN)/python -m expand_mm sweep --init paper --out work_dirs/sweep_paper.csv
