import numpy as np
import pytest

import acl
from acl import cl
from support import random_array, random_tensor
from support.device import RANDOM_CASES, VIEWS, compare, pick

FINER = {"quantization": acl.QuantizationInfo(0.031, 9)}
PLANAR = {"layout": "NCHW"}


def sample(shape, kind, seed=0):
    """Of a type, or with a "q" before it quantized. Floats have a few NaNs and infinities."""
    if kind.startswith("q"):
        return random_tensor(seed, shape, kind[1:])
    x = random_array(seed, shape, kind)
    if x.dtype.kind == "f" and x.size > 100:
        x.reshape(-1)[np.random.default_rng(seed).integers(x.size, size=4)] = np.nan, np.inf, -np.inf, -np.inf
    return x


CASES = {
    "packed maximum": ("max_pool2d", (2, 11, 9, 32), "int8", {"size": 3, "stride": 2, "padding": 1}),
    "packed dilated maximum": ("max_pool2d", (9, 8, 4), "quint8", {"size": 2, "padding": 1, "dilation": 2, **FINER}),
    "packed mean": ("avg_pool2d", (2, 6, 5, 16), "qint8", {"size": (2, 3), "stride": 1, "padding": 1}),
    "packed real mean": ("avg_pool2d", (7, 7, 8), "uint8", {"size": 2, "ceil_mode": True, "exclude_padding": True}),
    "float maximum": ("max_pool2d", (2, 9, 9, 8), "float16", {"size": 3, "stride": 2, "padding": "same"}),
    "float mean": ("avg_pool2d", (2, 9, 7, 5), "float32", {"size": 3, "stride": 1, "padding": 1}),
    "along a plane": ("max_pool2d", (2, 3, 10, 16), "float32", {"size": 3, "stride": 2, "padding": 1, **PLANAR}),
    "along RGB rows": (
        "avg_pool2d",
        (6, 8, 3),
        "quint8",
        {"size": 3, "stride": 1, "padding": 1, "exclude_padding": True, **FINER},
    ),
    "wide mean": ("avg_pool2d", (6, 6, 2), "int32", {"size": 2}),
    "integer L2": ("l2_pool2d", (5, 6, 4), "qint16", {"size": 2, "padding": 1}),
    "indices": (
        "max_pool2d",
        (2, 7, 6, 4),
        "float32",
        {"size": 2, "padding": 1, "dilation": 2, "return_indices": True},
    ),
    "indices of ties": (
        "max_pool2d",
        (3, 20, 20),
        "uint8",
        {"size": 9, "padding": 2, "return_indices": True, **PLANAR},
    ),
    "volume": ("avg_pool3d", (1, 4, 5, 6, 4), "int16", {"size": 2, "stride": 1, "padding": 1}),
    "large window": ("avg_pool2d", (15, 14, 6), "qint8", {"size": 7, "stride": 3, "padding": 3, **FINER}),
    "global": ("global_l2_pool2d", (2, 12, 12, 8), "float16", {}),
    "global planes": ("global_max_pool2d", (2, 3, 16, 20), "float32", PLANAR),
    "long sum": ("global_avg_pool2d", (401, 399), "quint16", FINER),
}


@pytest.mark.parametrize("case", CASES)
def test_pooling(case):
    name, shape, kind, options = CASES[case]
    compare(lambda m, x: getattr(m, name)(x, **options), sample(shape, kind), tolerance=1e-6 * (name != "max_pool2d"))


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_mean_of_bytes_is_exact_up_to_the_largest_sums_and_divisors(dtype):
    """The rows' sums rise from the lowest to the highest, and the overhang varies the divisor."""
    taps = 256
    rows = np.clip(np.arange(0, 255 * taps + 1, 51)[:, None] - 255 * np.arange(taps), 0, 255) + np.iinfo(dtype).min
    options = {"size": (1, taps), "stride": (1, 5), "padding": ((0, 0), (taps - 1, 0)), "exclude_padding": True}
    compare(lambda m, x: m.avg_pool2d(x, **options), rows.astype(dtype))


@pytest.mark.parametrize("seed", RANDOM_CASES)
def test_random_windows(seed):
    rng = np.random.default_rng(seed)
    kind = pick(rng, "uint8", "int8", "quint8", "qint8", "qint16", "uint16", "int32", "float16", "float32", "float32")
    size = pick(rng, 2, 3, (1, 3), (3, 1), (2, 5), 5, 6, (4, 8))
    name, layout = pick(rng, "max", "max", "avg", "avg", "l2"), pick(rng, "NHWC", "NCHW")
    extents = pick(rng, 1, 3), pick(rng, 12, 13, 23), pick(rng, 15, 16, 32, 36), pick(rng, 1, 2, 3, 4, 6, 16, 24)
    x = sample(extents if layout == "NHWC" else (extents[0], extents[3], *extents[1:3]), kind, seed)
    options = {
        "stride": pick(rng, None, 1, 2, (3, 1)),
        "padding": pick(rng, 0, "same", tuple(np.broadcast_to(size, 2) // 2)),
        "dilation": pick(rng, 1, 1, 1, 2),
        "ceil_mode": pick(rng, False, True),
        "exclude_padding": pick(rng, False, True),
        "return_indices": name == "max" and pick(rng, False, False, True),
        **(pick(rng, {}, FINER) if kind.startswith("q") else {}),
    }
    view = pick(rng, "dense", "dense", *VIEWS)
    compare(lambda m, x: getattr(m, f"{name}_pool2d")(x, size, layout=layout, **options), x, tolerance=1e-6, view=view)


def test_a_window_too_large_for_the_device_is_refused():
    with pytest.raises(acl.Error, match=r"avg_pool2d: .*use the CPU function"):
        cl.avg_pool2d(np.zeros((4, 4), "int64"), 2)


@pytest.mark.parametrize("size", [2, 8])
def test_l2_pooling_is_right_at_any_magnitude(size):
    magnitudes = np.array([1e-30, 1e-15, 1, 1e18, 1e20, 1e38, 0, np.inf], "float32")
    x = np.random.default_rng(0).uniform(0.5, 2, (8, 8, 8)).astype("float32") * magnitudes
    windows = x.astype("float64").reshape(8 // size, size, 8 // size, size, 8)
    np.testing.assert_allclose(cl.l2_pool2d(x, size).numpy(), np.sqrt((windows**2).mean((1, 3))), 1e-6)
