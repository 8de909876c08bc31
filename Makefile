PYTHON ?= python3.11
BIN := .venv/bin
LOCK := $(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
	--no-header --no-annotate
COMPILED_FROM := $(wildcard compiling/*.* pipeline/*/kafka/wire/native/c/*) $(shell find schemas processors pipeline -name '*.py' \
	-not -path '*/cli/*' -not -path '*/web/*' -not -path '*/queries/*')
COMPILED_TESTS := $(addprefix tests/,core/test_columns.py core/test_decoding.py core/test_scanner.py core/test_stage.py drift formats incidents live liveness monitors runs traces)

.PHONY: install demo stack test lint lock

install: .venv/installed .venv/compiled

# uv installs the locked versions in seconds. It comes from the lock too.
.venv/installed: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "$$(grep '^uv==' requirements.lock)"
	HEADWATER_COMPILED=0 $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	touch $@

# Optional: it needs a C compiler and Python's headers, and more than halves what a worker costs.
.venv/compiled: .venv/installed $(COMPILED_FROM)
	@echo "Compiling the busiest modules, which takes a minute or two."
	@$(BIN)/python compiling/build.py >$@.log 2>&1 && touch $@ || \
		echo "That failed, so Headwater will run as plain Python. See $@.log."

demo: .venv/installed
	$(BIN)/headwater demo

stack: install
	deploy/local/stack

# Most tests wait for servers, so there are more test processes than cores.
test: install
	$(BIN)/pytest --quiet --numprocesses 3 --dist loadfile --no-loadscope-reorder -rfEs --ignore tests/incidents/test_rates.py $(ARGS)
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile --compiled -m "not servers" $(COMPILED_TESTS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: .venv/installed
	$(LOCK) --output-file requirements.lock
