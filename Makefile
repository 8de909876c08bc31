PYTHON ?= python3.11
BIN := .venv/bin
LOCK := $(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
	--no-header --no-annotate

.PHONY: install demo stack test lint lock

install: .venv/installed

# uv installs the locked versions in seconds. It comes from the lock too.
.venv/installed: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "$$(grep '^uv==' requirements.lock)"
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	touch $@

demo: install
	$(BIN)/headwater demo

stack: install
	deploy/local/stack

# Most tests wait for servers, so there are more test processes than cores.
test: install
	$(BIN)/pytest --quiet --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: install
	$(LOCK) --output-file requirements.lock
