"""Pooling and unpooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from acl.core.quantization import QuantizationInfo
from acl.core.types import DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.pooling import MaxUnpooling, Pooling, Pooling3dLayerInfo, PoolingLayerInfo, PoolingType
from acl.operators.sliding import PaddingLike

__all__ = [
    "MaxUnpoolingLayer",
    "Pooling3dLayer",
    "Pooling3dLayerInfo",
    "PoolingLayer",
    "PoolingLayerInfo",
    "PoolingType",
    "avg_pool2d",
    "avg_pool3d",
    "global_avg_pool2d",
    "global_l2_pool2d",
    "global_max_pool2d",
    "l2_pool2d",
    "l2_pool3d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool2d",
]

Sides = int | Sequence[int]


class PoolingLayer(Function):
    """Max, average or L2 pooling of a batch, an image or a plane, as `max_pool2d` and its kin compute it."""

    _operator = Pooling

    def configure(self, x: TensorLike, out: TensorLike, info: PoolingLayerInfo, indices: TensorLike = None) -> None:
        """`out`'s quantization is the result's. Max pooling also fills `indices`, if given."""
        outputs = (out,) if indices is None else (out, indices)
        self._bind((x,), outputs, info=info, return_indices=indices is not None, quantization=FROM_OUTPUT)


class Pooling3dLayer(PoolingLayer):
    """`PoolingLayer` for volumes, configured with a `Pooling3dLayerInfo`."""


class MaxUnpoolingLayer(Function):
    """The inverse of max pooling with indices, as `max_unpool2d` computes it."""

    _operator = MaxUnpooling

    def configure(self, x: TensorLike, indices: TensorLike, out: TensorLike, info: PoolingLayerInfo) -> None:
        """`info` is the pooling's. `out`'s shape, if it has one, is the result's."""
        self._bind((x, indices), (out,), info=info, shape=FROM_OUTPUT)


class _PoolingCall(Protocol):
    def __call__(
        self,
        x: TensorLike,
        size: Sides,
        stride: Sides | None = None,
        padding: PaddingLike = 0,
        *,
        dilation: Sides = 1,
        ceil_mode: bool = False,
        exclude_padding: bool = False,
        layout: DataLayout | str = "NHWC",
        return_indices: bool = False,
        quantization: QuantizationInfo | None = None,
        out: TensorLike = None,
    ) -> Result: ...


def _named(function: Any, name: str, doc: str) -> Any:
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def _pooling_call(name: str, kind: PoolingType, info: type[PoolingLayerInfo], doc: str) -> _PoolingCall:
    def pool(
        x: TensorLike,
        size: Sides,
        stride: Sides | None = None,
        padding: PaddingLike = 0,
        *,
        dilation: Sides = 1,
        ceil_mode: bool = False,
        exclude_padding: bool = False,
        layout: DataLayout | str = "NHWC",
        return_indices: bool = False,
        quantization: QuantizationInfo | None = None,
        out: TensorLike = None,
    ) -> Result:
        return call(
            name, Pooling, (x,), out, info=info, type=kind, size=size, stride=stride, padding=padding,
            dilation=dilation, ceil_mode=ceil_mode, exclude_padding=exclude_padding, layout=layout,
            return_indices=return_indices, quantization=quantization,
        )  # fmt: skip

    return _named(pool, name, doc)


def _global_call(name: str, kind: PoolingType, doc: str) -> Callable[..., Result]:
    def pool(
        x: TensorLike,
        *,
        layout: DataLayout | str = "NHWC",
        quantization: QuantizationInfo | None = None,
        out: TensorLike = None,
    ) -> Result:
        return call(
            name, Pooling, (x,), out, info=PoolingLayerInfo, type=kind, layout=layout, quantization=quantization
        )

    return _named(pool, name, doc)


max_pool2d = _pooling_call(
    "max_pool2d",
    PoolingType.MAX,
    PoolingLayerInfo,
    """The largest real element of each window; NaN propagates. The window's options are `PoolingLayerInfo`'s.

    `return_indices` gives `(values, indices)`: int64, `row * width + column` of the first maximum or the first NaN.
    """,
)
avg_pool2d = _pooling_call(
    "avg_pool2d",
    PoolingType.AVG,
    PoolingLayerInfo,
    """The mean of each window, in which counted padding is real zero. The window's options are `PoolingLayerInfo`'s.

    Integer means are exact, with ties away from zero; requantized ones are within 0.6 of a code.
    """,
)
l2_pool2d = _pooling_call(
    "l2_pool2d", PoolingType.L2, PoolingLayerInfo, "The root mean square of each window, with `avg_pool2d`'s divisor."
)
max_pool3d = _pooling_call("max_pool3d", PoolingType.MAX, Pooling3dLayerInfo, "`max_pool2d` for volumes.")
avg_pool3d = _pooling_call("avg_pool3d", PoolingType.AVG, Pooling3dLayerInfo, "`avg_pool2d` for volumes.")
l2_pool3d = _pooling_call("l2_pool3d", PoolingType.L2, Pooling3dLayerInfo, "`l2_pool2d` for volumes.")
global_max_pool2d = _global_call(
    "global_max_pool2d", PoolingType.MAX, "Each plane's largest element, as a 1 by 1 plane."
)
global_avg_pool2d = _global_call("global_avg_pool2d", PoolingType.AVG, "Each plane's mean, as a 1 by 1 plane.")
global_l2_pool2d = _global_call("global_l2_pool2d", PoolingType.L2, "Each plane's root mean square, as a 1 by 1 plane.")


def max_unpool2d(
    x: TensorLike,
    indices: TensorLike,
    size: Sides,
    stride: Sides | None = None,
    padding: PaddingLike = 0,
    *,
    output_size: Sides | None = None,
    layout: DataLayout | str = "NHWC",
    out: TensorLike = None,
) -> Result:
    """Planes of real zeros with each value of `x` at its index.

    `output_size` defaults to the least that pools to `x`.
    """
    return call(
        "max_unpool2d", MaxUnpooling, (x, indices), out, info=PoolingLayerInfo, type="max", size=size, stride=stride,
        padding=padding, layout=layout, output_size=output_size,
    )  # fmt: skip
