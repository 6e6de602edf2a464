PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXAMPLES := $(wildcard examples/*)

.PHONY: demo quick test suite release-check lint docs generated

demo: $(VENV)/installed
	$(BIN)/taskkit train -c det_db.yml
	$(BIN)/taskkit eval
	test -d output/pages || $(BIN)/taskkit synth pages --count 4 --out output/pages
	$(BIN)/taskkit predict -c det_db.yml output/pages/images --draw output/pictures

quick: $(VENV)/examples
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

# The other checks use one core each, so they take turns beside the suite.
test: $(VENV)/examples
	$(MAKE) --jobs 2 suite lint docs release-check

suite: $(VENV)/examples
	$(BIN)/pytest -n 2 --dist worksteal

release-check: $(VENV)/installed
	$(BIN)/python tools/check_release.py --quick

docs: $(VENV)/installed
	$(BIN)/mkdocs build

generated: $(VENV)/installed
	$(BIN)/python tools/interface.py
	$(BIN)/python tools/reference.py

lint: $(VENV)/examples
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[cpu,dev,export,mlflow,openvino,pdf,serve,tensorboard,tiff,video,wandb]"
	touch $@

# Built and installed as a user would, so that a file missing from a wheel fails the tests.
$(VENV)/examples: $(VENV)/installed $(shell find $(EXAMPLES) -name '*.py' -o -name '*.yml' -o -name '*.toml')
	$(BIN)/python -m pip install --quiet $(addprefix ./,$(EXAMPLES))
	touch $@
