from __future__ import annotations

from typing import Any

import cv2
import numpy as np

import acl
from benchmarks.race import Case, Runs
from benchmarks.tensor_calls import Shape, tensor_case

SQUARE, GRAY = (1024, 1024), (1080, 1920)


def reduction(op: str, shape: Shape, axis: Any, dtype: str = "float32", headline: str = "") -> Case:
    def peers(x: Any, t: Any, threads: int) -> Runs:
        runs: Runs = {"numpy": lambda: getattr(x, op)(axis)}
        if dtype == "float32" and axis is not None:
            runs["torch"] = lambda: getattr(t, {"max": "amax", "min": "amin"}.get(op, op))(axis)
        return runs

    return tensor_case(
        f"{op} over {'all' if axis is None else axis}",
        shape,
        dtype,
        lambda x, out: acl.reduce(x, op, axis, out=out),
        peers,
        written=0,
        tolerance={"sum": 0.01, "mean": 0.5 if "int" in dtype else 1e-4, "prod": 1e-3}.get(op, 0),
        headline=headline,
    )


def mean_std_dev(shape: Shape, dtype: str) -> Case:
    return tensor_case(
        "mean_std_dev",
        shape,
        dtype,
        lambda x, out: acl.mean_std_dev(x, (0, 1), out=out),
        lambda x, t, threads: {"opencv": lambda: [each.squeeze() for each in cv2.meanStdDev(x)]},
        written=0,
        tolerance=1e-4,
    )


def min_max_location(dtype: str) -> Case:
    def numpy(x: Any) -> Any:
        locations = [np.unravel_index(at, x.shape) for at in (x.argmin(), x.argmax())]
        return *(x[each] for each in locations), *locations

    return tensor_case(
        "min_max_location",
        GRAY,
        dtype,
        lambda x, out: acl.min_max_location(x, out=out),
        lambda x, t, threads: {"numpy": lambda: numpy(x), "opencv": lambda: cv2.minMaxLoc(x)},
        written=0,
    )


def top_k(shape: Shape, k: int, axis: int = -1) -> Case:
    return tensor_case(
        f"top {k}" if axis == -1 else f"top {k} along {axis}",
        shape,
        "float32",
        lambda x, out: acl.top_k(x, k, axis, out=out),
        lambda x, t, threads: {"torch": lambda: t.topk(k, axis), "numpy": lambda: x.argpartition(-k, axis)},
        written=3 * k / shape[axis],
    )


CASES = [
    reduction("argmax", (128, 1536), -1, headline="functions"),
    reduction("argmax", (21, 224, 224), 0),
    reduction("argmin", (224, 224, 21), -1),
    *(reduction(op, SQUARE, axis) for op in ("sum", "max") for axis in (None, 0, 1)),
    reduction("mean", (8, 7, 7, 2048), (1, 2)),
    reduction("mean", (720, 1280, 3), (0, 1), "uint8"),
    reduction("min", (720, 1280, 3), -1, "uint8"),
    reduction("sum", GRAY, None, "uint8"),
    reduction("prod", (262144, 4), -1),
    mean_std_dev(GRAY, "uint8"),
    mean_std_dev((720, 1280, 3), "uint8"),
    mean_std_dev(GRAY, "float32"),
    *map(min_max_location, ("uint8", "float32")),
    top_k((256, 1000), 5),
    top_k((8, 50257), 50),
    top_k((16384, 8), 2),
    top_k((21, 16384), 2, 0),
]
