BIN := .venv/bin
AGENT ?= scripted
# Most tests wait on sandboxes, the disk or a timer for part of their time, so more workers than cores fill them.
JOBS ?= $(shell expr $$(nproc) + 2)
# Without cached bytecode, each worker and each command under test would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

# The tests that need no sandbox, server or browser.
FAST := tests/policy tests/messages tests/test_secret_scan.py \
	$(patsubst %,tests/%.py, \
		agents/test_recordings agents/test_session_files agents/test_settings cli/test_progress \
		forges/github/test_plumbing forges/gitlab/test_deliveries forges/gitea/test_deliveries \
		gateway/test_request_filter gateway/test_usage gateway/test_waits \
		git/test_landed git/test_local_host git/test_mirror git/test_published \
		sandbox/test_destinations setup/test_examples setup/test_links setup/test_overrides setup/test_settings web/test_highlighting \
		state/test_growth state/test_repositories state/test_store state/test_unfinished_writes \
		state/test_families state/test_records state/test_shared_budgets state/upgrades/test_documents)

.PHONY: demo test test-fast pytest lint bench lock

demo:
	@scripts/setup.sh
	@$(BIN)/python -m demo $(AGENT)

test:
	@scripts/setup.sh tests
	@$(MAKE) --no-print-directory -j2 lint pytest

pytest:
	scripts/pytest.sh -q -n $(JOBS) --dist worksteal

test-fast:
	@scripts/setup.sh
	$(BIN)/pytest -q -n auto --dist worksteal -k "not postgresql" $(FAST)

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
		--all-extras --group dev --no-header --no-annotate -o requirements.lock
