"""Resize: on the image kernel, two axes at a time, or for the types that it lacks as weighted gathers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.core.sizes import Real, hint, late, maximum, minimum, settle
from acl.graph.ir import primitives
from acl.graph.ir.formulas import along
from acl.graph.ir.shapes import agree, replace
from acl.graph.ir.symbols import FLOAT32, INT64, Symbol, constant, unary, where
from acl.graph.network.definitions.registry import define, integers
from acl.graph.network.definitions.windows import as_stack, from_stack

_MODES = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
_ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
_COORDINATES = (
    *("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"),
    *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
)


class _Target(NamedTuple):
    """What becomes of an axis. Its `scale` is None if that is the ratio of the sizes."""

    size: int
    scale: float | None = None
    roi: tuple[float, float] = (0, 1)


def _scaled_size(size: int, scale: float) -> int:
    return int(np.float32(scale * size))


def _rounded_size(size: int, scale: float) -> int:
    return int(scale * size + 0.5)


def _by_scale(size: int, scale: float) -> _Target:
    if not 0 < scale < 2**31:
        raise Error(f"scales must be positive, got {hint(scale)}")
    if type(scale) is not Real and float(scale).is_integer():
        return _Target(size * int(scale))
    return _Target(late(_scaled_size, size, scale), scale)


def _by_sizes(old: list[int], new: list[int], policy: str) -> list[_Target]:
    if len(old) != len(new) or any(size < 0 or (size and not before) for before, size in zip(old, new, strict=True)):
        raise Error(f"can't resize axes of {hint(old)} to {hint(new)}")
    if policy == "stretch":
        return list(map(_Target, new))
    scale = (minimum if policy == "not_larger" else maximum)(*(b / a for a, b in zip(old, new, strict=True)))
    return [_Target(late(_rounded_size, size, scale), scale) for size in old]


def _on_kernel(planes: Symbol, rows: _Target, columns: _Target, mode: str, sampling: dict[str, Any]) -> Symbol:
    sampling = sampling | {"scales": (rows.scale, columns.scale), "roi": (rows.roi, columns.roi)}
    return primitives.Resize((*planes.shape[:2], rows.size, columns.size), planes.dtype, planes, mode, sampling)


def _by_gathers(x: Symbol, axis: int, target: _Target, mode: str, sampling: dict[str, Any]) -> Symbol:
    from acl.operators.images.sampling import InterpolationPolicy, SampledAxis, Sampling

    how = Sampling(InterpolationPolicy[mode.upper()], **sampling)
    indices, weights = SampledAxis(how, settle(x.shape[axis]), *settle(target)).taps()
    terms = [primitives.gather(x, constant(at, INT64), axis) for at in indices.T]
    if mode != "nearest":
        terms = [
            term * constant(along(share, axis, x.ndim), x.dtype) for term, share in zip(terms, weights.T, strict=True)
        ]
    is_inside = constant(along(weights.any(1), axis, x.ndim))
    return where(is_inside, sum(terms[1:], terms[0]), constant(sampling["border_value"]).astype(x.dtype))


def _along_axis(x: Symbol, axis: int, target: _Target, mode: str, sampling: dict[str, Any]) -> Symbol:
    if not primitives.has_kernels(x):
        return _by_gathers(x, axis, target, mode, sampling)
    planes = x.reshape((math.prod(x.shape[:axis]), x.shape[axis], 1, math.prod(x.shape[axis + 1 :])))
    y = _on_kernel(planes.transpose((0, 3, 1, 2)), target, _Target(1), mode, sampling)
    return y.transpose((0, 2, 3, 1)).reshape(replace(x.shape, axis, target.size))


def _resample(x: Symbol, targets: dict[int, _Target], mode: str, sampling: dict[str, Any]) -> Symbol:
    every = [targets.get(axis, _Target(size)) for axis, size in enumerate(x.shape)]
    if x.ndim == 4 and primitives.has_kernels(x):
        if targets.keys() <= {2, 3}:
            return _on_kernel(x, every[2], every[3], mode, sampling)
        if targets.keys() <= {1, 2}:
            return _on_kernel(x.transpose((0, 3, 1, 2)), every[1], every[2], mode, sampling).transpose((0, 2, 3, 1))
    if x.ndim == 5 and min(targets) >= 2 and max(targets) > 2 and primitives.has_kernels(x):
        if 2 in targets:
            x = _along_axis(x.transpose((0, 2, 3, 4, 1)), 1, every[2], mode, sampling).transpose((0, 4, 1, 2, 3))
        return from_stack(_on_kernel(as_stack(x), every[3], every[4], mode, sampling), x.shape[0], x.shape[2])
    if x.ndim == 3 and targets.keys() == {2}:
        return _resample(x.reshape((*x.shape, 1)), targets, mode, sampling).reshape(target.size for target in every)
    for axis, target in targets.items():
        x = _along_axis(x, axis, target, mode, sampling)
    return x


@define(
    "Resize",
    mode=_MODES,
    coordinate_transformation_mode=_COORDINATES,
    nearest_mode=_ROUNDINGS,
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def resize(
    x: Symbol,
    roi: Any = None,
    scales: Any = None,
    sizes: Symbol | None = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    opset: int,
) -> Symbol:
    if opset < 11:  # The second input was the scales.
        scales, coordinate_transformation_mode = roi, "asymmetric"
    chosen = [x.axis(axis) for axis in axes or range(x.ndim)]
    old = [x.shape[axis] for axis in chosen]
    if new := integers(sizes):
        wanted = _by_sizes(old, new, keep_aspect_ratio_policy)
    else:
        factors = scales.items() if isinstance(scales, Symbol) else scales
        wanted = [_by_scale(size, factor) for size, factor in zip(old, factors, strict=True)]
    if coordinate_transformation_mode == "tf_crop_and_resize":
        ends = roi.value().ravel().tolist()
        spans = zip(ends[: len(chosen)], ends[len(chosen) :], strict=True)
        wanted = [target._replace(roi=span) for target, span in zip(wanted, spans, strict=True)]
    targets = {
        axis: target
        for axis, size, target in zip(chosen, old, wanted, strict=True)
        if not agree(size, target.size) or target.scale is not None or target.roi != (0, 1)
    }
    shape = [targets[axis].size if axis in targets else size for axis, size in enumerate(x.shape)]
    if not targets or not all(shape):
        return constant(0, x.dtype).broadcast_to(shape) if targets else x
    sampling = {
        "coordinates": coordinate_transformation_mode,
        "rounding": nearest_mode,
        "cubic_coefficient": cubic_coeff_a,
        "antialias": bool(antialias) and mode != "nearest",
        "exclude_outside": bool(exclude_outside) and mode != "nearest",
        "border_value": extrapolation_value,
    }
    y = x if mode == "nearest" and x.dtype.itemsize > 2 else x.astype(np.promote_types(x.dtype, FLOAT32))
    if opset < 11 and mode == "nearest":  # It rounded down where it enlarged, and up where it shrank.
        shrunk = {axis: targets.pop(axis) for axis in list(targets) if targets[axis].size < x.shape[axis]}
        y = _resample(y, shrunk, "nearest", sampling | {"rounding": "ceil"}) if shrunk else y
        sampling["rounding"] = "floor"
    y = _resample(y, targets, _MODES[mode], sampling) if targets else y
    if x.dtype.kind in "iu" and y.dtype.kind == "f":
        y = unary("clamp", unary("round", y), a=np.iinfo(x.dtype).min, b=np.iinfo(x.dtype).max)
    return y.astype(x.dtype)


@define("Upsample", since=7, mode=("nearest", "linear"))
def upsample(x: Symbol, scales: Any, *, mode: str = "nearest") -> Symbol:
    return resize(x, scales, mode=mode, opset=10)
