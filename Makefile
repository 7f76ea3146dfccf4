PYTHON ?= python3
BIN := .venv/bin
# uv where the machine has it; otherwise a copy inside .venv.
UV := $(shell command -v uv || echo $(BIN)/uv)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraint constraints.txt

# Without cached bytecode every command would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-frameworks lint bench translations

demo: .venv/product
	$(BIN)/spanjury demo $(ARGS)

test: .venv/tools
	$(BIN)/pytest $(ARGS)

# Each framework's agent, live, in an environment of its own. ARGS="NAME --record" records it again.
test-frameworks: .venv/tools
	$(BIN)/python -m tests.frameworks $(ARGS)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/tools
	$(BIN)/python -m benchmarks $(ARGS)

translations: .venv/tools
	$(BIN)/python -m tests.catalogue

$(BIN)/python:
ifeq ($(UV),$(BIN)/uv)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
else
	$(UV) venv --quiet --python $(PYTHON) .venv
endif

.venv/product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/tools: .venv/product
	$(INSTALL) --group dev --group frameworks
	@touch $@
