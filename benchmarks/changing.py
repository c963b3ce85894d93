"""Times one-shot calls whose size or number is new every time, as in a camera's loop.

The ratio is the peer's time divided by acl's. `extra` is what a new call costs beyond the same call repeated.
"""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import threadpoolctl
import torch

import acl
from benchmarks.race import require_close, sample

ROUNDS, CALLS = 5, 100
FRAME = cv2.blur(sample((720, 1280, 3), "uint8"), (3, 3))
PLANE, PATCH = FRAME[:240, :320, 0].copy(), FRAME[:160, :160].copy()
REALS, WEIGHTS = sample((1 << 17,), "float32"), sample((96, 48), "float32")
ROW, FILTERS = REALS[:16_000], sample((16, 3, 3, 3), "float32")
SIZE, REPLICATE = (96, 96), {"borderType": cv2.BORDER_REPLICATE}
TORCH_FILTERS = torch.from_numpy(FILTERS).permute(0, 3, 1, 2)


class Changing(NamedTuple):
    """`draw(rng)` gives the arguments of a call."""

    title: str
    draw: Callable[[np.random.Generator], Sequence[Any]]
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    tolerance: float = 0


def crop(rng: np.random.Generator, image: np.ndarray = FRAME) -> tuple[np.ndarray]:
    top, left, height, width = rng.integers((0, 0, 80, 80), (400, 900, 220, 220)).tolist()
    return (image[top : top + height, left : left + width],)


