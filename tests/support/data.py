import numpy as np
from hypothesis import strategies as st

import acl

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
FLOATS = ["float16", "float32", "float64"]
CODES = ["uint8", "int8", "uint16", "int16"]
SEEDS = st.integers(0, 2**32 - 1)


def random_array(seed, shape, dtype):
    """Normal floats, or integers over the type's whole range with its limits well represented."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    corners = rng.choice(np.array([limits.min, limits.max, 0, 1], dtype), shape)
    return np.where(rng.random(shape) < 0.1, corners, values)


def quantized(codes, scale, offset=0, dtype=None):
    return acl.Tensor(np.asarray(codes, dtype), acl.QuantizationInfo(scale, offset))


def random_tensor(seed, shape, dtype, scale=0.05):
    """Random codes with a random offset."""
    offset = np.random.default_rng(seed).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, endpoint=True)
    return quantized(random_array(seed, shape, dtype), scale, offset)


def real(tensor):
    """The float64 values that a tensor or an array stands for."""
    values, quantization = np.asarray(tensor).astype("float64"), getattr(tensor, "quantization", None)
    if quantization is None:
        return values
    shape = [-1 if axis == quantization.axis % values.ndim else 1 for axis in range(values.ndim)]
    scale, offset = (np.reshape(x, shape) if np.ndim(x) else x for x in (quantization.scale, quantization.offset))
    return (values - offset) * scale


def exact_codes(values, result):
    """Real values in the quantization of `result`, clamped but not rounded."""
    limits = np.iinfo(result.dtype)
    return np.clip(values / result.quantization.scale + result.quantization.offset, limits.min, limits.max)
