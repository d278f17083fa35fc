PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: install demo test lint schemas trial

install: $(READY) .venv/kernels
	$(BIN)/python -m compileall -q services

# numba does not notice that a cached kernel calls a function in another file that has changed.
.venv/kernels: $(shell grep -rlE --include='*.py' 'numba|hydrowatch.core.compiled' services) | $(READY)
	find services -name '*.nb[ic]' -delete
	touch $@

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/hydrowatch demo --serve

# Many tests wait for servers, so three processes keep two cores busy.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: install
	$(BIN)/python -m hydrowatch.core.messages.schemas schemas
	$(BIN)/python -m hydrowatch.core.config.reference docs/reference/settings.md

trial: install
	$(BIN)/python -m deploy.local $(ARGS)
