"""Pooling's table of methods."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core.tensor import Strides
from acl.core.types import DataLayout
from acl.operators.pooling import bands, planes
from acl.operators.pooling.base import PoolingBase
from acl.operators.pooling.info import PoolingType
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot

_SMALL_PLANE = 128 * 128

_INDICES = MicroKernel("max_pool_indices", lambda _: True, "pooling_indices.indices")
_WIDE_INDICES = MicroKernel("wide_max_pool_indices", lambda _: True, "pooling_indices.wide_indices")


def _needs_wide_integers(pooling: PoolingBase) -> bool:
    """Only the separable method requantizes maxima in vectors."""
    requantizes_maxima = pooling.requantizes and pooling.info.type is PoolingType.MAX
    return pooling.sum_type is None or (requantizes_maxima and bands.is_too_wide_to_separate(pooling))


def _plan_wide(pooling: PoolingBase, strides: Sequence[Strides]) -> Plan:
    parameters = {"geometry": pooling.geometry(*strides[:2]), **pooling.arithmetic()}
    return pooling.kernel.plan(parameters, window=pooling.window, nanoseconds=5 * pooling.loads)


def _reduces_small_planes(pooling: PoolingBase) -> bool:
    """Such planes are short rows of memory, which the reduction kernel takes several at a time."""
    is_plain = pooling.info.type is not PoolingType.L2 and not pooling.requantizes and len(pooling.outputs) == 1
    if pooling.info.layout is not DataLayout.NCHW or not is_plain:
        return False
    is_whole = all((s.dilation, s.before, s.after, s.size) == (1, 0, 0, s.extent) for s in pooling.slides)
    return is_whole and math.prod(slide.extent for slide in pooling.slides) <= _SMALL_PLANE


def _plan_reduction(pooling: PoolingBase, strides: Sequence[Strides]) -> Plan | Program:
    from acl.operators.reduction import Reduction  # No other method needs that family.

    op, axes = "max" if pooling.info.type is PoolingType.MAX else "mean", range(-len(pooling.slides), 0)
    reduction = Reduction(pooling.inputs[0], op=op, axis=axes, keepdims=True, ties_to_even=pooling.ties_to_even)
    return reduction.plan(strides)


class Pooling(PoolingBase):
    """The method is chosen without the strides, since it fixes the order of float sums."""

    kernels = (
        MicroKernel("wide_integer_pool", _needs_wide_integers, "pooling_indices.wide_values", _plan_wide),
        MicroKernel("whole_plane_pool", _reduces_small_planes, "reduction.plan", _plan_reduction),
        MicroKernel("planar_pool", planes.applies, "pooling_planes.plan", planes.plan),
        MicroKernel("direct_pool", bands.is_direct, "pooling.plan", bands.plan_direct),
        MicroKernel("separable_pool", lambda _: True, "pooling.plan", bands.plan_separable),
    )

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        values = super().plan(strides)
        if len(self.outputs) == 1:
            return values
        dtype, pixels = self.inputs[0].dtype, math.prod(slide.extent for slide in self.slides)
        fits_int32 = dtype.itemsize <= 4 and dtype != np.uint32 and pixels < 2**31
        parameters = {"geometry": self.geometry(strides[0], strides[2]), **self.arithmetic()}
        kernel = _INDICES if fits_int32 else _WIDE_INDICES
        indices = kernel.plan(parameters, window=self.window, nanoseconds=self.loads / 4)
        return Program([(values, [Slot(0), Slot(1)]), (indices, [Slot(0), Slot(2)])])
