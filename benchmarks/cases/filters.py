from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

import acl
from benchmarks.race import Case, Runs, nbytes, require_close, sample

Shape = tuple[int, ...]
Call = Callable[[Any, Any], Any]  # Of the image and an earlier result to overwrite, or None.
GRAY, RGB = (1080, 1920), (1080, 1920, 3)
EDGE: dict[str, Any] = {"borderType": cv2.BORDER_REPLICATE}


def case(
    title: str,
    shape: Shape,
    ours: Call,
    opencv: Call,
    *,
    dtype: str = "uint8",
    written: float = 1,
    tolerance: float = 1,
    comparable: Callable[[Any], Any] = lambda result: result,
    is_smooth: bool = False,
    headline: str = "",
) -> Case:
    """`written` is the result's size over the image's. `comparable` gives OpenCV's result the form of ours."""

    def build(threads: int) -> Runs:
        x = sample(shape, dtype)
        x = acl.equalize_histogram(acl.gaussian_blur(x, sigma=6)) if is_smooth else x
        out, theirs = ours(x, None), opencv(x, None)
        require_close(out, comparable(theirs), 1e-3 if dtype == "float32" else tolerance)
        return {"acl": lambda: ours(x, out), "opencv": lambda: opencv(x, theirs)}

    return Case(f"{title} {dtype} {shape}", build, int(nbytes(shape, dtype) * (1 + written)), headline=headline)


def gaussian(size: int, shape: Shape, sigma: float | None = None, **options: Any) -> Case:
    return case(
        f"gaussian {size}",
        shape,
        lambda x, out: acl.gaussian_blur(x, size, sigma=sigma, out=out),
        lambda x, out: cv2.GaussianBlur(x, (size, size), sigma or 0, dst=out, **EDGE),
        tolerance=2 if sigma else 0,
        **options,
    )


def box(size: int, shape: Shape, **options: Any) -> Case:
    return case(
        f"box {size}",
        shape,
        lambda x, out: acl.box_blur(x, size, out=out),
        lambda x, out: cv2.blur(x, (size, size), dst=out, **EDGE),
        **options,
    )


def median(size: int, shape: Shape, **options: Any) -> Case:
    return case(
        f"median {size}",
        shape,
        lambda x, out: acl.median_blur(x, size, out=out),
        lambda x, out: cv2.medianBlur(x, size, dst=out),
        tolerance=0,
        **options,
    )


def morphology(name: str, size: int, shape: Shape, **options: Any) -> Case:
    ours, theirs, square = getattr(acl, name), getattr(cv2, name), np.ones((size, size), "uint8")
    return case(
        f"{name} {size}",
        shape,
        lambda x, out: ours(x, size, out=out),
        lambda x, out: theirs(x, square, dst=out, **EDGE),
        tolerance=0,
        **options,
    )


def gradients(size: int, dtype: str = "uint8") -> Case:
    is_scharr, depth = size == cv2.FILTER_SCHARR, cv2.CV_16S if dtype == "uint8" else cv2.CV_32F

    def opencv(x: Any, out: Any) -> Any:
        return [cv2.Sobel(x, depth, 1 - axis, axis, dst=out and out[axis], ksize=size, **EDGE) for axis in range(2)]

    return case(
        "scharr" if is_scharr else f"sobel {size}",
        GRAY,
        lambda x, out: acl.scharr(x, out=out) if is_scharr else acl.sobel(x, size, out=out),
        opencv,
        dtype=dtype,
        written=4 if dtype == "uint8" else 2,
        tolerance=0,
    )


def correlation(name: str, matrix: np.ndarray, **options: Any) -> Case:
    return case(
        f"correlate {name}",
        GRAY,
        lambda x, out: acl.correlate(x, matrix, out=out),
        lambda x, out: cv2.filter2D(x, -1, matrix, dst=out, **EDGE),
        **options,
    )


def pyramid(shape: Shape) -> Case:
    def opencv(x: Any, out: Any) -> Any:
        levels = out or [np.empty_like(x), None, None, None]
        np.copyto(levels[0], x)
        for level in range(1, 4):
            levels[level] = cv2.pyrDown(levels[level - 1], dst=levels[level], **EDGE)
        return levels

    def build(threads: int) -> Runs:
        x = sample(shape, "uint8")
        out, theirs = acl.gaussian_pyramid(x, 4), opencv(x, None)
        require_close(out[3], theirs[3], 0)
        return {"acl": lambda: acl.gaussian_pyramid(x, 4, out=out), "opencv": lambda: opencv(x, theirs)}

    return Case(f"pyramid of 4 uint8 {shape}", build, nbytes(shape, "uint8") * 7 // 3)


def by_disc(size: int, shape: Shape) -> Case:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))
    return case(
        f"dilate by a disc of {size}",
        shape,
        lambda x, out: acl.dilate(x, disc, out=out),
        lambda x, out: cv2.dilate(x, disc, dst=out, **EDGE),
        tolerance=0,
    )


