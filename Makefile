# Each target sets up what it needs in .venv. Choose the interpreter with PYTHON=python3.14.
PYTHON ?= python3
BIN := .venv/bin
APART := benchmarks/.work/apart
OLDER := benchmarks/.work/older
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable
# Few of the installed modules are ever imported, so each is compiled on first use, and kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint benchmark benchmark-files benchmark-scale benchmark-signals benchmark-views
.PHONY: benchmark-information benchmark-inference benchmark-assays benchmark-neural
.PHONY: benchmark-instruments

demo: .venv/base.installed
	$(BIN)/isotherm demo --overwrite

# With a process on each core, the threads of BLAS and OpenMP would spin against each other. So
# each has one, and any more that a test asks for sleep when they are idle.
test: export OPENBLAS_NUM_THREADS := 1
test: export OMP_NUM_THREADS := 1
test: export NUMBA_NUM_THREADS := 1
test: export OPENBLAS_THREAD_TIMEOUT := 4
test: export OMP_WAIT_POLICY := PASSIVE
test: .venv/test.installed
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/lint.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/base.installed
	$(BIN)/python benchmarks/run.py $(ARGS)

benchmark-files: .venv/test.installed
	$(INSTALL) . loompy openpyxl
	PYTHONPATH=tests $(BIN)/python benchmarks/reading_and_drawing.py

benchmark-scale: .venv/dask.installed
	$(BIN)/python benchmarks/scale.py $(ARGS)

benchmark-signals: .venv/test.installed
	$(INSTALL) . harmonypy networkx pyamg pygsp
	$(BIN)/python benchmarks/graph_signals.py $(ARGS)

benchmark-views: .venv/test.installed
	$(INSTALL) . edfio umap-learn
	$(BIN)/python benchmarks/views.py $(ARGS)

benchmark-neural: .venv/neural.installed
	$(INSTALL) . harmonypy umap-learn
	$(BIN)/python benchmarks/neural.py $(ARGS)
	$(BIN)/python benchmarks/network_design.py

benchmark-instruments: .venv/test.installed .venv/neural.installed
	$(INSTALL) . scikit-image
	python3.12 -m venv $(OLDER)-hfo
	$(OLDER)-hfo/bin/pip install --quiet mne-hfo==0.2 'scikit-learn<1.6' 'pandas<3'
	$(BIN)/python benchmarks/hfo.py --peers $(OLDER)-hfo/bin/python $(ARGS)
	for name in drift sunspots lesions earth; do $(BIN)/python benchmarks/$$name.py $(ARGS); done

# Some of these peers are copyleft, so they get an environment of their own.
benchmark-information:
	$(PYTHON) -m venv $(APART)
	$(APART)/bin/pip install --quiet --editable . divergence hyppo infomeasure scikit-dimension universal-divergence
	$(APART)/bin/python benchmarks/information.py $(ARGS)

benchmark-inference:
	$(PYTHON) -m venv $(APART)
	$(APART)/bin/pip install --quiet --editable . nilearn
	$(APART)/bin/python benchmarks/inference.py $(ARGS)

# adelie has no build for a newer Python, and cca-zoo does not run on a newer scikit-learn.
benchmark-assays: .venv/base.installed
	python3.12 -m venv $(OLDER)
	$(OLDER)/bin/pip install --quiet cca-zoo ipython matplotlib mofapy2 scikit-learn==1.8.0 skglm
	$(OLDER)/bin/pip install --quiet --no-deps adelie
	$(BIN)/python benchmarks/assays.py --peers $(OLDER)/bin/python $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[$*]'
	touch $@
