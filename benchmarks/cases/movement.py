from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

import acl
from benchmarks.peers import ort_op
from benchmarks.race import Case, Runs
from benchmarks.tensor_calls import Ours, Shape, tensor_case

FEATURES, RGB, SQUARE = (1, 128, 128, 64), (720, 1280, 3), (1024, 1024)
RIM = ((2, 2), (2, 2), (0, 0))


def permute(shape: Shape, axes: Shape, dtype: str = "float32", headline: str = "") -> Case:
    def peers(x: Any, t: Any, threads: int) -> Runs:
        return {
            "numpy": lambda: x.transpose(axes).copy(),
            "torch": lambda: t.permute(axes).contiguous(),
            "ort": ort_op("Transpose", [x], threads, perm=axes),
        }

    return tensor_case(
        f"permute {axes}", shape, dtype, lambda x, out: acl.permute(x, axes, out=out), peers, headline=headline
    )


def case(title: str, shape: Shape, ours: Ours, written: float = 1, **theirs: Callable[[Any], Any]) -> Case:
    """Images are uint8, and the others float32."""
    return tensor_case(
        title,
        shape,
        "uint8" if shape[-2:] == RGB[1:] else "float32",
        ours,
        lambda x, t, threads: {name: lambda peer=peer: peer(x) for name, peer in theirs.items()},  # type: ignore[misc]
        written=written,
    )


def plain(name: str, shape: Shape, *arguments: Any, written: float = 1, **theirs: Callable[[Any], Any]) -> Case:
    call, shown = getattr(acl, name), [str(each) for each in arguments if not isinstance(each, np.ndarray)]
    return case(" ".join([name, *shown]), shape, lambda x, out: call(x, *arguments, out=out), written, **theirs)


def joined(name: str, shape: Shape, axis: int) -> Case:
    ours, numpy = getattr(acl, name), getattr(np, name)
    return case(
        f"{name} two along {axis}",
        shape,
        lambda x, out: ours([x, x], axis, out=out),
        2,
        numpy=lambda x: numpy([x, x], axis),
    )


def many(name: str, count: int) -> Case:
    """Rows of 16 numbers, joined or parted."""
    rows = list(np.ones((count, 16), "float32").cumsum(0))
    if name == "unstack":
        return case("unstack rows", (count, 16), lambda x, _: acl.unstack(x), numpy=tuple)
    return case("concatenate rows", (count, 16), lambda *_: acl.concatenate(rows), numpy=lambda _: np.concatenate(rows))


def regrouped(split: Shape, axes: Shape, shape: Shape) -> Callable[[Any], Any]:
    return lambda x: x.reshape(split).transpose(axes).reshape(shape)


def gather(shape: Shape, axis: int, count: int) -> Case:
    indices = np.random.default_rng(0).integers(0, shape[axis], count)
    return case(
        f"gather {count} along {axis}",
        shape,
        lambda x, out: acl.gather(x, indices, axis, out=out),
        2 * count / shape[axis] - 1,
        numpy=lambda x: x.take(indices, axis),
    )


def scattered(x: Any) -> Any:
    result = x.copy()
    result[ORDER] = x
    return result


def with_rim_filled(x: Any) -> Any:
    result = x.copy()
    result[:2] = result[-2:] = result[:, :2] = result[:, -2:] = 0
    return result


