# Every target sets up what it needs in .venv, and builds the kernels in place.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD := $(BIN)/python setup.py -q build_ext --inplace
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test test-peers lint bench neon-estimates wheels test-wheel test-cross test-sanitizers test-vnni test-avx512 test-full build clean

## Compare two photographs: make demo, or make demo PHOTOS="a.jpg b.jpg"
demo: $(VENV)/has-build $(VENV)/has-demo
	ACL_TIERS=native ACL_FAMILIES=elementwise,pooling,copy $(BUILD)
	$(BIN)/python examples/difference.py $(PHOTOS)

## The tests that need only NumPy, on every tier that this CPU has
test: build $(VENV)/has-test
	$(BIN)/pytest -q -n auto

## Comparisons with OpenCV, PyTorch, ONNX Runtime and LiteRT; models, the command, the examples and OpenCL
test-peers: build $(VENV)/has-test $(VENV)/has-peers $(VENV)/has-programs
	$(BIN)/pytest -q -n auto --dist loadfile tests/peers tests/cl

lint: $(VENV)/has-build $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/cython-lint $$(find acl -name '*.pyx' -o -name '*.pxd')

## Time everything on this machine, and rewrite docs/benchmarks.md
bench: build $(VENV)/has-peers $(VENV)/has-programs
	$(BIN)/python -m benchmarks.report

## An sdist, and wheels for x86_64 and aarch64, in dist/ (Debian or Ubuntu)
wheels: build $(VENV)/has-release
	tools/wheels.sh

## This machine's wheel, installed and tested as the release workflow does it
test-wheel: build $(VENV)/has-release $(VENV)/has-test
	tools/test_wheel.sh

## Wheels under QEMU, as older and foreign CPUs; the foreign one is built by Clang
test-cross: test-wheel $(VENV)/has-peers
	tools/test_cross.sh

## The NEON register tiles and other inner loops: their spills, per-lane code and cycles by llvm-mca
neon-estimates: $(VENV)/has-build
	tools/neon_estimates.sh

test-sanitizers: $(VENV)/has-build $(VENV)/has-test $(VENV)/has-peers
	tools/test_variant.sh address

## The VNNI tiers that this CPU lacks, with their one instruction emulated
test-vnni: build $(VENV)/has-test
	tools/test_variant.sh vnni

## The AVX-512 tiers on a CPU that has only AVX2. It needs the headers of SIMDe 0.8 or later, as on CPATH.
test-avx512: build $(VENV)/has-test
	tools/test_variant.sh avx512

## Everything, with the slow checks: all tests under QEMU, Clang, ThreadSanitizer and other ways to install
test-full: lint test test-peers test-sanitizers test-vnni neon-estimates test-cross wheels $(VENV)/has-demo
	tools/test_cross.sh all
	tools/test_variant.sh clang
	tools/test_variant.sh thread
	tools/test_installs.sh

## Every tier of this architecture; ACL_TIERS=native builds only what this CPU runs
build: $(VENV)/has-build
	$(BUILD)
	$(BIN)/python -m compileall -q acl

clean:
	rm -rf build dist *.egg-info
	find acl -name '*.so' -delete

$(VENV)/is-ready:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q --upgrade pip
	echo "$(CURDIR)" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/acl.pth"
	touch $@

$(VENV)/has-%: pyproject.toml $(VENV)/is-ready
	$(BIN)/python -m pip install -q --no-compile $(if $(filter programs,$*),--no-deps) --group $*
	touch $@
