"""The vision functions against OpenCV's, on photographs."""

import cv2
import numpy as np
import pytest
from skimage import data

import acl


@pytest.fixture(scope="module", params=["camera", "coins", "text"])
def gray(request):
    return getattr(data, request.param)()


@pytest.fixture(scope="module")
def mask(gray):
    return np.uint8(gray > np.median(gray))


def rows(array):
    return {tuple(row) for row in np.reshape(array, (len(array), -1)).tolist()}


@pytest.mark.parametrize("connectivity", [4, 8])
def test_components(mask, connectivity):
    labels, boxes, areas = acl.connected_components(mask, connectivity)
    count, theirs, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=connectivity)
    renamed = theirs.ravel()[np.unique(labels, return_index=True)[1]]
    assert len(areas) == count - 1 and np.array_equal(renamed[labels], theirs)
    assert np.array_equal(np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2], areas], stats[renamed[1:]])


@pytest.mark.parametrize("holes", [False, True])
def test_contours(mask, holes):
    theirs, _ = cv2.findContours(mask, cv2.RETR_LIST if holes else cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    assert [each.tolist() for each in acl.find_contours(mask, holes=holes)] == [each[:, 0].tolist() for each in theirs]


def test_geometry(mask):
    for contour in acl.find_contours(mask, holes=True):
        assert acl.contour_area(contour) == cv2.contourArea(contour)
        assert acl.arc_length(contour) == pytest.approx(cv2.arcLength(contour, True), 1e-6)
        assert rows(acl.convex_hull(contour)) == rows(cv2.convexHull(contour))
        least = np.prod(cv2.minAreaRect(contour)[1])
        assert acl.contour_area(acl.min_area_rect(contour)) == pytest.approx(least, 1e-4, 1e-3)
        for epsilon in (0.7, 2.1, 9.3):
            assert (
                acl.approx_polygon(contour, epsilon).tolist() == cv2.approxPolyDP(contour, epsilon, True)[:, 0].tolist()
            )


def test_perspective_matrix():
    source, target = np.random.default_rng(0).uniform(0, 1000, (2, 4, 2)).astype("float32")
    np.testing.assert_allclose(
        acl.perspective_matrix(source, target), cv2.getPerspectiveTransform(source, target), 1e-4
    )


def test_in_range():
    bounds = (90, 20, 0), (255, 160, 120)
    assert np.array_equal(acl.in_range(data.astronaut(), *bounds), cv2.inRange(data.astronaut(), *bounds) > 0)


def test_otsu(gray):
    assert acl.otsu_threshold(gray) == cv2.threshold(gray, 0, 255, cv2.THRESH_OTSU)[0]


@pytest.mark.parametrize("size, offset", [(3, 0), (7, 2.5), (9, -3), (15, 5), (51, 1)])
@pytest.mark.parametrize("method", ["mean", "gaussian"])
def test_adaptive_threshold(gray, size, offset, method):
    kind = getattr(cv2, f"ADAPTIVE_THRESH_{method.upper()}_C")
    theirs = cv2.adaptiveThreshold(gray, 255, kind, cv2.THRESH_BINARY, size, offset)
    # OpenCV's means are now and then rounded the wrong way.
    assert (acl.adaptive_threshold(gray, size, offset, method=method) != theirs).mean() < 1e-3


@pytest.mark.parametrize("clip_limit, tiles", [(2.0, (8, 8)), (40, (3, 16)), (0, (1, 5))])
def test_clahe(gray, clip_limit, tiles):
    gap = abs(acl.clahe(gray, clip_limit, tiles).astype(int) - cv2.createCLAHE(clip_limit, tiles[::-1]).apply(gray))
    assert gap.max() <= 1 and gap.mean() < 0.01


@pytest.mark.parametrize("threshold", [0, 10, 40])
@pytest.mark.parametrize("suppress", [False, True])
def test_fast(gray, threshold, suppress):
    points, strengths = acl.fast_corners(gray, threshold, suppress=suppress)
    theirs = cv2.FastFeatureDetector_create(threshold, suppress).detect(gray)
    assert np.array_equal(points, cv2.KeyPoint_convert(theirs))
    assert not suppress or strengths.tolist() == [each.response for each in theirs]


@pytest.mark.parametrize(
    "block_size, min_distance, sensitivity", [(3, 1, 0.04), (3, 10, None), (2, 4.5, None), (7, 3, 0.1)]
)
def test_harris(gray, block_size, min_distance, sensitivity):
    points, strengths = acl.harris_corners(
        gray, 300, min_distance=min_distance, block_size=block_size, sensitivity=sensitivity
    )
    options = {"blockSize": block_size, "useHarrisDetector": bool(sensitivity), "k": sensitivity or 0}
    theirs = cv2.goodFeaturesToTrack(gray, 300, 0.01, min_distance, **options)
    assert len(points) == len(theirs) and len(rows(points) & rows(theirs)) >= 0.99 * len(theirs)
    scores = (
        cv2.cornerHarris(gray, block_size, 3, sensitivity) if sensitivity else cv2.cornerMinEigenVal(gray, block_size)
    )
    np.testing.assert_allclose(strengths, scores[points[:, 1], points[:, 0]], 1e-3)


@pytest.mark.parametrize("window, levels", [(21, 4), (10, 2), (41, 6)])
def test_optical_flow(gray, window, levels):
    motion = np.array([[1, 0.004, 2.3], [-0.004, 1, -3.6]])
    later = cv2.warpAffine(gray, motion, gray.shape[::-1], borderMode=cv2.BORDER_REFLECT_101)
    points = np.float32(acl.harris_corners(gray, 300, min_distance=5, sensitivity=None)[0] + 0.3)
    moved, found = acl.optical_flow(gray, later, points, window=window, levels=levels)
    theirs, status, _ = cv2.calcOpticalFlowPyrLK(gray, later, points, None, winSize=(window,) * 2, maxLevel=levels - 1)
    assert (found == status.ravel()).mean() > 0.99
    gaps = abs(moved - theirs)[found]
    assert np.median(gaps) < 1e-3 and np.quantile(gaps, 0.98) < 0.02  # Some stop a step of 0.01 or so apart.
