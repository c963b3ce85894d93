#!/bin/bash
# Leaves an sdist, this machine's wheel and the other architecture's in dist/.
source tools/debian.sh
need_sysroot

rm -rf dist build/wheel
python -m build -q --no-isolation --sdist
build_wheel build/wheel
foreign_wheel "$FOREIGN-linux-gnu-gcc" build/foreign-gcc

for wheel in build/{wheel,foreign-gcc}/*.whl; do auditwheel repair --wheel-dir dist "$wheel" 2>&1 | tail -n 1; done
python -m tools.check_wheels dist/*.whl