ORDER = np.random.default_rng(0).permutation(16384)
ANYWHERE = np.random.default_rng(0).integers(0, 2**20, 2**20)
PLANES = list(np.random.default_rng(0).integers(0, 256, (3, *RGB[:2]), "uint8"))
TO_DEPTH = regrouped((64, 2, 64, 2, 64), (0, 2, 1, 3, 4), (1, 64, 64, 256))
CASES = [
    permute((1, 56, 56, 64), (0, 3, 1, 2), headline="functions"),
    permute((1, 64, 56, 56), (0, 2, 3, 1)),
    *(permute((128, 12, 64), axes) for axes in ((1, 0, 2), (1, 2, 0))),
    *(permute(RGB, axes, "uint8") for axes in ((2, 0, 1), (1, 0, 2))),
    plain("transpose", SQUARE, numpy=lambda x: x.T.copy(), opencv=cv2.transpose),
    plain("copy", SQUARE, numpy=np.copy),
    plain("reshape", SQUARE, (-1, 64), numpy=lambda x: x.reshape(-1, 64).copy()),
    plain("flatten", SQUARE, numpy=lambda x: x.flatten()),
    plain("flip", RGB, 1, numpy=lambda x: x[:, ::-1].copy(), opencv=lambda x: cv2.flip(x, 1)),
    plain("flip", RGB, 2, numpy=lambda x: x[..., ::-1].copy(), opencv=lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2BGR)),
    plain("tile", (256, 1024), (2, 2), written=4, numpy=lambda x: np.tile(x, (2, 2))),
    plain("slice", SQUARE, (9, 9), (-9, -9), numpy=lambda x: x[9:-9, 9:-9].copy()),
    plain("strided_slice", RGB, 0, None, (1, 2), written=0.5, numpy=lambda x: x[:, ::2].copy()),
    plain(
        "pad",
        RGB,
        RIM,
        "reflect",
        numpy=lambda x: np.pad(x, RIM, "reflect"),
        opencv=lambda x: cv2.copyMakeBorder(x, 2, 2, 2, 2, cv2.BORDER_REFLECT_101),
    ),
    plain("fill_border", RGB, 2, numpy=with_rim_filled),
    joined("concatenate", (1, 56, 56, 64), -1),
    joined("concatenate", SQUARE, 0),
    joined("stack", SQUARE, -1),
    *(many("concatenate", count) for count in (100, 1000)),
    many("unstack", 1000),
    plain("split", FEATURES, 2, -1, numpy=lambda x: [part.copy() for part in np.split(x, 2, -1)]),
    plain("unstack", RGB, -1, opencv=cv2.split, numpy=lambda x: x.transpose(2, 0, 1).copy()),
    plain("channel_extract", RGB, 1, written=1 / 3, opencv=lambda x: cv2.extractChannel(x, 1)),
    case(
        "channel_combine", RGB, lambda _, out: acl.channel_combine(PLANES, out=out), opencv=lambda _: cv2.merge(PLANES)
    ),
    plain("channel_shuffle", FEATURES, 2, numpy=regrouped((-1, 2, 32), (0, 2, 1), FEATURES)),
    *(plain(name, FEATURES, 2, numpy=TO_DEPTH) for name in ("space_to_depth", "reorg")),
    plain("depth_to_space", FEATURES, 2, numpy=regrouped((128, 128, 2, 2, 16), (0, 2, 1, 3, 4), (1, 256, 256, 16))),
    plain("space_to_batch", FEATURES, 2, numpy=regrouped((64, 2, 64, 2, 64), (1, 3, 0, 2, 4), (4, 64, 64, 64))),
    plain("batch_to_space", (4, 64, 64, 64), 2, numpy=regrouped((2, 2, 64, 64, 64), (2, 0, 3, 1, 4), FEATURES)),
    gather((4096, 384), 0, 2048),
    gather((16384, 64), 1, 48),
    plain("take", SQUARE, ANYWHERE, written=3, numpy=lambda x: x.take(ANYWHERE)),
    case("scatter rows", (16384, 64), lambda x, out: acl.scatter(x, ORDER[:, None], x, out=out), 3, numpy=scattered),
    case(
        "full", SQUARE, lambda _, out: acl.full(SQUARE, 3, "f4", out=out), 0, numpy=lambda _: np.full(SQUARE, 3, "f4")
    ),
    case(
        "arange",
        (2**20,),
        lambda _, out: acl.arange(2**20, dtype="f4", out=out),
        0,
        numpy=lambda _: np.arange(2**20, dtype="f4"),
    ),
]
