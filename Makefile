VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
PORT ?= 8000

.PHONY: demo test lint install pins

demo: .venv/installed
	$(BIN)/counterlend demo --port $(PORT)

# Many tests wait for a server, so three processes finish sooner than two, even on two cores.
# The source is compiled first, for the many processes that they start.
test: .venv/installed
	$(BIN)/python -m compileall -q app models migrations
	$(BIN)/pytest --numprocesses=3 --dist=worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# Run after changing a dependency in pyproject.toml.
pins: .venv/installed
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --all-extras --python-version $(VERSION) \
		--no-header --no-annotate --output-file constraints.txt

.venv/installed: .python-version pyproject.toml constraints.txt
	@command -v $(PYTHON) >/dev/null || { echo "Counterlend needs Python $(VERSION). Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@
