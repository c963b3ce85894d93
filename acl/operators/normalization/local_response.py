"""Local response normalisation."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.sizes import minimum
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout, Record
from acl.operators.normalization.normalizer import in_float32
from acl.operators.reduction.stream import Streamed, require_floats
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import MicroKernel, Plan

_TILE = 1040  # Elements. Not a power of two, which would put the kernel's tiles in the same sets of the cache.


class NormType(enum.Enum):
    """Where a local response normalisation's window lies: over channels, along a row, or over a square."""

    CROSS_MAP = enum.auto()
    IN_MAP_1D = enum.auto()
    IN_MAP_2D = enum.auto()


class NormalizationLayerInfo(Record):
    """The options of `NormalizationLayer`, as `normalization` describes them."""

    type: NormType
    size: int
    alpha: float
    beta: float
    kappa: float
    is_scaled: bool
    layout: DataLayout

    def __init__(
        self,
        type: NormType | str = NormType.CROSS_MAP,
        size: int = 5,
        alpha: float = 1e-4,
        beta: float = 0.5,
        kappa: float = 1.0,
        is_scaled: bool = True,
        *,
        layout: DataLayout | str = DataLayout.NHWC,
    ) -> None:
        self._set(
            type=arguments.member("type", type, NormType),
            size=arguments.integer("size", size, 1),
            alpha=arguments.real("alpha", alpha),
            beta=arguments.real("beta", beta),
            kappa=arguments.real("kappa", kappa),
            is_scaled=arguments.flag("is_scaled", is_scaled),
            layout=arguments.member("layout", layout, DataLayout),
        )


class LocalResponseNormalization(Streamed):
    """`x / (kappa + coefficient * sum of squares in the window) ** beta`. Takes the record, or else its keywords."""

    kernels = (MicroKernel("local_response", lambda op: True, "channel_norms.local_response"),)

    def __init__(self, x: TensorInfo, *, info: NormalizationLayerInfo | None = None, **options: Any) -> None:
        require_floats("x", x)
        self.info = info = NormalizationLayerInfo(**options) if info is None else info
        if not isinstance(info, NormalizationLayerInfo):
            raise arguments.refusal("info", info, "a NormalizationLayerInfo")
        batch, *plane, channels = ImageAxes.of("x", x, info.layout).positions
        if math.prod(x.shape if batch is None else x.shape[1:]) > arguments.LARGEST_OPTION:
            raise Error(f"each image of x must have fewer than 2**31 elements, got {x}")
        windows = {NormType.CROSS_MAP: [channels], NormType.IN_MAP_1D: plane[1:], NormType.IN_MAP_2D: plane}
        self._axes = windows[info.type]
        if info.type is not NormType.CROSS_MAP:
            before, after, is_square = info.size // 2, (info.size - 1) // 2, len(self._axes) == 2
            self.border_mode = BorderMode.CONSTANT
            self.border_size = BorderSize(before * is_square, after, after * is_square, before)
        self.inputs, self.outputs = (x,), (x,)

    def _reach(self, axis: int | None) -> dict[str, int]:
        shape, size = self.inputs[0].shape, self.info.size
        length, step = (1, 1) if axis is None else (shape[axis], math.prod(shape[axis + 1 :]))
        before, after = minimum(size // 2, length - 1), minimum((size - 1) // 2, length - 1)
        return {"step": step, "period": length * step, "before": before, "after": after}

    def plan(self, strides: Sequence[Strides]) -> Plan:
        (source, target), info, count = self.views(strides), self.info, self.outputs[0].size
        outer, inner = self._reach(self._axes[0] if len(self._axes) > 1 else None), self._reach(self._axes[-1])
        parameters = {
            "source": source.stream("f4"),
            "target": target.stream("f4"),
            "outer": outer,
            "inner": inner,
            "kappa": in_float32(info.kappa),
            "coefficient": in_float32(info.alpha / (info.size ** len(self._axes) if info.is_scaled else 1)),
            "beta": in_float32(info.beta),
            "count": count,
            "tile": _TILE,
        }
        taps = math.prod(each["before"] + each["after"] + 1 for each in (outer, inner))
        return self.kernel.plan(
            parameters, window=(count,), nanoseconds=count * (1 + taps / 8), scratch_bytes=7 * 8 * _TILE
        )
