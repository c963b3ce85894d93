"""Corners and tracking, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import acl
from support import SEEDS, VIEWS, assert_same, check_call, check_function, check_refused, random_array

PLANES = st.tuples(st.sampled_from([1, 2, 6, 7, 9, 17, 35]), st.sampled_from([1, 3, 7, 12, 22, 38, 64, 71, 100]))
QUARTER = [(0, -3), (1, -3), (2, -2), (3, -1)]
CIRCLE = [(x + 1j * y) * 1j**turn for turn in range(4) for x, y in QUARTER]


def neighbours(values):
    """The eight around each pixel, along a last axis."""
    return np.delete(sliding_window_view(np.pad(values, 1), (3, 3)).reshape(*values.shape, 9), 4, -1)


def fast(x, threshold, suppress):
    rings = np.array([np.roll(x, (-int(at.imag), -int(at.real)), (0, 1)) for at in CIRCLE], int) - x
    arcs = np.array([np.roll(rings, start, 0)[:9] for start in range(16)])
    strengths = np.maximum(arcs.min(1), -arcs.max(1)).max(0) - 1
    is_corner = np.zeros(x.shape, bool)
    is_corner[3:-3, 3:-3] = strengths[3:-3, 3:-3] + 1 > threshold
    if suppress:
        is_corner &= strengths > neighbours(strengths * is_corner).max(-1)
    return np.int32(np.argwhere(is_corner)[:, ::-1]), np.float32(strengths[is_corner])


def harris(x, max_count=None, quality=0.01, min_distance=1, block_size=3, sensitivity=0.04):
    """In the kernel's float32 steps, since rounding decides between near ties."""
    windows = sliding_window_view(np.pad(x.astype(int), 1, "reflect"), (3, 3))
    dx, dy = windows @ [-1, 0, 1] @ [1, 2, 1], windows @ [1, 2, 1] @ [-1, 0, 1]
    reach = (block_size // 2, (block_size - 1) // 2)
    xx, xy, yy = (
        np.float32(sliding_window_view(np.pad(each, reach, "reflect"), (block_size,) * 2).sum((2, 3)))
        * np.float32(1 / (1020 * block_size) ** 2)
        for each in (dx * dx, dx * dy, dy * dy)
    )
    if sensitivity is None:
        scores = (xx + yy) / 2 - np.sqrt(((xx - yy) / 2) ** 2 + xy * xy)
    else:
        scores = xx * yy - xy * xy - np.float32(sensitivity) * (xx + yy) * (xx + yy)
    is_peak = (scores >= neighbours(scores).max(-1)) & (scores > np.float32(max(float(scores.max()), 0) * quality))
    kept = []
    for point in sorted(
        map(tuple, np.argwhere(is_peak[1:-1, 1:-1]) + 1), key=lambda at: (scores[at], at), reverse=True
    ):
        if all((point[0] - y) ** 2 + (point[1] - x) ** 2 >= min_distance**2 for y, x in kept):
            kept.append(point)
    kept = np.int32(kept[:max_count]).reshape(-1, 2)
    return kept[:, ::-1], scores[tuple(kept.T)]


def check_corners(call, x, wanted, **options):
    for name, view in VIEWS.items():
        for got, want in zip(call(view(x), **options), wanted, strict=True):
            assert_same(got, want, name)


@given(SEEDS, PLANES, st.sampled_from([1, 40]), st.sampled_from([0, 1, 10.5, 60, 254, 1000]), st.booleans())
def test_fast(seed, shape, step, threshold, suppress):
    x = random_array(seed, shape, "uint8") // step
    check_corners(acl.fast_corners, x, fast(x, threshold, suppress), threshold=threshold, suppress=suppress)


@given(
    SEEDS,
    PLANES,
    st.fixed_dictionaries(
        {
            "max_count": st.sampled_from([None, None, 0, 5]),
            "quality": st.sampled_from([0, 0.01, 0.5]),
            "min_distance": st.sampled_from([0, 1, 1.5, 5, 1e9]),
            "block_size": st.sampled_from([3, 3, 2, 4, 7, 45]),
            "sensitivity": st.sampled_from([None, 0.04]),
        }
    ),
)
def test_harris(seed, shape, options):
    x = random_array(seed, shape, "uint8")
    check_corners(acl.harris_corners, x, harris(x, **options), **options)


def test_equal_corners_come_from_the_last():
    x = np.zeros((40, 40), "uint8")
    x[10:30, 10:30] = 255
    assert acl.harris_corners(x)[0].tolist() == [[29, 29], [10, 29], [29, 10], [10, 10]]


@pytest.mark.parametrize("shape", [(0, 0), (9, 0), (0, 9), (30, 40)])
def test_no_corners(shape):
    x = np.full(shape, 7, "uint8")
    for points, strengths in (acl.fast_corners(x, 0), acl.harris_corners(x)):
        assert (points.shape, strengths.shape) == ((0, 2), (0,))


def test_more_corners_than_a_call_first_has_room_for():
    x = random_array(0, (90, 110), "uint8")
    wanted = fast(x, 0, False)
    assert len(wanted[0]) > 2000
    check_corners(acl.fast_corners, x, wanted, threshold=0, suppress=False)


@pytest.mark.parametrize("capacity", [0, 10, 4000])
@pytest.mark.parametrize(
    "kind, call, options",
    [
        (acl.FastCorners, acl.fast_corners, {"threshold": 20}),
        (acl.HarrisCorners, acl.harris_corners, {"min_distance": 3}),
    ],
)
def test_classes_fill_their_capacity_and_count_all(capacity, kind, call, options):
    x, function = random_array(0, (130, 200), "uint8"), kind()
    outputs = [np.ones((capacity, 2), "int32"), acl.Tensor(), acl.Tensor()]
    function.configure(x, *outputs, **options)
    check_function(function, [x], outputs)
    for got, want in zip(outputs, call(x, **options), strict=False):
        assert outputs[2].numpy() == len(want)
        assert_same(got, np.concatenate([want, *[0 * want] * 5])[:capacity])


def scene(shape, shift=(0, 0)):
    """Waves of many sizes, moved by an (x, y)."""
    rng, (y, x) = np.random.default_rng(0), np.indices(shape)
    total = np.zeros(shape)
    for length in np.geomspace(9, 160, 16):
        across, down = rng.standard_normal(2) * 4 / length
        total += np.sin((x - shift[0]) * across + (y - shift[1]) * down + rng.uniform(0, 7)) * length**0.5
    return np.uint8(np.clip(np.rint(128 + 2 * total), 0, 255))


@pytest.mark.parametrize("shift", [(0, 0), (0.3, -0.6), (-7.25, 5.5)])
@pytest.mark.parametrize("window", [15, 16, 21, 33, 70])
def test_flow_finds_a_shift(shift, window):
    points = np.random.default_rng(1).uniform(50, 110, (6, 2)).astype("float32")
    moved, found = check_call(acl.optical_flow, scene((160, 171)), scene((160, 171), shift), points, window=window)
    assert found.dtype == bool and found.all() and moved.dtype == "float32"
    np.testing.assert_allclose(moved - points, [shift] * 6, atol=0.1)


@given(SEEDS, PLANES, st.sampled_from([3, 8, 21]))
def test_a_step_solves_the_windows_equations(seed, shape, window):
    """At any place, edges included: pixels are mirrored there, and gradients are 0."""
    before, after = random_array(seed, (2, *shape), "uint8")
    points = np.float32(np.random.default_rng(seed).random((4, 2)) * (np.array(shape[::-1]) - 1))
    moved, found = check_call(acl.optical_flow, before, after, points, window=window, levels=1, iterations=1)
    windows = sliding_window_view(np.pad(before.astype(int), 1, "reflect"), (3, 3))
    gradients = [
        np.pad(each / 32, 30) for each in (windows @ [-1, 0, 1] @ [3, 10, 3], windows @ [3, 10, 3] @ [-1, 0, 1])
    ]
    change = np.pad(after.astype(int) - before, 30, "reflect")
    for point, got, is_found in zip(points, moved, found, strict=True):
        across, down = (
            np.maximum(1 - abs(at + 30 - (window - 1) / 2 + np.arange(window)[:, None] - np.arange(extent)), 0)
            for at, extent in zip(point.tolist(), change.shape[::-1], strict=True)
        )
        *slopes, gaps = ((down @ each @ across.T).ravel() for each in (*gradients, change))
        weakest = np.linalg.eigvalsh(np.inner(slopes, slopes))[0] / window**2
        if weakest > 30:
            step = -np.linalg.solve(np.inner(slopes, slopes), np.inner(slopes, gaps))
            assert is_found or abs(step).max() > 1
            assert not is_found or abs(got - point - step).max() < 0.01 * (1 + abs(step).max())
        assert weakest > 0.09 or not is_found


def test_points_that_cant_be_tracked_stay_put():
    image, points = scene((60, 80)), np.float32([[40, 30], [-3, 5], [80, 5], [5, 1e30], [np.nan, 5], [5, -np.inf]])
    moved, found = acl.optical_flow(image, image, points)
    assert_same(moved, points)
    assert found.tolist() == [True] + [False] * 5
    assert not acl.optical_flow(0 * image, image, [[40, 30]])[1].any()
    assert [each.shape for each in acl.optical_flow(image, image, [])] == [(0, 2), (0,)]


def test_the_flow_class_takes_corners():
    before, after = scene((120, 160)), scene((120, 160), (2, 1))
    points, outputs, function = acl.harris_corners(before, 30)[0], [acl.Tensor(), acl.Tensor()], acl.OpticalFlow()
    function.configure(before, after, points, *outputs)
    check_function(function, [before, after, points], outputs)
    for got, want in zip(outputs, acl.optical_flow(before, after, points[:, None].astype(float)), strict=True):
        assert_same(got, want)


def test_refusals():
    x = np.zeros((9, 9), "uint8")
    check_refused(acl.fast_corners, x, -1, match="threshold must be at least 0")
    check_refused(acl.fast_corners, x.astype("float32"), 1, match="fast_corners: x must be plain uint8")
    check_refused(acl.harris_corners, x, quality=np.nan, match="quality must be")
    check_refused(acl.harris_corners, x, block_size=46, match="block_size must be an integer from 2 to 45")
    check_refused(acl.optical_flow, x, x[1:], [[1, 1]], match="one shape")
    check_refused(acl.optical_flow, x, x, [1, 1], match=r"points must be float32 or int32 \(n, 2\)")
