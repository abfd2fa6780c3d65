PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# uv provides the interpreter that .python-version names. It is installed here if it is missing.
LOCAL_UV := .venv-uv/bin/uv
UV := $(or $(shell command -v uv),$(LOCAL_UV))

.PHONY: demo test lint

demo: $(VENV)/.has-base
	$(BIN)/visionsub demo

test: $(VENV)/.has-test
	$(BIN)/pytest -n auto --dist worksteal

lint: $(VENV)/.has-dev node_modules/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# Only the linters of the web pages need Node.js. package.json pins them, so there is no lock file.
node_modules/.has-dev: package.json
	npm install --no-package-lock --no-audit --no-fund --loglevel=error
	touch $@

$(LOCAL_UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/python -m pip install --quiet uv

$(VENV)/.has-python: .python-version | $(UV)
	$(UV) venv --quiet --clear $(VENV)
	touch $@

$(VENV)/.has-%: pyproject.toml $(VENV)/.has-python
	$(UV) pip install --quiet --compile-bytecode --python $(VENV) \
		--editable ".$(if $(filter base,$*),,[$*])"
	touch $@