def two_crops(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    (first,) = crop(rng)
    return first, FRAME[: first.shape[0], : first.shape[1]]


def rows(rng: np.random.Generator) -> tuple[np.ndarray]:
    return (REALS[: 96 * rng.integers(20, 1000)].reshape(-1, 96),)


def picture(rng: np.random.Generator) -> tuple[np.ndarray]:
    height, width = rng.integers(16, 80, 2).tolist()
    return (REALS[: height * width * 3].reshape(1, height, width, 3),)


def number(low: float, high: float) -> Callable[[np.random.Generator], tuple[float]]:
    return lambda rng: (rng.uniform(low, high),)


def matrix(rng: np.random.Generator) -> tuple[np.ndarray]:
    return (np.array([[1.3, 0.2, 200], [-0.2, 1.3, 300]]) + rng.uniform(0, 0.1, (2, 3)),)


def as_torch(function: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[np.ndarray], torch.Tensor]:
    """For a function of NCHW images."""
    return lambda x: function(torch.from_numpy(x).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


CASES = [
    Changing("resize a crop", crop, lambda x: acl.resize(x, SIZE), lambda x: cv2.resize(x, SIZE), 1),
    Changing(
        "preprocess a crop",
        crop,
        lambda x: acl.preprocess(x, SIZE, mean=0, std=1, layout="NCHW"),
        lambda x: cv2.dnn.blobFromImage(x, 1 / 255, SIZE),
        0.01,
    ),
    Changing(
        "gray of a crop",
        crop,
        lambda x: acl.convert_color(x, "rgb", "gray"),
        lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY),
        1,
    ),
    Changing(
        "Gaussian 5 of a crop",
        crop,
        lambda x: acl.gaussian_blur(x, 5),
        lambda x: cv2.GaussianBlur(x, (5, 5), 0, **REPLICATE),
        1,
    ),
    Changing("dilate a crop", crop, lambda x: acl.dilate(x, 3), lambda x: cv2.dilate(x, None)),
    Changing("absdiff of two crops", two_crops, acl.absdiff, cv2.absdiff),
    Changing(
        "pad a crop",
        crop,
        lambda x: acl.pad(x, ((4, 4), (4, 4), (0, 0))),
        lambda x: cv2.copyMakeBorder(x, 4, 4, 4, 4, cv2.BORDER_CONSTANT),
    ),
    Changing(
        "warp by a matrix",
        matrix,
        lambda m: acl.warp_affine(FRAME, m, SIZE),
        lambda m: cv2.warpAffine(FRAME, m, SIZE, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP),
        4,
    ),
    Changing(
        "Gaussian 7 of a sigma",
        number(1, 2),
        lambda sigma: acl.gaussian_blur(PATCH, 7, sigma=sigma),
        lambda sigma: cv2.GaussianBlur(PATCH, (7, 7), sigma, **REPLICATE),
        1,
    ),
    Changing("uint8 by a gain", number(0.5, 2), lambda k: acl.multiply(PLANE, k), lambda k: cv2.multiply(PLANE, k), 1),
    Changing(
        "threshold at a level",
        number(50, 200),
        lambda level: acl.threshold(PLANE, level),
        lambda level: cv2.threshold(PLANE, level, 255, cv2.THRESH_BINARY)[1],
    ),
    Changing("float32 by a factor", number(1, 2), lambda k: acl.multiply(ROW, k), lambda k: ROW * k),
    Changing(
        "quantize by a scale",
        number(0.02, 0.04),
        lambda scale: acl.quantize(ROW, acl.QuantizationInfo(scale), "int8"),
        lambda scale: np.clip(np.rint(ROW / np.float32(scale)), -128, 127).astype("int8"),
    ),
    Changing("softmax of rows", rows, acl.softmax, lambda x: torch.from_numpy(x).softmax(-1), 1e-5),
    Changing("sum of rows", rows, lambda x: acl.reduce(x, "sum", 1), lambda x: x.sum(1), 1e-4),
    Changing("transpose rows", rows, lambda x: acl.permute(x, (1, 0)), cv2.transpose),
    Changing("matmul of rows", rows, lambda x: acl.matmul(x, WEIGHTS), lambda x: x @ WEIGHTS, 1e-4),
    Changing(
        "max pooling of a picture",
        picture,
        lambda x: acl.max_pool2d(x, 2),
        as_torch(lambda x: torch.max_pool2d(x, 2)),
    ),
    Changing(
        "convolve a picture",
        picture,
        lambda x: acl.conv2d(x, FILTERS, padding=1),
        as_torch(lambda x: torch.conv2d(x, TORCH_FILTERS, padding=1)),
        1e-4,
    ),
]


def seconds_per_call(call: Callable[..., Any], batch: Sequence[Sequence[Any]]) -> float:
    start = time.perf_counter()
    for arguments in batch:
        call(*arguments)
    return (time.perf_counter() - start) / len(batch)


def measure(case: Changing) -> dict[str, Any]:
    """Each round has calls of its own. The first ones, which acl plans and traces in Python, are reported apart."""
    rng = np.random.default_rng(0)
    first = [case.draw(rng) for _ in range(CALLS)]
    warm_up = seconds_per_call(case.ours, first)
    require_close(case.ours(*first[-1]), case.peer(*first[-1]), case.tolerance)
    rounds = []
    for _ in range(ROUNDS):
        batch = [case.draw(rng) for _ in range(CALLS)]
        # A call enters the cache when it comes again, so only its third time is a plain repeat.
        rounds.append([seconds_per_call(call, batch) for call in (case.peer, case.ours, case.ours, case.ours)])
    peer, new, _, repeated = np.min(rounds, 0)
    extra = new - repeated
    figures = {"seconds": new, "ratio": peer / new, "extra": extra, "warm_up": (warm_up - new) * CALLS}
    return {"title": case.title, "group": "changing", **figures}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.changing", description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases with this in their title")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    options = parser.parse_args()
    threadpoolctl.threadpool_limits(options.threads)
    for set_threads in (acl.set_num_threads, torch.set_num_threads, cv2.setNumThreads):
        set_threads(options.threads)

    measured = []
    for case in CASES:
        if options.only in case.title:
            measured.append(row := measure(case))
            times = f"{row['seconds'] * 1e6:7.1f} us  x{row['ratio']:<5.2f} extra {row['extra'] * 1e6:5.1f} us"
            print(f"{case.title:<28}{times}  first calls {row['warm_up'] * 1e3:5.1f} ms", flush=True)
    if not measured:
        parser.error("no case matches")
    print(f"geometric mean x{statistics.geometric_mean(row['ratio'] for row in measured):.2f}")
    if options.json:
        options.json.write_text(json.dumps(measured, indent=1))


if __name__ == "__main__":
    main()
