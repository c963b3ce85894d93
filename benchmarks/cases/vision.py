from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from skimage import data

import acl
from benchmarks.race import Case, Runs, require_close, sample

HEIGHT, WIDTH = 1080, 1920
LOW, HIGH = (90, 20, 0), (255, 160, 120)
SQUARE = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])

Call = Callable[[Any], Any]


def photograph() -> np.ndarray:
    return cv2.resize(data.coffee(), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def gray() -> np.ndarray:
    return cv2.cvtColor(photograph(), cv2.COLOR_RGB2GRAY)


def mask() -> np.ndarray:
    return np.uint8(gray() > 128)


def noise() -> np.ndarray:
    return sample((HEIGHT, WIDTH), "uint8") >> 7


def contour() -> np.ndarray:
    return max(acl.find_contours(mask()), key=len)


def corners() -> np.ndarray:
    return acl.min_area_rect(contour())


def frames() -> tuple[np.ndarray, ...]:
    before = gray()
    points = acl.harris_corners(before, 500, min_distance=10, sensitivity=None)[0].astype("float32")
    return before, np.roll(before, (3, -5), (0, 1)), points


def case(
    title: str,
    source: Callable[[], Any],
    ours: Call,
    opencv: Call,
    gist: Call = np.asarray,
    opencv_gist: Call | None = None,
    tolerance: float = 0,
) -> Case:
    """The two gists make the results comparable."""

    def build(threads: int) -> Runs:
        x = source()
        require_close(gist(ours(x)), (opencv_gist or gist)(opencv(x)), tolerance)
        return {"acl": lambda: ours(x), "opencv": lambda: opencv(x)}

    return Case(f"{title} of {source.__name__} ({HEIGHT}, {WIDTH})", build)


def objects(source: Callable[[], Any]) -> list[Case]:
    return [
        case(
            "components",
            source,
            acl.connected_components,
            cv2.connectedComponentsWithStats,
            lambda result: np.sort(result[2]),
            lambda result: np.sort(result[2][1:, 4]),
        ),
        case(
            "contours with holes",
            source,
            lambda x: acl.find_contours(x, holes=True),
            lambda x: cv2.findContours(x, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0],
            lambda contours: np.concatenate(contours).reshape(-1, 2),
        ),
    ]


def adaptive(method: str, kind: int) -> Case:
    return case(
        f"adaptive threshold, {method} 25,",
        gray,
        lambda x: acl.adaptive_threshold(x, 25, 5, method=method),
        lambda x: cv2.adaptiveThreshold(x, 255, kind, cv2.THRESH_BINARY, 25, 5),
        np.mean,
        tolerance=0.1,
    )


def harris(title: str, sensitivity: float | None) -> Case:
    return case(
        f"500 {title} corners",
        gray,
        lambda x: acl.harris_corners(x, 500, min_distance=10, sensitivity=sensitivity)[0],
        lambda x: cv2.goodFeaturesToTrack(x, 500, 0.01, 10, useHarrisDetector=bool(sensitivity))[:, 0],
        lambda points: points[:20],
    )


def hog() -> Case:
    """OpenCV's descriptor is another, so this stands beside the same steps in NumPy."""

    def in_numpy(x: np.ndarray) -> np.ndarray:
        padded = np.pad(x.astype("float32"), 1, "edge")
        dx, dy = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
        magnitude = np.rint(np.hypot(dx, dy))
        share, lower = np.modf(acl.phase(dx.astype("int16"), dy.astype("int16"), "unsigned") / np.float32(20) + 0.5)
        first = 9 * (np.arange(HEIGHT)[:, None] // 8 * (WIDTH // 8) + np.arange(WIDTH) // 8)
        cells = sum(
            np.bincount((first + (lower.astype(int) + side) % 9).ravel(), (magnitude * part).ravel(), x.size // 64 * 9)
            for side, part in enumerate((1 - share, share))
        ).reshape(HEIGHT // 8, -1, 9)
        blocks = np.concatenate([cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]], -1)
        blocks = np.minimum(blocks / (np.linalg.norm(blocks, axis=-1, keepdims=True) + 3.6), 0.2)
        return blocks / (np.linalg.norm(blocks, axis=-1, keepdims=True) + 0.001)

    def build(threads: int) -> Runs:
        x = gray()
        require_close(acl.hog_descriptor(x), in_numpy(x), 1e-3)
        return {"acl": lambda: acl.hog_descriptor(x), "numpy": lambda: in_numpy(x)}

    return Case(f"HOG descriptor of gray ({HEIGHT}, {WIDTH})", build)


def hog_detection() -> Case:
    def build(threads: int) -> Runs:
        descriptor, weights = acl.hog_descriptor(gray()), sample((3781,), "float32")
        windows = np.lib.stride_tricks.sliding_window_view(descriptor, (15, 7, 36))[:, :, 0]

        def in_numpy() -> np.ndarray:
            return np.einsum("yxijk,ijk->yx", windows, weights[:-1].reshape(15, 7, 36)).ravel() + weights[-1]

        require_close(acl.hog_detect(descriptor, weights, threshold=-1e9)[1], in_numpy(), 1e-3)
        return {"acl": lambda: acl.hog_detect(descriptor, weights, threshold=30), "numpy": in_numpy}

    return Case(f"HOG detection in gray ({HEIGHT}, {WIDTH})", build)


CASES = [
    *objects(mask),
    *objects(noise),
    case("area", contour, acl.contour_area, cv2.contourArea),
    case("length", contour, acl.arc_length, lambda x: cv2.arcLength(x, True), tolerance=0.01),
    case("hull", contour, acl.convex_hull, cv2.convexHull, cv2.contourArea),
    case("polygon", contour, lambda x: acl.approx_polygon(x, 3), lambda x: cv2.approxPolyDP(x, 3, True)[:, 0]),
    case("rectangle", contour, acl.min_area_rect, lambda x: cv2.boxPoints(cv2.minAreaRect(x)), np.mean, tolerance=0.01),
    case(
        "perspective matrix",
        corners,
        lambda x: acl.perspective_matrix(SQUARE, x),
        lambda x: cv2.getPerspectiveTransform(SQUARE, x),
        tolerance=1e-3,
    ),
    case("range", photograph, lambda x: acl.in_range(x, LOW, HIGH), lambda x: cv2.inRange(x, LOW, HIGH), np.bool_),
    case("Otsu's level", gray, acl.otsu_threshold, lambda x: cv2.threshold(x, 0, 255, cv2.THRESH_OTSU)[0]),
    adaptive("mean", cv2.ADAPTIVE_THRESH_MEAN_C),
    adaptive("gaussian", cv2.ADAPTIVE_THRESH_GAUSSIAN_C),
    case("CLAHE", gray, acl.clahe, cv2.createCLAHE(2.0, (8, 8)).apply, tolerance=1),
    case(
        "FAST corners",
        gray,
        lambda x: acl.fast_corners(x, 10)[0],
        cv2.FastFeatureDetector_create(10).detect,
        opencv_gist=cv2.KeyPoint_convert,
    ),
    harris("Harris", 0.04),
    harris("Shi-Tomasi", None),
    case(
        "optical flow of 500 points",
        frames,
        lambda x: acl.optical_flow(*x),
        lambda x: cv2.calcOpticalFlowPyrLK(*x, None),
        lambda result: result[0][:20],
        tolerance=0.05,
    ),
    hog(),
    hog_detection(),
]
