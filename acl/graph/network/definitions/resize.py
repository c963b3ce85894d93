"""Resize: on the image kernel where that samples the same points, otherwise as weighted gathers, an axis at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph import primitives
from acl.graph.formulas import along
from acl.graph.network.definitions.registry import define, integers
from acl.graph.symbols import FLOAT32, INT64, Symbol, constant, unary
from acl.operators.images.sampling import InterpolationPolicy, SampledAxis, Sampling

# The source position of each output index i, for an axis of n elements that is scaled by s to m.
_POSITIONS: dict[str, Callable[[np.ndarray, int, int, float], np.ndarray]] = {
    "half_pixel": lambda i, n, m, s: (i + 0.5) / s - 0.5,
    "half_pixel_symmetric": lambda i, n, m, s: n / 2 * (1 - m / (s * n)) + (i + 0.5) / s - 0.5,
    "pytorch_half_pixel": lambda i, n, m, s: (i + 0.5) / s - 0.5 if m > 1 else 0.0 * i,
    "align_corners": lambda i, n, m, s: i * (n - 1) / (m - 1) if m > 1 else 0.0 * i,
    "asymmetric": lambda i, n, m, s: i / s,
    "tf_half_pixel_for_nn": lambda i, n, m, s: (i + 0.5) / s,
}
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda positions: np.ceil(positions - 0.5),
    "round_prefer_ceil": lambda positions: np.floor(positions + 0.5),
}
_MODES = ("nearest", "linear", "cubic")
_USUAL_COORDINATES = ("half_pixel", "align_corners", "asymmetric")
_KERNEL_SAMPLINGS = {
    "nearest": [Sampling(InterpolationPolicy.NEAREST), Sampling(InterpolationPolicy.NEAREST, "asymmetric", "floor")],
    "linear": [Sampling(InterpolationPolicy.BILINEAR, each) for each in _USUAL_COORDINATES],
    "cubic": [Sampling(InterpolationPolicy.BICUBIC, each) for each in _USUAL_COORDINATES],
}


def _targets(x: Symbol, axes: list[int], scales: Any, sizes: list[int], policy: str) -> list[tuple[int, float]]:
    """The output size and the scale of every axis."""
    targets = [(size, 1.0) for size in x.shape]
    if sizes:
        scales = [size / x.shape[axis] for axis, size in zip(axes, sizes, strict=True)]
        if policy != "stretch":
            scales = [(min if policy == "not_larger" else max)(scales)] * len(axes)
            sizes = [int(scales[0] * x.shape[axis] + 0.5) for axis in axes]
    else:
        scales = np.asarray(scales.value() if isinstance(scales, Symbol) else scales, np.float32).tolist()
        sizes = [int(np.float32(scale * x.shape[axis])) for axis, scale in zip(axes, scales, strict=True)]
    for axis, size, scale in zip(axes, sizes, scales, strict=True):
        if not (size >= 0 and scale > 0):
            raise Error(f"scales and sizes must be positive, got {scale} for axis {axis}")
        targets[axis] = (size, scale)
    return targets


def _filter_taps(
    positions: np.ndarray, size: int, squeeze: float, cubic: float | None, exclude_outside: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Indices and weights, (taps, outputs), of a triangle or cubic filter that is widened by 1 / `squeeze`."""
    reach = math.ceil((1 if cubic is None else 2) / squeeze)
    indices = np.floor(positions) + np.arange(1 - reach, reach + 1)[:, None]
    d = np.abs(indices - positions) * squeeze
    if cubic is None:
        weights = np.maximum(1 - d, 0)
    else:
        weights = np.where(d <= 1, ((cubic + 2) * d - cubic - 3) * d * d + 1, cubic * (d - 1) * (d - 2) ** 2 * (d < 2))
    if exclude_outside:
        weights *= (indices >= 0) & (indices < size)
    return indices.clip(0, size - 1).astype(INT64), weights / weights.sum(0)


