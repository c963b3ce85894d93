#!/bin/bash
# Tests this machine's wheel as cibuildwheel does: by its command, in a new environment and an empty folder.
# The run also records what tools/test_cross.sh compares with.
source tools/debian.sh
project=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

rm -rf build/wheel
build_wheel build/wheel
python -m tools.check_wheels build/wheel/*.whl

command=$(python -c 'import tomllib
print(tomllib.load(open("pyproject.toml", "rb"))["tool"]["cibuildwheel"]["test-command"])')
python -m venv --without-pip "$work/venv"
pip freeze | grep -iE '^(numpy|hypothesis|pytest)==' >"$work/versions.txt"
pip --python "$work/venv" install -q build/wheel/*.whl --group test --constraint "$work/versions.txt"

mkdir "$work/empty" && cd "$work/empty"
unset PYTHONPATH
export PATH=$work/venv/bin:$PATH
# `make test` has run these same modules on every tier, with more examples, and on arrays of gigabytes.
export ACL_TEST_TIERS=$(python -c 'import acl; print(acl.cpu_info().isa)') ACL_TEST_EXAMPLES=$CROSS_EXAMPLES
export PYTEST_ADDOPTS="--deselect=tests/core/test_large.py --record-results=$project/build/wheel/results.jsonl"
ACL_NUM_THREADS=1 sh -c "${command//\{project\}/$project}"
