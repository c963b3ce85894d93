"""Convolutions of any rank, a tap at a time, and random cases of them. Channels are last."""

import math
from fractions import Fraction

import numpy as np

import acl
from support.checks import assert_same
from support.data import quantized, random_array, real


def centred(tensor):
    """Floats, or codes without their offsets, as float64."""
    offsets = tensor.quantization.offset if isinstance(tensor, acl.Tensor) else 0
    return (np.asarray(tensor).astype("float64").T - offsets).T


def tap_products(x, weights, groups):
    """For each tap, what every input pixel adds to a result."""
    grouped = x.reshape(*x.shape[:-1], groups, 1, x.shape[-1] // groups)
    for tap in np.ndindex(weights.shape[1:-1]):
        factors = weights[(slice(None), *tap)].reshape(groups, len(weights) // groups, -1)
        yield tap, (grouped * factors).sum(-1).reshape(*x.shape[:-1], len(weights))


def _reach(shape, tap, stride, dilation):
    starts = np.multiply(tap, dilation)
    return slice(None), *map(slice, starts, starts + (np.array(shape) - 1) * stride + 1, stride)


def correlate(x, weights, stride, padding, dilation, groups):
    """Every option has a value for each axis."""
    x = np.pad(x, [(0, 0), *padding, (0, 0)])
    shape = (np.array(x.shape[1:-1]) - (np.array(weights.shape[1:-1]) - 1) * dilation - 1) // stride + 1
    return sum(each[_reach(shape, tap, stride, dilation)] for tap, each in tap_products(x, weights, groups))


def spread(x, weights, stride, padding, dilation, groups, output_padding):
    """The transposed convolution."""
    shape = (np.array(x.shape[1:-1]) - 1) * stride + (np.array(weights.shape[1:-1]) - 1) * dilation + 1 + output_padding
    sums = np.zeros((len(x), *shape, len(weights)))
    for tap, each in tap_products(x, weights, groups):
        sums[_reach(x.shape[1:-1], tap, stride, dilation)] += each
    return sums[
        (slice(None), *(slice(before, size - after) for size, (before, after) in zip(shape, padding, strict=True)))
    ]


def _fixed_point(sums, multiplier, rounding):
    mantissa, shift = math.frexp(multiplier)
    fraction = math.floor(Fraction(mantissa) * 2**31 + Fraction(1, 2))
    if rounding == "single":
        return (sums * fraction + 2 ** (30 - shift)) >> (31 - shift)
    high, right = (sums * 2 ** max(shift, 0) * fraction + 2**30) >> 31, max(-shift, 0)
    return np.sign(high) * ((abs(high) + (1 << right >> 1)) >> right)


def _codes(sums, x, weights, residual, quantization, rounding):
    working = np.float32 if rounding == "nearest_even" or residual is not None else np.float64
    scales = np.broadcast_to(working(weights.quantization.scale), sums.shape[-1])
    multipliers = working(x.quantization.scale) * scales / working(quantization.scale)
    if working is np.float64:
        return np.stack([_fixed_point(sums[..., at], each, rounding) for at, each in enumerate(multipliers)], -1)
    codes = np.float32(sums) * multipliers
    if residual is not None:
        codes += np.float32(centred(residual)) * np.float32(residual.quantization.scale / quantization.scale)
    return np.rint(codes)


def _random_codes(rng, shape, dtype, channels=None):
    limits = np.iinfo(dtype)
    offsets = rng.integers(limits.min, limits.max, channels, endpoint=True)
    return quantized(random_array(rng, shape, dtype), rng.uniform(0.5, 1, channels), offsets)


def moved_first(tensor):
    """With the channels second."""
    if isinstance(tensor, acl.Tensor):
        return acl.Tensor(moved_first(tensor.numpy()), tensor.quantization)
    return tensor if tensor is None else np.ascontiguousarray(np.moveaxis(tensor, -1, 1))


def check_random_case(rng, call, reference, shapes, kind, channels_first=False, run=None, **options):
    """Draw x and weights of `shapes`, a bias and a stage, and compare `call` with the sums of `reference(x, weights)`.

    `kind` is a float type, "codes", or "bytes" for plain 8-bit integers. `run` may be `check_call`.
    """
    types, filters = rng.choice(["uint8", "int8"], 2) if kind in ("codes", "bytes") else [kind] * 2, shapes[1][0]
    x, weights = (random_array(rng, shape, dtype) for shape, dtype in zip(shapes, types, strict=True))
    bias = random_array(rng, filters, types[0])
    if kind == "codes":
        x, weights = (
            _random_codes(rng, x.shape, x.dtype),
            _random_codes(rng, weights.shape, types[1], rng.choice([None, filters])),
        )
    if kind in ("codes", "bytes"):
        bias = rng.integers(-(limit := rng.choice([2**12, 2**29], p=[0.8, 0.2])), limit, filters, "int32")
    bias = bias if rng.random() < 0.8 else None
    sums = reference(centred(x), centred(weights)) + (0 if bias is None else bias)
    has_residual, has_relu = rng.random(2) < 0.3
    residual = None
    if kind == "codes":
        limits, offset = np.iinfo(types[0]), int(np.iinfo(types[0]).min + rng.integers(64, 192))
        quantization = acl.QuantizationInfo((abs(sums).mean() + 1) / 100, offset)
        options |= {"quantization": quantization, "rounding": rng.choice(["nearest_even"] * 3 + ["single", "double"])}
        if has_residual:
            residual = quantized(random_array(rng, sums.shape, types[0]), quantization.scale * 0.37, offset - 9)
        want = _codes(sums.astype("int64"), x, weights, residual, quantization, options["rounding"]) + offset
        want = want.clip(offset if has_relu else limits.min, limits.max).astype(types[0])
    else:
        dtype = "int32" if kind == "bytes" else kind
        residual = rng.uniform(-4, 4, sums.shape).astype(dtype) if has_residual else None
        want = (sums + (real(residual) if has_residual else 0)).clip(0 if has_relu else -np.inf).astype(dtype)
    if channels_first:
        x, weights, residual, want = map(moved_first, (x, weights, residual, want))

    def with_residual(x, weights, bias, residual, **keywords):
        return call(x, weights, bias, residual=residual, activation="relu" if has_relu else None, **options, **keywords)

    inputs = x, weights, bias, residual
    got = run(with_residual, *inputs) if run else with_residual(*inputs)
    if want.dtype.kind == "f":
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, 2e-3 * (kind == "float16"), 1e-5 * (1 + abs(sums).max(initial=0)))
    else:
        assert_same(got, want)