def _blend(x: Symbol, axis: int, indices: np.ndarray, weights: np.ndarray) -> Symbol:
    first, *others = (
        primitives.gather(x, constant(at), axis) * constant(along(share, axis, x.ndim), x.dtype)
        for at, share in zip(indices, weights, strict=True)
    )
    return sum(others, first)


def _on_kernel(x: Symbol, positions: dict[int, np.ndarray], mode: str) -> Symbol | None:
    """Try the image kernel, which scales two neighbouring axes."""
    first = min(*positions, 2) if x.ndim == 4 else 2
    if x.ndim not in (3, 4) or first == 0 or not set(positions) <= {first, first + 1} or not primitives.has_kernels(x):
        return None
    shape = [len(positions[axis]) if axis in positions else size for axis, size in enumerate(x.shape)]
    for sampling in _KERNEL_SAMPLINGS[mode]:
        if all(_samples(wanted, x.shape[axis], sampling) for axis, wanted in positions.items()):
            planes = x.reshape((*x.shape, 1)[:4])
            planes = planes.transpose((0, 3, 1, 2)) if first == 1 else planes
            size = (*shape, 1)[first : first + 2]
            y = Symbol("resize", [planes], (*planes.shape[:2], *size), x.dtype, sampling=sampling)
            return (y.transpose((0, 2, 3, 1)) if first == 1 else y).reshape(shape)
    return None


def _samples(wanted: np.ndarray, size: int, sampling: Sampling) -> bool:
    start, step, divisor = SampledAxis(sampling, size, len(wanted)).fields[3:6]
    ours = (start + np.arange(len(wanted)) * step) / divisor
    if sampling.mode is InterpolationPolicy.NEAREST:
        ours = _ROUNDINGS[sampling.rounding](ours).clip(0, size - 1)
    return bool(np.abs(wanted - ours).max() <= min(1e-7 * size, 1e-3))


@define(
    "Resize",
    mode=_MODES,
    coordinate_transformation_mode=_POSITIONS,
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
    targets = _targets(x, chosen, scales, integers(sizes), keep_aspect_ratio_policy)
    positions = {}
    for axis, (count, scale) in enumerate(targets):
        if scale != 1:
            at = _POSITIONS[coordinate_transformation_mode](np.arange(count), x.shape[axis], count, scale)
            if mode == "nearest":
                rounding = nearest_mode if opset >= 11 else "floor" if scale > 1 else "ceil"
                # Exporters and other runtimes work in float32, where a near tie is a tie.
                at = _ROUNDINGS[rounding](at.astype(np.float32)).clip(0, x.shape[axis] - 1).astype(INT64)
            positions[axis] = at
    if not positions:
        return x
    squeezes = [min(scale, 1.0) if antialias else 1.0 for _, scale in targets]
    usual_filter = min(squeezes) == 1 and (mode != "cubic" or (cubic_coeff_a == -0.75 and not exclude_outside))
    if usual_filter and x.size and all(map(len, positions.values())) and (y := _on_kernel(x, positions, mode)):
        return y
    y = x if mode == "nearest" else x.astype(np.promote_types(x.dtype, FLOAT32))
    for axis, at in positions.items():
        if mode == "nearest":
            y = primitives.gather(y, constant(at), axis)
        else:
            cubic = cubic_coeff_a if mode == "cubic" else None
            y = _blend(y, axis, *_filter_taps(at, x.shape[axis], squeezes[axis], cubic, bool(exclude_outside)))
    if x.dtype.kind != y.dtype.kind:
        y = unary("clamp", unary("round", y), a=np.iinfo(x.dtype).min, b=np.iinfo(x.dtype).max)
    return y.astype(x.dtype)


@define("Upsample", since=7, mode=_MODES[:2])
def upsample(x: Symbol, scales: Any, *, mode: str = "nearest") -> Symbol:
    return resize(x, scales, mode=mode, opset=10)
