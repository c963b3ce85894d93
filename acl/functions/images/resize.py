"""Resizing."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core import arguments
from acl.core.border import BorderMode
from acl.core.quantization import QuantizationInfo
from acl.core.types import DataLayout, Record
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.images.resize import Resize
from acl.operators.images.sampling import InterpolationPolicy, SamplingPolicy

__all__ = ["InterpolationPolicy", "SamplingPolicy", "Scale", "ScaleKernelInfo", "resize"]


class ScaleKernelInfo(Record):
    """The options of `Scale`, which mean what those of `resize` do.

    With `SamplingPolicy.TOP_LEFT`, output `i` lies at `i * in / out`, and nearest sampling rounds that down.
    """

    interpolation_policy: InterpolationPolicy | str
    border_mode: BorderMode | str
    constant_border_value: float
    sampling_policy: SamplingPolicy | str
    align_corners: bool
    antialias: bool
    layout: DataLayout | str

    def __init__(
        self,
        interpolation_policy: InterpolationPolicy | str = InterpolationPolicy.BILINEAR,
        border_mode: BorderMode | str = BorderMode.REPLICATE,
        constant_border_value: float = 0,
        sampling_policy: SamplingPolicy | str = SamplingPolicy.CENTER,
        *,
        align_corners: bool = False,
        antialias: bool = False,
        layout: DataLayout | str = DataLayout.NHWC,
    ) -> None:
        self._set(
            interpolation_policy=interpolation_policy,
            border_mode=border_mode,
            constant_border_value=constant_border_value,
            sampling_policy=sampling_policy,
            align_corners=align_corners,
            antialias=antialias,
            layout=layout,
        )


class Scale(Function):
    """`out = x` at another height and width, as `resize` computes it."""

    _operator = Resize

    def configure(
        self, x: TensorLike, out: TensorLike, info: ScaleKernelInfo | None = None, *, size: Sequence[int] | None = None
    ) -> None:
        """The shape of `out` sets the size; an empty `Tensor()` needs `size`, which is (height, width)."""
        info = ScaleKernelInfo() if info is None else info
        if not isinstance(info, ScaleKernelInfo):
            with self._errors_named():
                raise arguments.refusal("info", info, "a ScaleKernelInfo")
        self._bind(
            (x,),
            (out,),
            size=size,
            shape=FROM_OUTPUT,
            mode=info.interpolation_policy,
            align_corners=info.align_corners,
            antialias=info.antialias,
            sampling_policy=info.sampling_policy,
            border=info.border_mode,
            border_value=info.constant_border_value,
            layout=info.layout,
            quantization=FROM_OUTPUT,
        )


def resize(
    x: TensorLike,
    size: Sequence[int],
    mode: InterpolationPolicy | str = "bilinear",
    *,
    align_corners: bool = False,
    antialias: bool = False,
    layout: DataLayout | str = "NHWC",
    border: BorderMode | str = "replicate",
    border_value: float = 0,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """A batch, an image or a plane at `size`, which is (height, width), with half-pixel centres.

    "nearest" reads exactly `floor((i + 0.5) * in / out)` and takes any type. "area" weights pixels by their overlap.
    "bicubic" and `antialias` are PyTorch's. Taps beyond the edge follow `border`: "replicate", "reflect" or "constant",
    which is the real `border_value`. 8-bit results are within 1.25 levels of exact.
    """
    return call(
        "resize",
        Resize,
        (x,),
        out,
        size=size,
        mode=mode,
        align_corners=align_corners,
        antialias=antialias,
        layout=layout,
        border=border,
        border_value=border_value,
        quantization=quantization,
    )
