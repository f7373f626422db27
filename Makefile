BIN := .venv/bin
AGENT ?= scripted
# Most tests wait on sandboxes and git for part of their time, so one more worker than cores fills them.
JOBS ?= $(shell expr $$(nproc) + 1)

.PHONY: demo test lint bench lock

demo:
	@scripts/setup.sh
	@$(BIN)/python -m demo $(AGENT)

test:
	@scripts/setup.sh tests
	@$(MAKE) --no-print-directory lint
	$(BIN)/pytest -q -n $(JOBS) --dist worksteal

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench:
	@scripts/setup.sh tests wrk g++
	@sh bench/probot/install.sh
	@$(BIN)/python -m bench $(ONLY)

lock:
	$(BIN)/uv pip compile -q --system-certs --universal --python-version 3.11 pyproject.toml \
		--extra postgres --group dev --no-header --no-annotate -o requirements.lock
