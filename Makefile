PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test test-slow lint requirements

# Fit the example, or another config: make run CONFIG=my.yaml
run: $(READY)
	$(BIN)/snakemake $(if $(CONFIG),--configfile "$(CONFIG)")

test: $(READY)
	$(BIN)/pytest -n auto --maxprocesses 4

# Scale, cluster and packaging checks.
test-slow: $(READY)
	$(BIN)/pytest -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pin again after a change to the dependencies in pyproject.toml.
requirements: $(READY)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
		--all-extras --group dev --custom-compile-command "make requirements" \
		pyproject.toml --output-file requirements.txt

$(READY): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "proxflow needs Python 3.11 or later: make PYTHON=python3.11")'
	@echo "Setting up .venv. This takes a minute or two, once."
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@
