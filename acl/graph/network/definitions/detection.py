"""What detectors add to the usual layers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from acl._kernels.scheduler.values import empty
from acl.core.errors import Error
from acl.core.tensor import Shape, TensorInfo
from acl.graph.ir import primitives
from acl.graph.ir.symbols import FLOAT32, Symbol
from acl.graph.network.definitions.registry import define
from acl.runtime.binding import Binder
from acl.runtime.kernels import Program


def _plan_suppression(boxes: Shape, scores: Shape, options: dict[str, Any]) -> tuple[Program, list[Any]]:
    """The program for dense operands, and the shape and type of its rows and of their count."""
    from acl.operators.detection import NonMaxSuppression  # Other models' cold starts shouldn't pay for it.

    operator = NonMaxSuppression(TensorInfo(boxes, FLOAT32), TensorInfo(scores, FLOAT32), **options)
    program = operator.program(tuple(info.strides for info in (*operator.inputs, *operator.outputs)))
    return program, [(info.shape, info.dtype) for info in operator.outputs]


def _suppress(
    binder: Binder,
    is_centred: bool,
    boxes: np.ndarray,
    scores: np.ndarray,
    most: np.ndarray | None = None,
    overlap: np.ndarray | None = None,
    least: np.ndarray | None = None,
) -> np.ndarray:
    options = {
        "iou_threshold": 0.0 if overlap is None else overlap.item(),
        "score_threshold": None if least is None else least.item(),
        "max_count": 0 if most is None else min(max(most.item(), 0), scores.shape[-1]),
        "centred": is_centred,
    }
    program, forms = binder.bind(boxes.shape, scores.shape, options)
    rows, count = empty(*forms[0]), empty(*forms[1])
    if not rows.size:
        return rows
    program.run([_dense_floats(boxes), _dense_floats(scores), rows, count])
    return rows[: count.item()].copy()


def _dense_floats(x: np.ndarray) -> np.ndarray:
    return x if x.dtype == FLOAT32 and x.flags.c_contiguous and x.flags.aligned else x.astype(FLOAT32, order="C")


def _suppression(*, center_point_box: int = 0) -> Callable[..., np.ndarray]:
    return partial(_suppress, Binder(_plan_suppression), bool(center_point_box))


@define("NonMaxSuppression", eager=True, prepare=_suppression, kernel="suppress", refused_inputs=range(5, 2**31))
def non_max_suppression(*inputs: np.ndarray | None, center_point_box: int = 0) -> np.ndarray:
    return _suppression(center_point_box=center_point_box)(*inputs)


@define("RoiAlign", mode=("avg", "max"), coordinate_transformation_mode=("half_pixel", "output_half_pixel"))
def roi_align(
    x: Symbol,
    rois: Symbol,
    batch_indices: Symbol,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Symbol:
    """The kernel is fastest with the channels last, which is how images lie in a model. It has no float64."""
    if min(output_height, output_width) < 1:
        raise Error(f"the output's sizes must be positive, got {output_height} and {output_width}")
    (y,) = primitives.call(
        "pooling.regions.RoiAlign",
        [x.astype(FLOAT32).transpose((0, 2, 3, 1)), rois.astype(FLOAT32), batch_indices],
        [((rois.shape[0], output_height, output_width, x.shape[1]), FLOAT32)],
        size=(output_height, output_width),
        scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        aligned=opset >= 16 and coordinate_transformation_mode == "half_pixel",
        mode=mode,
    )
    return y.transpose((0, 3, 1, 2)).astype(x.dtype)
