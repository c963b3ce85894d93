"""The depthwise operator: its kernel table and its plan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import maximum, minimum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators import matrix, movement
from acl.operators.convolution import depthwise
from acl.operators.convolution.base import OUT, RESIDUAL, WEIGHTS, ConvolutionBase, X
from acl.operators.convolution.depthwise.geometry import EXACT_TAPS, Geometry, strip_heights, suits_halves, vector_lanes
from acl.operators.convolution.depthwise.packing import DepthwisePacking
from acl.operators.matrix.plans import DEEPEST_FLOATS
from acl.operators.matrix.register_tile import Precision
from acl.operators.matrix.structs import Struct, offset_of
from acl.operators.sliding import ImageAxes, Slide
from acl.runtime.caches import CACHE_LINE
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of, workspace

_MULTIPLIES_PER_NANOSECOND = 25
_FEW_SEQUENCES = 6  # Too few for the rows of a tile.
_MANY_PLANES = 16
_LONG_ROW = 48
_LARGE_PLANE = 336  # In smaller ones, setting each plane up costs more than transposing it.
_TRANSPOSED_BYTES = 3 << 20  # The most that an image's operands may take in the workspace.
_BATCH_BYTES = 1 << 20  # Smaller images are transposed several at a time.


def _kernel(label: str, dtype: str) -> MicroKernel:
    return MicroKernel(f"{label}_depthwise", lambda op: op.inputs[X].dtype == dtype, "depthwise.convolution")


def _holds_sequences(axis: Slide, most: int) -> bool:
    """Whether the filter does nothing along this axis, which has at most so many pixels."""
    return axis.size == 1 and axis.extent == axis.outputs <= most and not axis.before


class DepthwiseConvolution(ConvolutionBase):
    """A convolution with a group for each channel. Filter `c * multiplier + j` reads channel `c`.

    The rows of small NCHW planes fill vectors poorly, so those images are transposed to channels last and back.
    """

    kernels = (
        MicroKernel("q8_depthwise_integer", lambda op: op.is_in_words, "depthwise_words.convolution"),
        MicroKernel("q8_depthwise_pairs", lambda op: op.is_in_pairs, "depthwise_pairs.convolution"),
        _kernel("fp32", "float32"),
        _kernel("fp16", "float16"),
        _kernel("u8", "uint8"),
        _kernel("s8", "int8"),
    )
    packing: DepthwisePacking | depthwise.words.WordPacking | depthwise.pairs.PairPacking

    def __init__(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        bias: TensorInfo | None = None,
        residual: TensorInfo | None = None,
        *,
        groups: int = 1,
        layout: DataLayout | str = DataLayout.NHWC,
        **options: Any,
    ) -> None:
        channels = ImageAxes.of("x", x, arguments.member("layout", layout, DataLayout)).extents(x.shape)[-1]
        if arguments.integer("groups", groups, 1) not in (1, channels):
            raise arguments.refusal("groups", groups, f"left out, or the {channels} channels of {x}")
        super().__init__(x, weights, bias, residual, groups=maximum(channels, 1), layout=layout, **options)
        self._choose_kernel()

    @classmethod
    def of(cls, checked: ConvolutionBase) -> DepthwiseConvolution:
        """The same layer as a convolution that has a group for each channel, and has chosen no kernel yet."""
        assert "kernel" not in vars(checked)
        layer = cls.__new__(cls)
        vars(layer).update(vars(checked))
        layer._choose_kernel()
        return layer

    def _choose_kernel(self) -> None:
        x, weights, bias, residual = self.inputs
        if not self.sums_fit:
            raise Error(f"a filter's sums must fit int32, got {weights} for an x of {x}; conv2d has no such limit")
        self.multiplier = self.filters // self.info.groups
        images = {X: x, RESIDUAL: residual, OUT: self.stage.result}
        self._images = {index: info for index, info in images.items() if info}
        is_nchw = self.info.layout is DataLayout.NCHW
        self._transposes = is_nchw and self._transposing_pays()
        self._is_planar = is_nchw and not self._transposes
        self._pixel_channels = 1 if self._is_planar else self.filters
        self.is_in_words = self.is_in_pairs = False
        if x.quantization and not self._is_planar:
            fits_words, fits_pairs = depthwise.words.applies(self), depthwise.pairs.applies(self)
            self.is_in_pairs = fits_pairs and not (fits_words and depthwise.words.beat_pairs(self))
            self.is_in_words = fits_words and not self.is_in_pairs
        if self.is_in_words:
            self.packing = depthwise.words.WordPacking(self)
        elif self.is_in_pairs:
            self.packing = depthwise.pairs.PairPacking(self)
        else:
            self.packing = DepthwisePacking(
                weights, bias, self.weight_axes, strip_heights(self.vertical), self._uses_halves()
            )

    def _uses_halves(self) -> bool:
        """Only where x is read in place. Converting or staging it would cost more than halves save."""
        x = self.inputs[X]
        if self.precision is not Precision.FLOAT16 or x.dtype != np.float16 or self.multiplier != 1:
            return False
        return suits_halves(*self._slides_as_laid, self._pixel_channels)

    @property
    def _image_bytes(self) -> int:
        """Of one image of x, of the residual and of the result."""
        return sum(math.prod(self.axes.extents(info.shape)[1:]) * info.dtype.itemsize for info in self._images.values())

    def _transposing_pays(self) -> bool:
        x, across = self.inputs[X], self.horizontal
        if self.channels < _MANY_PLANES:
            return False
        has_long_float_rows = x.dtype.kind == "f" and across.stride == 1 and across.outputs >= _LONG_ROW
        if has_long_float_rows and across.outputs * self.vertical.outputs >= _LARGE_PLANE:
            return False
        return x.size > 0 and self._image_bytes <= _TRANSPOSED_BYTES

    @property
    def _is_flat(self) -> bool:
        return self._pixel_channels < vector_lanes()

    @property
    def _swaps_axes(self) -> bool:
        """A few sequences are laid as the kernel likes them: tiles are tall, and flat rows are wide."""
        if self.is_in_words or self.is_in_pairs:
            return False
        if self._is_flat:
            return _holds_sequences(self.horizontal, 1)
        if not _holds_sequences(self.vertical, _FEW_SEQUENCES):
            return False
        along = self.horizontal
        if along.size > 1 and strip_heights(along)[0] == 1:
            return False  # Each tap would be a piece of its own.
        if self.vertical.outputs == 1:
            return True
        is_read_in_place = self.inputs[X].dtype == np.float32 and self.multiplier == 1
        return is_read_in_place and along.stride == 1 and along.outputs > _FEW_SEQUENCES * along.dilation

    @property
    def _slides_as_laid(self) -> tuple[Slide, Slide]:
        return (self.horizontal, self.vertical) if self._swaps_axes else (self.vertical, self.horizontal)

    def _steps(self, strides: Strides) -> Struct:
        """From (batch, height, width, channel) strides."""
        image, row, pixel, plane = strides
        row, pixel = (pixel, row) if self._swaps_axes else (row, pixel)
        return {"image": image, "plane": plane, "row": row, "pixel": pixel}

    def accepts(self, index: int, strides: Strides) -> bool:
        if index not in self._images or self._transposes:
            return index in self._images
        given, dense = (self._steps(self.axes.strides(each)) for each in (strides, self._images[index].strides))
        has_dense_channels = self._is_planar or given["plane"] == dense["plane"]
        return has_dense_channels and (not self._is_flat or given["pixel"] == dense["pixel"])

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        given = {index: self.axes.strides(strides[index]) for index in self._images}
        if not self._transposes:
            return self._convolution(self.batch, given)
        together = minimum(maximum(_BATCH_BYTES // self._image_bytes, 1), self.batch)
        moves = [given[index][0] if index in given else 0 for index in range(OUT + 1)]
        return matrix.in_turns(lambda batch: self._transposed(batch, given), self.batch, together, moves)

    def _transposed(self, batch: int, given: dict[int, Strides]) -> Program:
        """So many images go to the workspace with their channels last, are convolved there, and come back."""
        places, dense, copies, size = {}, {}, {}, 0
        for index, image in self._images.items():
            staged = TensorInfo((batch, *self.axes.extents(image.shape)[1:]), image.dtype)
            places[index], dense[index] = workspace(size), staged.strides
            size += round_up(staged.nbytes, CACHE_LINE)
            source, target = (dense, given) if index == OUT else (given, dense)
            copies[index] = movement.copy_plan(staged.shape, image.dtype.itemsize, source[index], target[index])
        return Program(
            [
                *((copies[index], [Slot(index), places[index]]) for index in places if index != OUT),
                (self._convolution(batch, dense), [places[X], Slot(WEIGHTS), None, places.get(RESIDUAL), places[OUT]]),
                (copies[OUT], [places[OUT], Slot(OUT)]),
            ],
            size,
        )

    def _convolution(self, batch: int, strides: dict[int, Strides]) -> Plan:
        named = {"x": X, "residual": RESIDUAL, "out": OUT}
        steps = {name: self._steps(strides.get(index, (0, 0, 0, 0))) for name, index in named.items()}
        if not isinstance(self.packing, DepthwisePacking):  # Asked first, so that floats import neither method.
            if isinstance(self.packing, depthwise.words.WordPacking):
                return depthwise.words.plan(self, self.packing, batch, steps)
            return depthwise.pairs.plan(self, self.packing, batch, steps)
        x, stage = self.inputs[X], self.stage
        swept = np.dtype(np.float16 if self.packing.has_halves else np.float32)
        geometry = Geometry(
            *self._slides_as_laid,
            self._pixel_channels,
            swept.itemsize,
            is_readable=x.dtype == swept and self.multiplier == 1,
            is_simple=x.dtype.kind == "f" and stage.result.dtype == swept and stage.is_simple and not stage.residual,
            has_only_curve=x.dtype == stage.result.dtype == np.float32 and not stage.is_simple and not stage.residual,
            most_taps=DEEPEST_FLOATS if x.dtype.kind == "f" else EXACT_TAPS,
        )
        planes = self.filters if self._is_planar else 1
        jobs = [batch, planes, *geometry.vertical.jobs, *geometry.horizontal.jobs, geometry.groups]
        scratch, scratch_bytes = geometry.scratch(self.packing.rows, self.multiplier > 1 and not self._is_planar)
        parameters = steps | geometry.parameters(steps["x"]["pixel"])
        parameters |= {
            "stage": stage.parameters(self.filters, self.packing.has_halves and stage.suits_half_sums),
            "lane": lane_of(x.dtype),
            "input_offset": offset_of(x),
            "jobs": jobs,
            "pixels_ahead": geometry.pixels_ahead(batch * self._image_bytes),
            "multiplier": self.multiplier,
            "packed_row": self.packing.row_bytes,
            "packed_rows": self.packing.rows,
            "has_halves": self.packing.has_halves,
            "is_planar": self._is_planar,
            "scratch": scratch,
        }
        nanoseconds = batch * self.image_outputs * self.packing.rows / _MULTIPLIES_PER_NANOSECOND
        window = (math.prod(jobs),)
        return self.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, scratch_bytes=scratch_bytes)
