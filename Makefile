PYTHON ?= python3
BIN := .venv/bin
TEST_PACKAGES := gcc libc6-dev libibverbs-dev openmpi-bin libopenmpi-dev mpich libmpich-dev \
	ucx-utils libfabric-bin munge slurmctld slurmd slurm-client clang valgrind binutils \
	chromium python3-mpi4py python3-numpy lammps numactl g++ gfortran libdw1
# Each of these tests has namespaces of its own, and mostly waits.
WITHOUT_GUESTS := tests/lab/test_paths.py tests/lab/test_start.py tests/lab/test_hangs.py \
	tests/lab/test_inside_a_node.py
TOO_OLD := mpidoctor needs Python 3.9 or later: try make PYTHON=python3.11, or see docs/install.md

.PHONY: demo test live hangs sizes installed schedulers lab lab-long sweep lint docs bench

# `explain` exits 1 when it has a finding, which here is success.
demo: .venv/installed
	@$(BIN)/mpidoctor explain examples/job.log || [ $$? -eq 1 ]

test: lint
	scripts/install-packages $(TEST_PACKAGES)
	$(BIN)/pytest -q -n 2 --dist loadfile -m 'not long'

live: .venv/installed-dev
	scripts/install-packages $(TEST_PACKAGES)
	scripts/install-apptainer
	$(BIN)/pytest -q -n 2 --dist loadfile tests/live

hangs: .venv/installed-dev
	scripts/install-packages $(TEST_PACKAGES)
	$(BIN)/pytest -q -m 'not long' tests/hangs

sizes: .venv/installed-dev
	scripts/install-packages $(TEST_PACKAGES)
	$(BIN)/pytest -q -n 2 --dist loadfile tests/sizes

installed: .venv/installed-dev
	scripts/install-packages git gcc libc6-dev mpich libmpich-dev
	$(BIN)/pytest -q tests/installed

schedulers: .venv/installed-dev
	scripts/install-packages $(TEST_PACKAGES)
	lab/setup
	$(BIN)/pytest -q -n 2 --dist loadfile -m 'not long' tests/schedulers

lab: .venv/installed-dev
	lab/setup
	$(BIN)/pytest -q -n 3 $(WITHOUT_GUESTS)
	$(BIN)/pytest -q -n 2 --dist loadfile -m 'not long' tests/lab \
		$(addprefix --ignore=,$(WITHOUT_GUESTS))

sweep: .venv/installed-dev
	lab/setup
	lab/sweep/setup
	$(BIN)/python -m lab.sweep

lab-long: .venv/installed-dev
	lab/setup
	$(BIN)/pytest -q -m long tests/lab tests/hangs tests/schedulers tests/batch tests/explain

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed
	$(BIN)/python scripts/generate_docs.py

bench: .venv/installed-dev
	scripts/install-packages $(TEST_PACKAGES) ripgrep time heaptrack elfutils gromacs
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/check.py
	$(BIN)/python -m benchmarks.paths
	$(BIN)/python benchmarks/watch.py
	$(BIN)/python benchmarks/watch_output.py
	$(BIN)/python -m benchmarks.waits
	$(BIN)/python benchmarks/trace.py
	$(BIN)/python benchmarks/cycles.py
	$(BIN)/python -m benchmarks.python_lines
	$(BIN)/python -m benchmarks.report
	$(BIN)/python -m benchmarks.stacks
	$(BIN)/python -m benchmarks.size
	$(BIN)/python -m benchmarks.jobs --each

.venv/installed: pyproject.toml
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/install-packages python3 python3-venv
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 9) and "$(TOO_OLD)")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install -q --upgrade 'pip>=21.3'
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
