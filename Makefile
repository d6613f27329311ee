PYTHON ?= python3.12
BIN := .venv/bin

.PHONY: demo test lint bench chaos soak lock redis

demo: .venv/.installed redis
	$(BIN)/rerail demo

test: .venv/.dev-installed redis
	$(BIN)/pytest -q -n 3 --dist worksteal

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	.ci/typecheck

bench: .venv/.dev-installed redis
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/.dev-installed redis
	$(BIN)/python -m tests.chaos $(ARGS)

soak: .venv/.dev-installed redis
	$(BIN)/python -m tests.soak $(ARGS)

lock:
	rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	$(BIN)/pip freeze --exclude-editable > requirements.lock

redis:
	@command -v redis-server >/dev/null || command -v valkey-server >/dev/null || .ci/install-redis

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install -q -c requirements.lock -e .
	touch $@

.venv/.dev-installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install -q -c requirements.lock -e '.[dev]'
	touch $@ .venv/.installed