def laplacian(shape: Shape) -> Case:
    def opencv(x: np.ndarray) -> list[np.ndarray]:
        levels = []
        for is_last in (False, False, True):
            low = cv2.GaussianBlur(x, (5, 5), 0, **EDGE) if is_last else cv2.pyrDown(x, **EDGE)
            enlarged = cv2.resize(low, x.shape[1::-1], interpolation=cv2.INTER_NEAREST)
            levels.append(cv2.subtract(x, enlarged, dtype=cv2.CV_16S))
            x = low
        return [*levels, x.astype("int16")]

    def build(threads: int) -> Runs:
        x = sample(shape, "uint8")
        for ours, theirs in zip(acl.laplacian_pyramid(x, 3), opencv(x), strict=True):
            require_close(ours, theirs, 0)
        return {"acl": lambda: acl.laplacian_pyramid(x, 3), "opencv": lambda: opencv(x)}

    return Case(f"laplacian pyramid of 3 uint8 {shape}", build)


def local_maxima() -> Case:
    """OpenCV has no such function. Its users compare with a dilation, which breaks no ties."""

    def build(threads: int) -> Runs:
        x = np.random.default_rng(0).permutation(GRAY[0] * GRAY[1]).reshape(GRAY).astype("float32")
        square = np.ones((3, 3), "uint8")
        runs: Runs = {
            "acl": lambda: acl.local_maxima(x),
            "opencv": lambda: cv2.copyTo(x, cv2.compare(x, cv2.dilate(x, square), cv2.CMP_EQ)),
        }
        require_close(runs["acl"](), runs["opencv"](), 0)
        return runs

    return Case(f"local maxima float32 {GRAY}", build, 2 * nbytes(GRAY, "float32"))


SHARPEN = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], "float32")
CASES = [
    gaussian(5, RGB, headline="functions"),
    median(3, GRAY, headline="functions"),
    morphology("dilate", 5, GRAY, headline="functions"),
    gaussian(3, GRAY),
    gaussian(7, GRAY, sigma=1.5),
    gaussian(15, RGB, sigma=2.5),
    gaussian(5, GRAY, dtype="float32"),
    gaussian(5, GRAY, dtype="uint16"),
    gaussian(5, (224, 224, 3)),
    *(box(size, RGB) for size in (3, 15)),
    *(box(5, GRAY, dtype=dtype) for dtype in ("uint16", "float32")),
    median(5, RGB),
    *(median(size, (480, 640)) for size in (7, 21)),
    *(median(3, GRAY, dtype=dtype) for dtype in ("uint16", "float32")),
    *(morphology("erode", size, RGB) for size in (3, 7, 15)),
    *(morphology("erode", 5, GRAY, dtype=dtype) for dtype in ("uint16", "float32")),
    *(by_disc(size, GRAY) for size in (3, 9, 31)),
    local_maxima(),
    laplacian(GRAY),
    *(gradients(size) for size in (3, 5, cv2.FILTER_SCHARR)),
    gradients(3, "float32"),
    correlation("sharpen", SHARPEN),
    correlation("5x5", sample((5, 5), "float32") / 5),
    correlation("Gabor 31x31", cv2.getGaborKernel((31, 31), 4, 0.7, 10, 0.5, 0, cv2.CV_32F)),
    correlation("3x3", sample((3, 3), "float32"), dtype="float32"),
    *(pyramid(shape) for shape in (GRAY, RGB)),
    case(
        "canny",
        GRAY,
        lambda x, out: acl.canny_edge(x, 100, 200, out=out),
        lambda x, out: cv2.Canny(x, 100, 200, out),
        tolerance=0,
        is_smooth=True,
    ),
    case(
        "histogram",
        GRAY,
        lambda x, out: acl.histogram(x, out=out),
        lambda x, out: cv2.calcHist([x], [0], None, [256], [0, 256]),
        written=0,
        tolerance=0,
        comparable=np.ravel,
    ),
    case("equalize", GRAY, lambda x, out: acl.equalize_histogram(x, out=out), cv2.equalizeHist),
    case(
        "integral",
        GRAY,
        lambda x, out: acl.integral_image(x, out=out),
        cv2.integral,
        written=4,
        tolerance=0,
        comparable=lambda sums: sums[1:, 1:],
    ),
]
