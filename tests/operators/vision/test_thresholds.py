"""Ranges, thresholds and CLAHE, against their formulas."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import acl
from support import SEEDS, assert_same, check_call, check_function, check_refused, random_array

PLANES = st.tuples(st.integers(1, 20), st.sampled_from([1, 2, 7, 16, 31, 33, 64, 70]))
TYPES = st.sampled_from(["uint8", "int8", "uint16", "int16", "int32", "float32"])


@given(SEEDS, PLANES, st.sampled_from([0, 1, 2, 3, 4]), st.booleans(), TYPES)
def test_in_range(seed, plane, channels, is_batch, dtype):
    x = random_array(seed, (*[2] * is_batch, *plane, channels) if channels else plane, dtype)
    pixels = x.reshape(-1, channels or 1)
    low, high = (np.quantile(pixels, share, axis=0, method="nearest") for share in (0.1, 0.85))
    inside = (x >= low) & (x <= high)
    assert_same(check_call(acl.in_range, x, low=low, high=high), inside.all(-1) if channels else inside)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("low, high", [(1.5, 3.5), (-1e30, 2), (3, np.inf), (4, 3), (1e9, 2e9), (-np.inf, -1e9)])
def test_in_range_takes_any_bounds(dtype, low, high):
    x = np.array([[0, 1, 2, 3, 4, 255]], dtype)
    assert_same(acl.in_range(x, low, high), (x.astype(float) >= low) & (x.astype(float) <= high))


def test_nan_is_in_no_range():
    assert acl.in_range(np.float32([[np.nan, np.inf, 0]]), -np.inf, np.inf).tolist() == [[False, True, True]]


@given(SEEDS, PLANES, st.sampled_from([1, 3, 50]))
def test_otsu(seed, shape, step):
    x = random_array(seed, shape, "uint8") // step * step

    def variance(level):
        dark, light = x[x <= level], x[x > level]
        means = [Fraction(int(each.sum()), each.size or 1) for each in (dark, light)]
        return dark.size * light.size * (means[0] - means[1]) ** 2

    level = acl.otsu_threshold(x)
    assert type(level) is int and level == max(range(256), key=variance) == acl.otsu_threshold(x.T[::-1])


def test_otsu_of_16_bits():
    assert acl.otsu_threshold(np.uint16([900, 1000, 40000, 41000, 65535])) == 1000


def test_otsu_of_nothing_to_split():
    assert acl.otsu_threshold(np.full((3, 3), 9, "uint8")) == acl.otsu_threshold(np.zeros(0, "uint8")) == 0


@given(SEEDS, PLANES, st.sampled_from([1, 3, 5, 11, 41]), st.sampled_from([0, 1, 5, -3, 2.5, -0.5, 255, -255, 1e9]))
def test_adaptive_threshold(seed, shape, size, offset):
    x = random_array(seed, shape, "uint8")
    windows = sliding_window_view(np.pad(x, size // 2, "edge").astype(float), (size, size))
    want = x > np.rint(windows.mean((2, 3))) - offset
    assert_same(check_call(acl.adaptive_threshold, x, size=size, offset=offset), 255 * want.astype("uint8"))

    bell = np.exp(-0.5 * ((np.arange(size) - size // 2) / (0.3 * (size // 2) + 0.5)) ** 2)
    weights = np.array({3: [1, 2, 1], 5: [1, 4, 6, 4, 1]}.get(size, bell))
    means = windows @ weights @ weights / weights.sum() ** 2
    got = check_call(acl.adaptive_threshold, x, size=size, offset=offset, method="gaussian")
    least, most = (255 * (x > np.rint(means + error) - offset) for error in (1e-3, -1e-3))
    assert ((got == least) | (got == most)).all()


def equalized(x, clip_limit, tiles):
    grows = bool(np.remainder(x.shape, tiles).any())
    sides = [extent // count + grows for extent, count in zip(x.shape, tiles, strict=True)]
    padded = np.pad(
        x, [(0, side * count - extent) for side, count, extent in zip(sides, tiles, x.shape, strict=True)], "reflect"
    )
    area, tables = sides[0] * sides[1], np.zeros((*tiles, 256))
    for row, column in np.ndindex(*tiles):
        counts = np.bincount(padded.reshape(tiles[0], sides[0], tiles[1], -1)[row, :, column].ravel(), minlength=256)
        clipped = np.minimum(counts, max(int(clip_limit * area / 256), 1)) if clip_limit else counts
        each, rest = divmod(area - clipped.sum(), 256)
        clipped[np.arange(rest) * (256 // max(rest, 1))] += 1
        tables[row, column] = np.rint(np.float32((clipped + each).cumsum()) * (np.float32(255) / np.float32(area)))
    down, across = (
        np.maximum(1 - abs(np.clip(np.arange(extent) / side - 0.5, 0, count - 1)[:, None] - np.arange(count)), 0)
        for extent, side, count in zip(x.shape, sides, tiles, strict=True)
    )
    return np.einsum("yr,xc,rcyx->yx", down, across, tables[:, :, x])


@given(SEEDS, PLANES, st.sampled_from([0, 0.1, 2, 40, 1e9]), st.sampled_from([(1, 1), (2, 4), (8, 8), (3, 1)]))
def test_clahe(seed, shape, clip_limit, tiles):
    x = random_array(seed, (3 * shape[0], shape[1]), "uint8") // 3
    got = check_call(acl.clahe, x, clip_limit=clip_limit, tiles=tiles)
    assert got.dtype == "uint8" and abs(got - equalized(x, clip_limit, tiles)).max() < 0.51
    assert_same(acl.clahe(x, clip_limit, tiles, out=x), got)


@pytest.mark.parametrize(
    "kind, call, options",
    [
        (acl.InRange, acl.in_range, {"low": 10, "high": 99}),
        (acl.OtsuThreshold, lambda x: np.int32(acl.otsu_threshold(x)), {}),
        (acl.AdaptiveThreshold, acl.adaptive_threshold, {"size": 7, "offset": 2}),
        (acl.AdaptiveThreshold, acl.adaptive_threshold, {"size": 9, "offset": 2, "method": "gaussian"}),
        (acl.CLAHE, acl.clahe, {}),
    ],
)
def test_classes(kind, call, options):
    x, out, function = random_array(0, (150, 333), "uint8"), acl.Tensor(), kind()
    function.configure(x, out, **options)
    check_function(function, [x], [out])
    assert_same(out, call(x, **options))


def test_refusals():
    x = np.zeros((4, 4, 3), "uint8")
    check_refused(acl.in_range, x, (1, 2), 3, match="low must be a number, or one for each of 3 channels")
    check_refused(acl.in_range, x, 0, np.nan, match="high must be")
    check_refused(acl.in_range, np.zeros((4, 4, 5), "uint8"), 0, 1, match="1 to 4 channels")
    check_refused(acl.otsu_threshold, x.astype("float32"), match="otsu_threshold: x must be uint8")
    check_refused(acl.adaptive_threshold, x[..., 0], 4, 0, match="size must be odd")
    check_refused(acl.adaptive_threshold, x[..., 0], 3, 0, method="median", match="method must be one of")
    check_refused(acl.clahe, x, match="convert_color makes a gray one")
    check_refused(acl.clahe, x[..., 0], -1, match="clip_limit must be")
    check_refused(acl.clahe, x[..., 0], tiles=(0, 2), match="tiles must be")
