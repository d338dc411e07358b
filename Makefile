PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
READY := .venv/.installed
PYTHON_VERSION := $(shell cat .python-version)
RESOLVE := $(BIN)/uv pip compile pyproject.toml --universal --no-annotate --no-header \
	--python $(BIN)/python

.PHONY: demo env test test-conda test-slurm test-install gpu-check lint format accept bench lock

demo: $(READY)
	$(BIN)/snakemake --cores $(CORES) --quiet rules
	@echo "The report is at $(CURDIR)/results/report.html"

env: $(READY)

# Outside this directory, pyenv does not insist on the Python of .python-version.
$(READY): requirements.lock pyproject.toml .python-version
	cd / && $(PYTHON) "$(CURDIR)/envs/create_venv.py"
	$(BIN)/pip install --quiet --no-deps -r requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-conda: $(READY)
	$(BIN)/pytest -m 'conda and not accept' $(ARGS)

test-slurm: $(READY)
	$(BIN)/pytest -m 'slurm and not accept' $(ARGS)

test-install: $(READY)
	$(BIN)/pytest -m 'install and not accept' $(ARGS)

gpu-check: $(READY)
	$(BIN)/python -m benchmarks.gpu $(ARGS)

accept: $(READY)
	$(BIN)/pytest -m accept --stepwise $(ARGS)

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile rules

format: $(READY)
	$(BIN)/ruff check --quiet --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile rules

# Both files follow from pyproject.toml. Jobs use the Snakemake that started them.
lock: $(READY)
	$(RESOLVE) --all-extras --upgrade > requirements.new
	mv requirements.new requirements.lock
	echo snakemake | $(RESOLVE) --constraints requirements.lock --excludes - > requirements.new
	{ echo '# Written by `make lock`. The libraries come from PyPI, whose torch includes CUDA.'; \
	  printf 'channels:\n  - conda-forge\ndependencies:\n'; \
	  printf '  - python =%s\n  - python-gil\n  - pip\n  - pip:\n' $(PYTHON_VERSION); \
	  sed 's/^/      - /' requirements.new; } > envs/steode.yaml
	rm requirements.new
