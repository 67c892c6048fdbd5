# Every target does its own set-up, into .venv.

PYTHON ?= python3
BIN = .venv/bin
export PATH := $(PATH):$(CURDIR)/$(BIN)# for CMake, if the system has none
INSTALLED = .venv/installed
CORE = flight/core/_native.abi3.so
PACKAGES = $(addprefix build/typing/orbayes/,flight ground hil shared)
PGMAX = build/pgmax/installed
CLOUD_PEERS = build/cloud-peers/installed

.PHONY: demo test docs lint typecheck bench studies accuracy bayesian fuzz board board-check setup clean

demo: setup
	@$(BIN)/orbayes-hil demo --out build/demo --overwrite

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: typecheck docs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	cd build/typing && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml
	$(MAKE) -s -C csrc

typecheck: setup $(PACKAGES)
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml

# Fails on a broken link or anchor, and on a page that the navigation leaves out.
docs: setup $(PACKAGES)
	$(BIN)/mkdocs build

# The checkers and the API reference want the packages in a folder named as they are imported.
$(PACKAGES):
	@mkdir -p $(@D)
	@ln -sfn ../../../$(@F) $@

bench: setup $(PGMAX)
	$(BIN)/python -m benchmarks.speed

studies: setup
	$(BIN)/python -m benchmarks.studies

accuracy: setup $(CLOUD_PEERS)
	$(BIN)/python -m benchmarks.accuracy

bayesian: setup
	$(BIN)/python -m benchmarks.bayesian

fuzz: setup
	$(BIN)/python -m benchmarks.core.fuzz

# TARGET is armv7 or aarch64. This needs none of the ground's libraries, so it has a Python of its own.
board: build/board/python
	PYTHON=$</bin/python packaging/build.sh $(TARGET)

# Boots an emulated ARMv7 computer, and runs the package there under systemd, on emulated flash.
board-check: setup
	packaging/boot-check/host.sh

build/board/python:
	$(PYTHON) -m venv $@

setup: $(INSTALLED) $(CORE)

# pip would compile the bytecode on one core. As with pip, files for other Pythons may fail to compile.
$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[ground,dev]"
	$(BIN)/python -W ignore -m compileall -qq -j0 .venv/lib || true
	touch $@

$(CORE): $(wildcard setup.py csrc/*.py csrc/CMakeLists.txt csrc/include/* csrc/posix/* csrc/src/*.* csrc/src/*/*.* csrc/src/*/*/*.*) | $(INSTALLED)
	$(BIN)/python setup.py --quiet build_ext --inplace --force

# PGMax needs an older JAX, so it lives apart. Its own requirements bring TensorFlow and Jupyter, which it does not use.
$(PGMAX):
	$(PYTHON) -m venv build/pgmax
	build/pgmax/bin/pip install --quiet jax==0.4.30 jaxlib==0.4.30 numba typing-extensions tqdm "numpy<2.1"
	build/pgmax/bin/pip install --quiet --no-deps pgmax==0.6.1
	touch $@

$(CLOUD_PEERS):
	$(PYTHON) -m venv build/cloud-peers
	build/cloud-peers/bin/pip install --quiet --no-compile s2cloudless==1.7.3 "ukis-csmask[cpu]==1.0.0"
	touch $@

clean:
	rm -rf build $(CORE)
