#!/bin/bash
# Installs the package in each way that a user can, outside the checkout, and runs the demo with it.
set -euo pipefail
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

try_install() {
    python -m venv --clear venv
    venv/bin/pip install -q "$@" scikit-image pillow
    venv/bin/acl info
    venv/bin/python "$checkout/examples/difference.py"
}

wheel=$(echo "$checkout"/dist/*"$(uname -m)".whl)
try_install "$wheel"
try_install "$wheel" "numpy==1.24.*" # Needs Python 3.10 or 3.11.
try_install "$checkout"/dist/*.tar.gz
try_install "git+file://$checkout"
