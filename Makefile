PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: install run lint quick test test-extended bench docs site

install: .venv/installed

.venv/installed: envs/requirements.txt pyproject.toml
	$(PYTHON) envs/install.py --dev
	touch $@ .venv/runnable

.venv/runnable: envs/requirements.txt pyproject.toml
	$(PYTHON) envs/install.py
	touch $@

run: .venv/runnable
	.venv/bin/snakemake

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check --quiet .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache
	.venv/bin/snakemake --lint

site: install
	.venv/bin/sphinx-build --quiet --fail-on-warning --fresh-env docs site

quick: lint site
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile -m "not slow"

test: lint site
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m "not extended"

test-extended: install
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 3 --dist loadfile -m extended

bench: install
	OMP_NUM_THREADS=1 .venv/bin/python benchmarks/ratios.py
	.venv/bin/python benchmarks/stages.py

docs: install
	.venv/bin/python -m lucflow.config.reference
	.venv/bin/snakemake report --rulegraph | tred | dot -Tsvg -Nfontsize=11 > docs/rulegraph.svg
	dot -Tsvg docs/pipeline.dot > docs/pipeline.svg
