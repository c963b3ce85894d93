import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl.functions._call import call
from acl.operators.pooling.regions import RoiAlign
from support import (
    SEEDS,
    assert_same,
    check_binds_late,
    check_call,
    check_function,
    check_refused,
    exact_codes,
    random_array,
    random_tensor,
    real,
)


def samples(low, high, bins, extent, ratio, aligned=True, clamped=False):
    """For each bin, a row for each sample with its weight for each pixel."""
    low, high = low - 0.5 * aligned, high - 0.5 * aligned
    size = (high - low if aligned else max(high - low, 1)) / bins
    count = ratio or max(math.ceil(size), 0)
    for start in low + np.arange(bins) * size:
        is_empty = clamped and np.clip(start, 0, extent) >= np.clip(start + size, 0, extent)
        places = (max(start, 0) if clamped else start) + (np.arange(count) + 0.5) * size / max(count, 1)
        weights = (1 - abs(places.clip(0, extent - 1)[:, None] - np.arange(extent))).clip(0)
        yield weights * ((places >= -1) & (places <= extent) & (not is_empty))[:, None]


def aligned_means(x, boxes, owners, size, ratio, **rule):
    results = []
    for (x1, y1, x2, y2), owner in zip(boxes, owners, strict=True):
        rows, columns = (
            [each.sum(0) / max(len(each), 1) for each in samples(*along, ratio, **rule)]
            for along in ((y1, y2, size[0], x.shape[1]), (x1, x2, size[1], x.shape[2]))
        )
        results.append(np.einsum("ih,jw,hwc->ijc", rows, columns, x[owner]))
    return np.array(results)


def regions(rng, count):
    """Some are reversed, and some leave the image. No sample lies where its weight jumps."""
    corners = rng.integers(-16, 60, (count, 2)) / 4 + 1 / 1024
    return np.float32(np.hstack([corners, corners + rng.integers(-4, 50, (count, 2)) / 4])), rng.integers(2, size=count)


@given(
    SEEDS,
    st.sampled_from([1, 3, 8, 19, 77]),
    st.tuples(st.integers(1, 4), st.integers(1, 4)),
    st.integers(0, 3),
    st.booleans(),
    st.sampled_from(["float32", "float32", "float16", "uint8", "int16"]),
)
def test_roi_align(seed, channels, size, ratio, aligned, dtype):
    x, (boxes, owners) = random_array(seed, (2, 11, 13, channels), dtype), regions(np.random.default_rng(seed), 5)
    options = {"size": size, "scale": 0.5, "sampling_ratio": ratio, "aligned": aligned}
    got = check_call(acl.roi_align, x, boxes * 2, owners, **options)
    want = aligned_means(real(x), real(boxes), owners, size, ratio, aligned=aligned)
    np.testing.assert_allclose(got, want, 0, {"float32": 1e-5, "float16": 2e-3, "uint8": 0.501, "int16": 0.6}[dtype])
    planes = acl.roi_align(x.transpose(0, 3, 1, 2).copy(), boxes * 2, owners, layout="NCHW", **options)
    assert_same(planes, got.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16"])
def test_the_class_moves_bins_into_the_image(dtype):
    x, (boxes, owners) = random_tensor(0, (2, 11, 13, 40), dtype), regions(np.random.default_rng(0), 40)
    rois, out = np.float32(np.c_[owners, boxes]), acl.Tensor(None, acl.QuantizationInfo(0.08, 100))
    (function := acl.ROIAlignLayer()).configure(x, rois, out, acl.ROIPoolingLayerInfo(2, 3))
    check_function(function, [x, rois], [out])
    want = aligned_means(real(x), real(boxes), owners, (3, 2), 0, aligned=False, clamped=True)
    assert abs(out.numpy() - exact_codes(want, out)).max() <= 0.6


def test_the_maximum_is_of_weighted_pixels():
    x, box = np.float32([[4, 8], [-8, -4]]), np.float32([[0, 0, 1, 1], [0, 1, 1, 2], [0, 1, 1, 5]])
    options = {"size": 1, "sampling_ratio": 2, "aligned": False, "mode": "max"}
    assert call("max", RoiAlign, (x, box, np.zeros(3, int)), None, **options).ravel().tolist() == [4.5, 0, 0]
    assert call("max", RoiAlign, (x - 9, box[:1], np.zeros(1, int)), None, **options).item() == -1 / 16


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_roi_pool(dtype):
    rng = np.random.default_rng(1)
    x, corners = random_array(1, (2, 11, 13, 37), dtype), rng.integers(0, 30, (30, 2))
    rois = np.uint16(np.c_[rng.integers(2, size=30), corners, corners + rng.integers(0, 20, (30, 2))])
    got = check_call(acl.roi_pool, x, rois, info=acl.ROIPoolingLayerInfo(3, 2, 0.5))
    for (owner, x1, y1, x2, y2), pooled in zip(rois.tolist(), got, strict=True):
        tops = (y1 + 1) // 2 + np.arange(3) * max((y2 - y1 + 1) // 2, 1) // 2
        lefts = (x1 + 1) // 2 + np.arange(4) * max((x2 - x1 + 1) // 2, 1) // 3
        for i, j in np.ndindex(2, 3):
            pixels = x[owner, tops[i] : tops[i + 1], lefts[j] : lefts[j + 1]]
            assert_same(pooled[i, j], pixels.max((0, 1)) if pixels.size else np.zeros(37, dtype))


def test_empty_huge_and_undefined_boxes_give_zero():
    x = np.ones((5, 5, 3), "float32")
    boxes = np.float32([[2, 1, 2, 4], [0, 0, np.nan, 3], [-np.inf, 0, 2, 2], [-3e37, -1e20, 1e37, 1e9], [90, 0, 99, 4]])
    assert abs(acl.roi_align(x, boxes, [0] * 5, 2)).max() < 1e-30
    assert acl.roi_align(x, boxes[:0], [], 2).shape == (0, 2, 2, 3)
    np.testing.assert_allclose(acl.roi_align(x, [[0, 0, 6e6, 5]], [0], 1), 1e-6, 1e-5)


def test_new_sizes_need_no_planning():
    def draw(rng):
        return random_array(rng, (2, *rng.integers(2, 20, 2), 5), "float32"), *regions(rng, rng.integers(1, 20)), 3

    check_binds_late(acl.roi_align, draw)


def test_refusals():
    x, boxes = np.ones((2, 5, 5, 3), "float32"), np.ones((1, 4), "float32")
    for index in (-1, 2):
        check_refused(acl.roi_align, x, boxes, np.int32([index]), 2, match="image must be from 0 to 1")
    check_refused(acl.roi_pool, x, np.full((1, 5), np.nan), acl.ROIPoolingLayerInfo(1, 1), match="image must be")
    check_refused(acl.roi_align, x, boxes[0], [0], 2, match="boxes must have a row")
    check_refused(acl.roi_align, x, boxes, [0, 0], 2, match="box_indices must have an integer for each")
    check_refused(acl.roi_align, x, boxes, [0], 0, match="size must be")
    check_refused(acl.roi_align, x[:, :0], boxes, [0], 2, match="must have a pixel")
