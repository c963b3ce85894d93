"""The geometry of curves, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from support import SEEDS, VIEWS, assert_same, check_refused

POINTS = st.builds(
    lambda seed, count, side: np.random.default_rng(seed).integers(-side, side, (count, 2), "int32"),
    SEEDS,
    st.sampled_from([1, 2, 3, 8, 60]),
    st.sampled_from([1, 3, 5000]),
)


def cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def sides_of(polygon):
    return np.roll(polygon, -1, 0).astype(float) - polygon


@given(POINTS)
def test_area_and_length(points):
    for view in VIEWS.values():
        assert acl.contour_area(view(points)) == abs(cross(points, sides_of(points)).sum()) / 2
    assert acl.arc_length(points[:, None]) == pytest.approx(np.hypot(*sides_of(points).T).sum(), 1e-12)


@given(POINTS)
def test_the_hull_holds_all_points_and_has_only_corners(points):
    hull = acl.convex_hull(points)
    assert hull.dtype == points.dtype and tuple(hull[0]) == max(map(tuple, points))
    assert len(set(map(tuple, hull)) & set(map(tuple, points))) == len(hull)
    assert (cross(sides_of(hull)[:, None], points - hull[:, None]) >= 0).all()
    assert (hull.min(0) == points.min(0)).all() and (hull.max(0) == points.max(0)).all()
    assert len(hull) < 3 or (cross(sides_of(hull), np.roll(sides_of(hull), -1, 0)) > 0).all()


@given(POINTS)
def test_the_least_rectangle(points):
    corners = acl.min_area_rect(points)
    assert (corners.shape, corners.dtype) == ((4, 2), "float32")
    gaps = (points[:, None] - points).reshape(-1, 2)
    angles = np.arctan2(gaps[:, 1], gaps[:, 0])
    turned = (points @ [1, 1j]) * np.exp(-1j * angles)[:, None]
    least = (np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)).min()
    assert acl.contour_area(corners) == pytest.approx(least, 1e-5, 1e-2)
    sides, slack = sides_of(corners), 1e-5 * abs(points).max() ** 2
    assert (cross(sides[:, None], points - corners[:, None]) >= -slack).all() and abs(sides[0] @ sides[1]) <= slack
    assert (corners.min(0) <= points.min(0) + 0.01).all() and (corners.max(0) >= points.max(0) - 0.01).all()


@given(POINTS, st.sampled_from([0, 1.5, 2000]))
def test_a_simplified_curve_stays_near(points, epsilon):
    polygon = acl.approx_polygon(points, epsilon)
    assert set(map(tuple, polygon)) <= set(map(tuple, points))
    sides, offsets = sides_of(polygon)[:, None], points - polygon[:, None]
    along = np.clip((offsets * sides).sum(-1) / np.maximum((sides**2).sum(-1), 1e-9), 0, 1)
    # The last pass, which drops nearly straight corners, may add this much.
    assert np.linalg.norm(offsets - along[..., None] * sides, axis=-1).min(0).max() <= epsilon * (1 + 0.5**0.5) + 1e-9


@pytest.mark.parametrize("count", [2, 7, 8, 9, 33])
def test_the_first_of_equally_far_points_is_kept(count):
    flat_top = [[x, 5] for x in range(50, 50 + count)]
    curve = np.int32([[0, 0], *flat_top, [200, 0], [100, -60]])
    for shift in range(len(curve)):
        polygon = acl.approx_polygon(np.roll(curve, shift, 0), 4)
        assert sorted(polygon.tolist()) == [[0, 0], [50, 5], [100, -60], [200, 0]]


def test_a_point_just_epsilon_away_is_dropped_at_any_scale():
    curve = np.array([[1, 5], [0, 1], [3, 4], [3, 3]])
    for scale in (1, 100003):
        assert (acl.approx_polygon(curve * scale, scale) // scale).tolist() == [[3, 4], [1, 5], [0, 1]]


def test_a_rough_quadrilateral_keeps_its_corners():
    corners = np.float32([[10, 20], [200, 5], [230, 180], [30, 150]])
    curve = (corners[:, None] + np.linspace(0, 1, 20, endpoint=False)[:, None] * sides_of(corners)[:, None]).reshape(
        -1, 2
    )
    curve += np.random.default_rng(0).uniform(-0.5, 0.5, curve.shape)
    assert sorted(acl.approx_polygon(np.roll(curve, 7, 0), 3).tolist()) == sorted(curve[::20].tolist())


def test_no_points():
    assert acl.contour_area([]) == acl.arc_length(np.zeros((0, 2))) == 0
    for result in (acl.convex_hull(np.zeros((0, 2), "int32")), acl.approx_polygon(np.zeros((0, 2), "int32"), 1)):
        assert_same(result, np.zeros((0, 2), "int32"))
    check_refused(acl.min_area_rect, [], match="at least one point")


@given(SEEDS)
def test_a_perspective_matrix_takes_the_points_there(seed):
    source, target = np.random.default_rng(seed).uniform(0, 4000, (2, 4, 2))
    matrix = acl.perspective_matrix(source, target)
    moved = np.c_[source, np.ones(4)] @ matrix.T
    np.testing.assert_allclose(moved[:, :2] / moved[:, 2:], target, atol=1e-5)
    assert matrix[2, 2] == 1


def test_refusals():
    square = [[0, 0], [1, 0], [1, 1], [0, 1]]
    for call in (acl.contour_area, acl.arc_length, acl.convex_hull, acl.min_area_rect):
        check_refused(call, [[0, np.nan]], match=f"{call.__name__}: points must be finite")
        check_refused(call, np.zeros((4, 3)), match=r"points must be \(n, 2\)")
    check_refused(acl.approx_polygon, square, -1, match="approx_polygon: epsilon must be at least 0")
    check_refused(acl.perspective_matrix, square[:3], square, match="source must be four points")
    check_refused(acl.perspective_matrix, square, [[0, 0], [1, 1], [2, 2], [0, 5]], match="no three points of target")
