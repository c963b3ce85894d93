"""What the tests of `precision="float16"` share."""

import numpy as np

import acl
from acl.operators.matrix.register_tile import Precision, register_tile
from support.checks import check_function
from support.memory import guarded

# One for each way to finish: the tile's two, the stage in half precision, and that in float32.
EXACT_ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    acl.ActivationLayerInfo("leaky_relu", 0.5): lambda x: np.maximum(x, x / 2),
    "abs": abs,
}


def exact_activation(rng):
    return list(EXACT_ACTIVATIONS)[rng.integers(len(EXACT_ACTIVATIONS))]


def has_halves():
    """Whether the tier in use computes in half precision. Arm's upper tiers must; a build may emulate it on others."""
    return acl.cpu_info().isa in ("neondot", "neoni8mm") or register_tile(precision=Precision.FLOAT16).has_halves


def signs(rng, shape, dtype):
    """-1, 0 and 1, whose sums half precision holds exactly, so that any wrong term shows."""
    return guarded(rng.integers(-1, 2, shape).astype(dtype))


def relative_error(got, want):
    want = np.asarray(want, "float64")
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def run_layer(kind, x, weights, bias, *arguments, residual=None, precision="float16", in_parts=False, **options):
    """A configured layer and its result. `in_parts` also checks that no division of the work changes that."""
    layer, out = kind(), acl.Tensor()
    layer.configure(x, weights, bias, out, *arguments, residual=residual, precision=precision, **options)
    if in_parts:
        check_function(layer, [x] if residual is None else [x, residual], [out])
    else:
        layer.run()
    return layer, out.numpy()
