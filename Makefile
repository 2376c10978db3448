PYTHON ?= python3
BIN := .venv/bin
PACKAGES := $(addprefix plugins/,gang numa quota reservation sandbox)
INSTALLED := .venv/.installed
SHARED := config/examples/shared-gpus
OLDEST := 1.31.4

.PHONY: demo test test-oldest lint bench soak pins schema reference

demo: $(INSTALLED)
	$(BIN)/moorage simulate -f config/examples/cluster.yaml
	@echo; sed -n '/^$$/q; s/^# \{0,1\}//p' config/examples/gpu-story/cluster.yaml; echo
	$(BIN)/moorage simulate -f config/examples/gpu-story/cluster.yaml --config config/examples/gpu-story/profile.yaml
	@echo; sed -n '/^$$/q; s/^# \{0,1\}//p' $(SHARED)/cluster.yaml; echo
	$(BIN)/moorage compare --replay -f $(SHARED)/cluster.yaml \
		--config $(SHARED)/first-come.yaml --config config/profiles/shared-gpus.yaml

test: lint
	$(BIN)/python -m moorage.testing.binaries
	$(BIN)/pytest -q -n 3 --dist worksteal $(ARGS)

# Scheduling on the oldest Kubernetes that moorage supports.
test-oldest: $(INSTALLED)
	assets=$$($(BIN)/python -m moorage.testing.binaries $(OLDEST)) && KUBEBUILDER_ASSETS=$$assets \
		$(BIN)/pytest -q $(addprefix tests/e2e/test_,scheduling.py preemption.py volumes.py) plugins/gang/tests/test_e2e.py $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m tests.benchmarks $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m tests.soak $(ARGS)

# Derives the types that manifests are checked against from the API server's OpenAPI.
schema: $(INSTALLED)
	$(BIN)/python -m tests.openapi

# Writes docs/reference.md from the docstrings.
reference: $(INSTALLED)
	$(BIN)/python -m tests.docs.reference

# Rewrites constraints.txt from what .venv holds.
pins:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt $(PACKAGES:=/pyproject.toml)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]' $(addprefix -e ,$(PACKAGES))
	$(BIN)/python -m compileall -q framework cmd $(wildcard plugins/*/moorage_*)
	touch $@
