PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.DEFAULT_GOAL := quick
.PHONY: paper quick full publish test sweeps both-tests lint check-versions check-oldest check-plain check-newest check-wheel check-engine lab notebooks lock

paper: $(READY)
	$(BIN)/paperlib paper

quick: $(READY)
	$(BIN)/paperlib run quick

full: $(READY)
	$(BIN)/paperlib run full

# Updates results/ and figures/. It runs the jobs that have changed, and those that RERUN names.
publish: $(READY)
	$(BIN)/paperlib run full --publish . $(if $(RERUN),--rerun $(RERUN))

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist loadfile -m "not sweep"

# The long tests, over many models and seeds.
sweeps: $(READY)
	SHARE="$(SWEEP_SHARE)" $(BIN)/python -m pytest -n 2 --dist loadfile -m sweep

# One after the other, so that the sweeps use the code that the tests have compiled.
both-tests: $(READY)
	$(MAKE) --no-print-directory --keep-going -j1 test sweeps

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The tests that depend on other libraries, on the oldest, on those that pip installs, and on the newest.
check-versions: $(READY)
	$(MAKE) --no-print-directory -j3 held-check-oldest held-check-plain held-check-newest

check-oldest check-plain check-newest: check-%: $(READY)
	.ci/check-versions $*

# Makes a target and prints its output in one piece. The Make of macOS has no option for that.
held-%:
	@said=$$($(MAKE) --no-print-directory $* 2>&1); code=$$?; printf '%s\n' "$$said"; exit $$code

check-wheel: $(READY)
	.ci/check-wheel

check-engine: $(READY)
	.ci/check-engine

lab: $(READY)
	$(BIN)/jupyter lab notebooks

# Refreshes the outputs that nbval compares with.
notebooks: $(READY)
	$(BIN)/jupyter nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False notebooks/*.ipynb

# NCCL is XGBoost's 300 MB library for training on several GPUs, which nothing here does.
lock:
	$(BIN)/uv pip compile pyproject.toml --all-extras --group test --universal --python-version 3.11 \
		--no-emit-package nvidia-nccl-cu12 --no-header --no-annotate --quiet -o requirements.lock

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --no-deps -r requirements.lock -e .
	touch $@
