#!/bin/bash
# Leaves an sdist, this machine's wheel and the other architecture's in dist/. All builds share build/cython.
source tools/debian.sh
need_sysroot

rm -rf dist build/wheels
find build -path 'build/lib.*' -name '*.py' -delete # setuptools would keep the copies of deleted files.
python -m build -q --no-isolation --sdist
python -m build -q --no-isolation --wheel --outdir build/wheels

tag=cp${FOREIGN_PYTHON/./}
compiler=$FOREIGN-linux-gnu-gcc
_PYTHON_HOST_PLATFORM=linux-$FOREIGN SETUPTOOLS_EXT_SUFFIX=.cpython-${tag#cp}-$FOREIGN-linux-gnu.so \
    CC=$compiler LDSHARED="$compiler -shared" \
    CFLAGS="-DNDEBUG -Wall -Werror -I$SYSROOT/usr/include/python$FOREIGN_PYTHON -idirafter $SYSROOT/usr/include" \
    python -m build -q --no-isolation --wheel --outdir build/wheels
wheel tags --remove --python-tag "$tag" --abi-tag "$tag" build/wheels/*"$FOREIGN".whl >/dev/null

for wheel in build/wheels/*.whl; do auditwheel repair --wheel-dir dist "$wheel" 2>&1 | tail -n 1; done
python -m tools.check_wheels dist/*.whl
