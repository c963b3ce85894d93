import numpy as np


def fitted(exact, dtype, policy="saturate"):
    """Python integers, saturated or wrapped into a type."""
    limits, exact = np.iinfo(dtype), np.asarray(exact, object)
    lowest, highest = int(limits.min), int(limits.max)
    if policy == "saturate":
        values = [min(max(x, lowest), highest) for x in exact.flat]
    else:
        values = [(x - lowest) % 2**limits.bits + lowest for x in exact.flat]
    return np.array(values, dtype).reshape(exact.shape)


def exactly(function, *operands):
    """A function of Python numbers, over arrays and numbers that broadcast."""
    return np.frompyfunc(function, len(operands), 1)(*(np.asarray(each).astype(object) for each in operands))


def integers_of_every_size(seed, count, dtype):
    """The type's limits and small values, then random ones of every bit length."""
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
    values >>= rng.integers(0, limits.bits, count).astype(dtype)
    values[:7] = fitted([limits.min, limits.max, limits.min + 1, 0, 1, -1, 2], dtype)
    return values


def special_floats(dtype):
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 1.5, 2, 3, limits.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def floats_of_every_size(seed, count, dtype):
    """Special values, random bit patterns, and as many from -12 to 12."""
    rng, size = np.random.default_rng(seed), np.dtype(dtype).itemsize
    patterns = rng.integers(0, 256**size, count, f"u{size}").view(dtype)
    return np.concatenate(
        [special_floats(dtype), patterns[~np.isnan(patterns)], rng.uniform(-12, 12, count).astype(dtype)]
    )


def assert_near(got, exact, ulps, absolute=0.0):
    """Within so many units in the last place of float64 values, or within `absolute`; NaN and infinities must match."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        unit = np.spacing(np.minimum(abs(rounded), np.finfo(got.dtype).max / 1.5)).astype("float64")
        is_near = abs(got - exact) <= np.maximum(ulps * unit, absolute)
    wrong = ~(is_near | (got == rounded) | (np.isnan(got) & np.isnan(exact)))
    assert not wrong.any(), f"at {np.flatnonzero(wrong)[:5]} got {got[wrong][:5]}, not {exact[wrong][:5]}"
