import numpy as np
import pytest

import acl
from support import random_array, random_tensor
from support.device import RANDOM_CASES, VIEWS, compare, pick


@pytest.mark.parametrize(("shape", "axis", "dtype"), [((5, 200), -1, "float32"), ((3, 70, 8), 1, "float16")])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_floats(name, shape, axis, dtype):
    x = random_array(1, shape, dtype) * 5 + 1000 * (dtype == "float32")
    x[0, 3], x[1, 2], x[2, 0] = -np.inf, np.nan, np.inf
    compare(lambda m, x: getattr(m, name)(x, axis, beta=0.7), x, tolerance=2e-6)


@pytest.mark.parametrize(
    ("name", "shape", "axis", "dtype", "beta"),
    [
        ("softmax", (300, 10), -1, "uint8", 1.0),
        ("softmax", (40, 33, 4), 1, "uint16", -0.004),
        ("log_softmax", (60, 136), -1, "int16", 0.003),
        ("log_softmax", (7, 500), 0, "int8", 2.0),
    ],
)
def test_codes(name, shape, axis, dtype, beta):
    compare(lambda m, x: getattr(m, name)(x, axis, beta=beta), random_tensor(2, shape, dtype))


@pytest.mark.parametrize("seed", RANDOM_CASES)
def test_random_lines(seed):
    rng = np.random.default_rng(seed)
    shape = [pick(rng, 1, 3, 8), pick(rng, 1, 2, 7, 64), pick(rng, 1, 5, 16, 100, 3000)]
    name, dtype = pick(rng, "softmax", "log_softmax"), pick(rng, "float32", "float16", "uint8", "int8", "int16")
    options = {"axis": pick(rng, 0, 1, 2), "beta": pick(rng, 1.0, -0.3, 0.01, 0.0)}
    x = random_array(seed, shape, dtype) if "float" in dtype else random_tensor(seed, shape, dtype)
    if "int" in dtype:
        options["quantization"] = pick(rng, None, acl.QuantizationInfo(0.0007, 100))
    compare(lambda m, x: getattr(m, name)(x, **options), x, tolerance=2e-6, view=pick(rng, *VIEWS))
