PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Most tests wait on a peer or a clock more than they compute, so three at a time suit two cores.
PYTEST := $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-all lint schema clean

demo: $(VENV)/.demo
	$(BIN)/softsense demo $(if $(KEEP),--keep-running)

test: $(VENV)/.dev
	$(PYTEST) $(TESTS)

# With the slow tests, and those that build new environments.
test-all: $(VENV)/.dev
	$(PYTEST) -m "" $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schema: $(VENV)/.dev
	$(BIN)/python -m softsense.gateway.config.schema firmware_config

clean:
	rm -rf $(VENV)

# .demo, .dev and .tensorflow each mark an installed extra.
$(VENV)/.%: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
