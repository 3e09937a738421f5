# Every target does its own set-up. It needs Python 3.11 or later; those that start Kafka also need Java 17 and Maven.

PYTHON ?= python3
UV_VERSION := 0.14.0
BIN := .venv/bin
UV := $(BIN)/uv
COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

# Each of these files marks a finished set-up step.
INSTALLED := .venv/.installed
KAFKA := .cache/kafka/.installed
PEERS := .cache/peers/.installed
TOOLS := .cache/tools/.installed

.PHONY: help install demo test test-kafka test-services test-packaging lint bench chaos soak dashboards lock kafka peers

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-16s%s\n", $$1, $$2}' Makefile

install: $(INSTALLED) ## Install the project and its tools in .venv

demo: $(INSTALLED) ## Watch a model drift, with no broker to set up
	$(BIN)/cbpe-monitor demo $(ARGS)

test: $(INSTALLED) ## Run the tests that need only Python
	$(BIN)/pytest -n 2 -m "not kafka and not services and not packaging" $(ARGS)

test-kafka: $(INSTALLED) $(KAFKA) $(TOOLS) ## Run the tests on Apache Kafka; some also need prometheus and promtool
	$(BIN)/pytest -n 2 -m kafka $(ARGS)

test-services: $(INSTALLED) $(TOOLS) ## Run the tests on Chromium, Prometheus, Alertmanager, Compose and SeaweedFS
	$(BIN)/pytest -n 2 -m "services and not kafka" $(ARGS)

test-packaging: $(INSTALLED) ## Install outside the checkout, from a wheel and from git, and run the demo
	$(BIN)/pytest -n 2 -m packaging $(ARGS)

lint: $(INSTALLED) ## Check style, types and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED) $(KAFKA) $(PEERS) ## Measure beside the peers; ARGS="--quick ingest" picks a size and parts
	$(BIN)/python -m benchmarks $(ARGS)

chaos: $(INSTALLED) $(KAFKA) ## Kill monitors and workers 200 times on Apache Kafka, and check that no count is off
	$(BIN)/python -m tests.chaos $(ARGS)

soak: $(INSTALLED) $(KAFKA) ## Run for 30 simulated days and a real hour, and check that nothing grows
	$(BIN)/python -m benchmarks.soak $(ARGS)

dashboards: $(INSTALLED) ## Build Grafana's dashboards from deploy/dashboards
	$(BIN)/python -m deploy.dashboards

lock: | $(UV) ## Pin the dependencies anew; ARGS=--upgrade moves them to the latest
	$(COMPILE) pyproject.toml --extra dev -o requirements.lock $(ARGS)
	$(COMPILE) benchmarks/peers.in -o benchmarks/peers.lock $(ARGS)

kafka: $(KAFKA) ## Fetch Apache Kafka into .cache/kafka

peers: $(PEERS) ## Install the benchmarks' peers in .cache/peers

$(UV):
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv==$(UV_VERSION)

$(INSTALLED): pyproject.toml requirements.lock | $(UV)
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraints requirements.lock --editable ".[dev]"
	touch $@

$(KAFKA): tests/harness/pom.xml
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DoutputDirectory="$(CURDIR)/$(@D)"
	touch $@

$(TOOLS):
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge docker-compose seaweedfs
	touch $@

# The peers pin older libraries than ours, and NannyML has no build for the latest Pythons.
$(PEERS): benchmarks/peers.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python 3.11 $(@D)
	$(UV) pip sync --quiet --compile-bytecode --python $(@D)/bin/python $<
	touch $@
