"""Between real numbers and codes, and arithmetic on codes."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.graph.ir import formulas
from acl.graph.ir.primitives.layers import Codes, Sliding, convolve, matmul, reduce
from acl.graph.ir.primitives.movement import along, pad
from acl.graph.ir.symbols import (
    FLOAT32,
    INT32,
    Elementwise,
    Symbol,
    constant,
    folded,
)

MOST_BYTE_PRODUCTS = (2**31 - 1) // (255 * 255)  # Whose sum is sure to fit int32.


def scaling(scales: np.ndarray, offsets: np.ndarray, axis: int = 0) -> QuantizationInfo | None:
    """One scale and offset, or one for each index of `axis`. None unless the scales are positive and finite."""
    scales, offsets = scales.astype(FLOAT32), offsets.astype(INT32)
    try:
        if scales.size == offsets.size == 1:
            return _per_tensor(scales.item(), offsets.item(), axis)
        return _per_channel(scales.tobytes(), offsets.tobytes(), axis)
    except Error:
        return None


_per_tensor = lru_cache(1024)(QuantizationInfo)  # They recur from a layer to the next.


@lru_cache(1024)
def _per_channel(scales: bytes, offsets: bytes, axis: int) -> QuantizationInfo:
    return QuantizationInfo(np.frombuffer(scales, FLOAT32), np.frombuffer(offsets, INT32), axis)


class Quantize(Elementwise):
    """`rounding` is for a layer before it that works on codes, and so scales its own sums."""

    x: Symbol
    scaling: QuantizationInfo
    rounding: str = "nearest_even"

    def formula(self, x: np.ndarray) -> np.ndarray:
        return formulas.quantize(self.scaling, self.dtype, x)


def quantize(x: Symbol, scaling: QuantizationInfo, dtype: np.dtype, rounding: str = "nearest_even") -> Symbol:
    return folded(Quantize(x.shape, dtype, x, scaling, rounding))


class Dequantize(Elementwise):
    x: Symbol
    scaling: QuantizationInfo

    is_lazy = True

    def formula(self, x: np.ndarray) -> np.ndarray:
        return formulas.dequantize(self.scaling, x)


def dequantize(codes: Symbol, scaling: QuantizationInfo) -> Symbol:
    return folded(Dequantize(codes.shape, FLOAT32, codes, scaling))


class Lookup(Elementwise):
    """`entries` has one for each value of x's 8-bit type, from the lowest on."""

    x: Symbol
    entries: bytes

    def formula(self, x: np.ndarray) -> np.ndarray:
        return np.frombuffer(self.entries, self.dtype)[x.astype(np.intp) - np.iinfo(x.dtype).min]


class CodedBinary(Elementwise):
    """A sum, difference or product of codes."""

    a: Symbol
    b: Symbol
    op: str
    codes: Codes


class DynamicScaling(Symbol):
    """The float32 pair (scale, offset) with which uint8 codes span `x` and zero."""

    x: Symbol


class DynamicCodes(Symbol):
    x: Symbol
    scaling: Symbol


class Composite(Symbol):
    """A step that a pass may recognise. If none does, it is written out."""

    def expanded(self) -> Symbol:
        raise NotImplementedError


class DynamicParameter(Composite):
    """The scale or the offset of a `DynamicScaling`."""

    scaling: Symbol
    index: int

    def expanded(self) -> Symbol:
        return self.scaling.slice(0, self.index, self.index + 1).reshape(()).astype(self.dtype)


class IntegerProduct(Composite):
    """The exact product of codes less their offsets."""

    a: Symbol
    b: Symbol
    a_zero: Symbol | None
    b_zero: Symbol | None

    def expanded(self) -> Symbol:
        """The offsets stay out of the kernel's loop."""
        a, b, depth = self.a, self.b, self.a.shape[-1]
        a_zero, b_zero = ((zero or constant(0)).astype(INT32) for zero in (self.a_zero, self.b_zero))
        if a_zero.ndim == 1:
            a_zero = a_zero.reshape((a_zero.size, 1)[: a.ndim])
        result, one = _wrapping_matmul(a, b), constant(1, np.uint8)
        if not a_zero.is_static or a_zero.value().any():
            result -= a_zero * _wrapping_matmul(one.broadcast_to((1, depth)[-a.ndim :]), b)
        if not b_zero.is_static or b_zero.value().any():
            result -= b_zero * (_wrapping_matmul(a, one.broadcast_to((depth, 1)[: b.ndim])) - a_zero * depth)
        return result.reshape(self.shape)


def _wrapping_matmul(a: Symbol, b: Symbol) -> Symbol:
    """A kernel's sums saturate, and the offsets could then not be taken out. So a very deep product goes in halves."""
    depth, axis = a.shape[-1], max(b.ndim - 2, 0)
    if depth <= MOST_BYTE_PRODUCTS:
        return matmul(a, b)
    front, back = (
        _wrapping_matmul(a.slice(a.ndim - 1, start, stop), b.slice(axis, start, stop))
        for start, stop in ((0, depth // 2), (depth // 2, depth))
    )
    return front + back


def integer_product(a: Symbol, b: Symbol, a_zero: Symbol | None = None, b_zero: Symbol | None = None, /) -> Symbol:
    _require_bytes(a, b)
    return IntegerProduct(matmul(a, b).shape, INT32, a, b, a_zero, b_zero)


class IntegerConvolution(Composite):
    """The exact convolution of codes less their offsets. The weights and their offset are constants.

    A filter has at most MOST_BYTE_PRODUCTS weights.
    """

    x: Symbol
    weights: Symbol
    x_zero: Symbol
    weights_zero: Symbol
    window: Sliding
    groups: int

    def expanded(self) -> Symbol:
        """The input's offset may be known only at run time, so it stays out of the kernel."""
        x, weights, zero = self.x, self.weights, self.weights_zero
        padded = pad(x, ((0, 0), (0, 0), *self.window.padding), self.x_zero)
        window = self.window._replace(padding=((0, 0),) * (x.ndim - 2))
        codes = Codes((QuantizationInfo(1), QuantizationInfo(1, zero.value().ravel())))
        sums = convolve(padded, weights, None, self.shape[2:], window, self.groups, codes=codes)
        filters = weights.reshape((weights.shape[0], math.prod(weights.shape[1:])))
        totals = reduce(filters.astype(INT32), "sum", [1]).reshape([-1]) - zero.astype(INT32) * filters.shape[1]
        return sums - self.x_zero.astype(INT32) * along(totals, 1, x.ndim)


def integer_convolution(
    x: Symbol, weights: Symbol, x_zero: Symbol, weights_zero: Symbol, window: Sliding, groups: int
) -> Symbol:
    _require_bytes(x, weights)
    # The plain convolution checks the shapes.
    shape = convolve(x, weights, None, window.positions(x.shape[2:]), window, groups, codes=Codes(())).shape
    if weights_zero.size not in (1, weights.shape[0]):
        raise Error(f"the weights {weights} must have one zero point, or one for each filter, got {weights_zero}")
    zeros = x_zero.reshape(()), weights_zero.reshape([-1])
    return IntegerConvolution(shape, INT32, x, weights, *zeros, window, groups)


def _require_bytes(a: Symbol, b: Symbol) -> None:
    if not all(x.dtype.kind in "iu" and x.dtype.itemsize == 1 for x in (a, b)):
        raise Error(f"the factors must be int8 or uint8, got {a} and {b}")
