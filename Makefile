# Each target first installs the locked packages into .venv, if that has not been done.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: check test test-slow lint lab notebooks docs lock

check: $(VENV)/installed
	$(BIN)/dualgap check

test: $(VENV)/installed
	$(BIN)/pytest -n 2 -m "not slow"

test-slow: $(VENV)/installed
	$(BIN)/pytest -n 2 -m slow

lint: $(VENV)/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: $(VENV)/installed
	$(BIN)/jupyter lab notebooks

# Twice, so that no notice of compilation is stored.
notebooks: $(VENV)/installed
	for pass in 1 2; do COURSE_STILLS=1 $(BIN)/jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False \
		--Exporter.preprocessors=nbconvert.preprocessors.CoalesceStreamsPreprocessor \
		notebooks/*.ipynb || exit; done

docs: $(VENV)/installed
	$(BIN)/python docs/hooks/formulas.py
	$(BIN)/python docs/hooks/manual.py site

lock: $(VENV)/installed
	$(BIN)/uv pip compile pyproject.toml --universal --python-version 3.11 --no-header --no-annotate \
		--extra test --extra lint --extra notebooks --extra docs --output-file requirements.lock

$(VENV)/installed: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirements requirements.lock --editable .
	touch $@
