#!/bin/bash
# Installs the package in each way that a user can, outside the checkout, and runs the demo and a model with it.
set -euo pipefail
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

cat >model.py <<'END'
import numpy as np
import acl

random = np.random.default_rng(0)
images, filters, classes = (random.standard_normal(shape, "float32") for shape in [(2, 9, 9, 3), (8, 3, 3, 3), (5, 8)])
graph = acl.graph.Graph()
y = graph.conv2d(graph.input("images", images.shape, "float32"), filters, activation="relu")
graph.output("scores", graph.fully_connected(graph.flatten(graph.global_avg_pool2d(y)), classes))

windows = np.lib.stride_tricks.sliding_window_view(images, (3, 3), (1, 2))
expected = np.einsum("nyxcij,oijc->nyxo", windows, filters).clip(0).mean((1, 2)) @ classes.T
np.testing.assert_allclose(graph.build().run(images)["scores"], expected, atol=1e-4)
print("the model is right, with", acl.__file__)
END

try_install() {
    echo "== pip install $*"
    python -m venv --clear venv
    venv/bin/pip install -q "$@" scikit-image pillow
    venv/bin/python "$checkout/tools/installed_size.py"
    venv/bin/acl info
    venv/bin/python "$checkout/examples/difference.py"
    venv/bin/python model.py
}

wheel=$(echo "$checkout"/dist/*"$(uname -m)".whl)
try_install "$wheel"
try_install "$wheel" "numpy==1.24.*" # Needs Python 3.10 or 3.11.
try_install "$checkout"/dist/*.tar.gz
try_install "git+file://$checkout"
