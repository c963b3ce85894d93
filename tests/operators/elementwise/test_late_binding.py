"""New sizes and numbers are bound without Python, and give what a fresh plan gives."""

import numpy as np
import pytest

import acl
from acl.operators.elementwise import Addition, Subtraction
from support import check_binds_late, random_array

FRAME = random_array(0, (90, 120, 3), "uint8")
REALS = np.random.default_rng(0).standard_normal((90, 120), "float32")


def crop(rng, image):
    top, left = rng.integers(0, 20, 2).tolist()
    height, width = rng.integers(10, 70, 2).tolist()
    return image[top : top + height, left : left + width]


def codes(rng):
    return acl.Tensor(FRAME[:9], acl.QuantizationInfo(rng.uniform(0.5, 1), int(rng.integers(100, 150))))


CALLS = {
    "crops": (acl.absdiff, lambda rng: (x := crop(rng, FRAME), x[::-1])),
    "broadcast rows": (acl.add, lambda rng: (x := crop(rng, REALS).copy(), x[0])),
    "broadcast columns": (acl.multiply, lambda rng: (x := crop(rng, REALS).copy(), x[:, :1])),
    "broadcast channels": (acl.subtract, lambda rng: (crop(rng, FRAME), FRAME[0, 0])),
    "into out": (lambda x: acl.add(x, x, out=np.empty_like(x)), lambda rng: (crop(rng, REALS),)),
    "factor": (acl.multiply, lambda rng: (REALS, rng.normal())),
    "float16 factor": (acl.multiply, lambda rng: (REALS.astype("float16"), rng.normal())),
    "NumPy factor": (acl.multiply, lambda rng: (REALS, np.float32(rng.normal()))),
    "gain": (acl.multiply, lambda rng: (FRAME, rng.uniform(0, 3))),
    "wide gain": (acl.multiply, lambda rng: (FRAME.astype("int64"), rng.uniform(0, 3))),
    "addend": (acl.add, lambda rng: (FRAME, int(rng.integers(-400, 400)))),
    "divisor": (acl.divide, lambda rng: (FRAME, int(rng.integers(1, 400)))),
    "exponent": (acl.power, lambda rng: (np.abs(REALS), rng.uniform(0, 3))),
    "maximum": (acl.maximum, lambda rng: (FRAME, int(rng.integers(-400, 400)))),
    "comparison": (acl.greater, lambda rng: (FRAME, int(rng.integers(-100, 400)))),
    "mask": (acl.bitwise_and, lambda rng: (FRAME, int(rng.integers(-128, 256)))),
    "threshold": (acl.threshold, lambda rng: (FRAME, rng.uniform(-9, 300))),
    "float threshold": (acl.threshold, lambda rng: (REALS, np.float64(rng.normal()))),
    "slope": (lambda a: acl.activation(REALS, "leaky_relu", a), lambda rng: (rng.uniform(0, 1),)),
    "bound": (lambda a: acl.activation(FRAME, "bounded_relu", a), lambda rng: (rng.uniform(0, 300),)),
    "quantize": (lambda x: acl.quantize(REALS, x.quantization, "uint8"), lambda rng: (codes(rng),)),
    "dequantize": (acl.dequantize, lambda rng: (codes(rng),)),
    "sum of codes": (acl.add, lambda rng: (codes(rng), codes(rng))),
    "product of codes": (acl.multiply, lambda rng: (codes(rng), codes(rng))),
    "function of codes": (lambda x: acl.activation(x, "gelu"), lambda rng: (codes(rng),)),
}


@pytest.mark.parametrize("name", CALLS)
def test_binds_late(name):
    check_binds_late(*CALLS[name], count=40, most_plannings=8)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize(("operator", "sign"), [(Addition, 1), (Subtraction, -1)])
@pytest.mark.parametrize("scales", [(1, 1, 2), (0.3, 0.1, 0.2), (0.017, 0.4, 0.031)])
def test_sums_of_codes_can_round_as_onnx_does(dtype, operator, sign, scales):
    a, b, out = (acl.TensorInfo(999, dtype, acl.QuantizationInfo(s, z)) for s, z in zip(scales, (3, 0, 5), strict=True))
    x, y, got = random_array(0, 999, dtype), random_array(1, 999, dtype), np.empty(999, dtype)
    operator(a, b, quantization=out.quantization, ties_to_even=True).program().run([x, y, got])
    a_scale, b_scale, scale = np.float32(scales)
    real = (x.astype("float32") - 3) * a_scale + sign * (y.astype("float32") * b_scale)
    np.testing.assert_array_equal(got, np.clip(np.rint(real / scale) + 5, np.iinfo(dtype).min, np.iinfo(dtype).max))
