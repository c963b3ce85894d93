"""Regions of interest, each pooled into a grid of bins."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.quantization import QuantizationInfo
from acl.core.types import DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.pooling.regions import RoiAlign, RoiAverage, RoiMaximum, ROIPoolingLayerInfo

__all__ = ["ROIAlignLayer", "ROIPoolingLayer", "ROIPoolingLayerInfo", "roi_align", "roi_pool"]


class _RegionLayer(Function):
    def configure(self, x: TensorLike, rois: TensorLike, out: TensorLike, info: ROIPoolingLayerInfo) -> None:
        """`rois` has rows `(image, x1, y1, x2, y2)`. The quantization of `out` is the result's."""
        self._bind((x, rois), (out,), info=info, quantization=FROM_OUTPUT)


class ROIPoolingLayer(_RegionLayer):
    """The largest pixel in each bin of each region, as `roi_pool` finds it."""

    _operator = RoiMaximum


class ROIAlignLayer(_RegionLayer):
    """`roi_align` with `aligned=False`, except that a bin which starts before the image starts at its edge."""

    _operator = RoiAverage


def roi_align(
    x: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    size: int | Sequence[int],
    *,
    scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
    layout: DataLayout | str = "NHWC",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """ONNX's RoiAlign: each box `(x1, y1, x2, y2)`, times `scale`, of the image at its index, as `size` bins.

    A bin is the mean of `sampling_ratio` bilinear samples a side; 0 takes one for each pixel. Samples outside the image
    are 0. `aligned` puts pixel centres at halves. Integer results are rounded, with ties to even.
    """
    return call(
        "roi_align", RoiAlign, (x, boxes, box_indices), out, size=size, scale=scale, sampling_ratio=sampling_ratio,
        aligned=aligned, layout=layout, quantization=quantization,
    )  # fmt: skip


def roi_pool(
    x: TensorLike,
    rois: TensorLike,
    info: ROIPoolingLayerInfo,
    *,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """The largest pixel in each bin of each region `(image, x1, y1, x2, y2)`, or 0 for a bin that has none.

    A region's start and size are scaled and rounded to whole pixels, and the edges of its bins are rounded down.
    """
    return call("roi_pool", RoiMaximum, (x, rois), out, info=info, quantization=quantization)
