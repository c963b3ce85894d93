"""The CPU's row kernels, by their names, on tiles.

An elementwise operator describes itself as a tree of stages, each a row kernel with its constants. It has made every
arithmetic decision by then, so a formula here only repeats the steps of the one in `_kernels/elementwise/`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.activations import CURVES, gelu_tanh
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.memory import lanes, tile_type
from acl.cl._kernels.numbers import as_type, clamped, is_nan, limits, nearest_code, offset_code, unsigned, without_nan
from acl.core.activation import ActivationFunction
from acl.core.errors import Error
from acl.operators.elementwise import Stage


class Row:
    """A stage, as a formula sees it."""

    def __init__(self, builder: Builder, stage: Stage) -> None:
        self.builder, self.stage, self.dtype, self.type = builder, stage, stage.dtype, tile_type(stage.dtype)

    def constants(self, data_type: DataType | None = None) -> list[Tile]:
        assert self.stage.constants is not None
        values = self.stage.constants.astype(data_type.value) if data_type else self.stage.constants
        return [self.builder.scalar((self.stage, index), value) for index, value in enumerate(values)]


def apply(builder: Builder, stage: Stage, sources: list[Tile]) -> Tile:
    if stage.row not in FORMULAS:
        raise Error(f"acl.cl has no kernel for {stage.row} on {stage.sources[0].dtype}; use the CPU function")
    return FORMULAS[stage.row](Row(builder, stage), *sources)


def _wrapping(op: Callable[[Tile, Tile], Tile]) -> Callable[[Row, Tile, Tile], Tile]:
    def formula(row: Row, a: Tile, b: Tile) -> Tile:
        if row.type.is_float:
            return op(a, b)
        # Narrow operands would be promoted to int, in which a product can overflow.
        a, b = (unsigned(x) if x.data_type.size >= 4 else x.cast(DataType.UINT32) for x in (a, b))
        return op(a, b).cast(row.type)

    return formula


def _add_number(row: Row, a: Tile) -> Tile:
    low, high, negator, addend = row.constants()
    return ((unsigned(ckw.clamp(a, low, high)) ^ unsigned(negator)) + unsigned(addend)).bitcast(row.type)


def _sum_in_fixed_point(row: Row, a: Tile, b: Tile) -> Tile:
    a_weight, b_weight, bias, fraction_bits = row.constants(DataType.INT32)
    centre = 128 if row.dtype.kind == "u" else 0

    def weighed(codes: Tile, weight: Tile) -> Tile:
        """The Q15 product with the centred code in the high byte."""
        return (codes.cast(DataType.INT32) * weight + (64 - centre * weight)) >> 7

    # Where the CPU's int16 sum saturates, the code does too.
    total = (weighed(a, a_weight) + weighed(b, b_weight) + (bias + (centre << fraction_bits))) >> fraction_bits
    return ckw.clamp(total, *limits(row.dtype)).cast(row.type)


def _sum_in_float(row: Row, a: Tile, b: Tile) -> Tile:
    a_weight, b_weight, bias = row.constants()
    return nearest_code(a.cast(DataType.FP32) * a_weight + b.cast(DataType.FP32) * b_weight + bias, row.dtype)


def _sum_stepwise(row: Row, a: Tile, b: Tile) -> Tile:
    a_offset, a_scale, b_offset, b_scale, scale, offset = row.constants()
    total = (a.cast(DataType.FP32) - a_offset) * a_scale + (b.cast(DataType.FP32) - b_offset) * b_scale
    return offset_code(row.builder.divide_exactly(total, scale), offset, row.dtype)


def _sum_in_double(row: Row, a: Tile, b: Tile) -> Tile:
    a_offset, a_scale, b_offset, b_scale, number, reciprocal, offset = row.constants()
    total = (a.cast(DataType.FP64) - a_offset) * a_scale + (b.cast(DataType.FP64) - b_offset) * b_scale
    return nearest_code((total + number) * reciprocal + offset, row.dtype)


def _saturating_product(row: Row, a: Tile, b: Tile) -> Tile:
    wide = tile_type(f"{row.dtype.kind}{max(2 * row.dtype.itemsize, 4)}")
    return ckw.clamp(a.cast(wide) * b.cast(wide), *limits(row.dtype)).cast(row.type)


def _saturating_long_product(row: Row, *factors: Tile) -> Tile:
    if len(factors) == 1:
        raise Error("acl.cl has no kernel for a product of 64 bits with a fraction or a larger number; use the CPU's")
    low, high = _wrapping(operator.mul)(row, *factors), ckw.mul_hi(*factors)
    if row.dtype.kind == "u":
        return ckw.where(high == 0, low, limits(row.dtype)[1])
    return ckw.where(high == low >> 63, low, high >> 63 ^ limits(row.dtype)[1])


def _ratio(row: Row, a: Tile, b: Tile) -> Tile:
    return a / b if row.type is DataType.FP64 else row.builder.divide_exactly(a, b)


def _whole_ratio(row: Row, a: Tile, b: Tile) -> Tile:
    ratio = _ratio(row, a, b)
    return ckw.where(b == 0, 0, ckw.copysign(ckw.floor(abs(ratio)), ratio))


def _extreme(pick: Callable[[Tile, Tile], Tile]) -> Callable[[Row, Tile, Tile], Tile]:
    return lambda row, a, b: ckw.where(is_nan(a) | is_nan(b), a + b, pick(a, b)) if row.type.is_float else pick(a, b)


def _distance(row: Row, a: Tile, b: Tile) -> Tile:
    return abs(a - b) if row.type.is_float else ckw.sub_sat(ckw.maximum(a, b), ckw.minimum(a, b))


def _quantized_product(row: Row, a: Tile, b: Tile) -> Tile:
    """The CPU multiplies the centred codes in float32, which for 8 bits is exact, and cheaper in int32."""
    a_offset, b_offset, multiplier, offset = row.constants()
    working = DataType.INT32 if row.dtype.itemsize == 1 else DataType.FP32
    a, b = (x.cast(working) - as_type(zero, working) for x, zero in ((a, a_offset), (b, b_offset)))
    return offset_code(as_type(a * b, DataType.FP32) * multiplier, offset, row.dtype)


def _to_float(row: Row, x: Tile) -> Tile:
    if x.data_type is DataType.FP64 and row.dtype == np.float16:
        # The bits that float32 lacks leave a trace in its last one, so that two roundings give what one would.
        bits, lost = x.bitcast(DataType.UINT64), 2**29 - 1
        x = ((bits | (bits & lost) + lost) >> 29 << 29).bitcast(DataType.FP64)
    return as_type(x, row.type)


def _to_integer(row: Row, x: Tile) -> Tile:
    if row.dtype.itemsize <= 2:
        return nearest_code(without_nan(x), row.dtype)
    return ckw.rint(without_nan(x)).cast(row.type, "saturate")


def _quantize(row: Row, x: Tile) -> Tile:
    scale, offset = row.constants()
    return offset_code(row.builder.divide_exactly(x, scale), offset, row.dtype)


def _dequantize(row: Row, codes: Tile) -> Tile:
    scale, offset = row.constants()
    return (codes.cast(DataType.FP32) - offset) * scale


def _look_up(row: Row, x: Tile) -> Tile:
    places = as_type(x, row.builder.index_type) - limits(x.data_type.value)[0]
    if row.stage.table is None:
        assert row.stage.constants is not None
        return row.builder.look_up(row.stage.constants, places)
    table = row.builder.tensor(row.stage.table.index)
    return ckw.concatenate([table.load_flat(table.layout.shape, place, 1) for place in lanes(places)])


def _within(row: Row, x: Tile) -> Tile:
    low, high, inside, outside = row.constants()
    return ckw.where((low <= x) & (x <= high), row.builder.variable("inside", row.type, x.width, inside), outside)


def _activation(function: ActivationFunction) -> Callable[[Row, Tile], Tile]:
    return lambda row, x: CURVES[function](x, *([0, 0] if row.stage.constants is None else row.constants()))


def _select(row: Row, condition: Tile, a: Tile, b: Tile) -> Tile:
    width = max(each.width for each in (condition, a, b))
    return ckw.where(condition != 0, row.builder.variable("chosen", row.type, width, a), b)


def _of_one_or_two(formula: Callable[[Row, Tile, Tile], Tile]) -> Callable[..., Tile]:
    """A row kernel that lacks its second source reads the first again."""
    return lambda row, a, b=None: formula(row, a, a if b is None else b)


FORMULAS: dict[str, Callable[..., Tile]] = {
    "addition.add": _wrapping(operator.add),
    "addition.sub": _wrapping(operator.sub),
    "addition.add_saturate": lambda row, a, b: ckw.add_sat(a, b),
    "addition.sub_saturate": lambda row, a, b: ckw.sub_sat(a, b),
    "addition.add_number": _add_number,
    "addition.add_weighted": lambda row, a, b: a * row.constants()[0] + b * row.constants()[1],
    "addition.add_square": lambda row, a, b: a + b * b * row.constants()[0],
    "addition.clamp": lambda row, a: clamped(a, *row.constants()),
    "addition.quantized_fixedpoint": _of_one_or_two(_sum_in_fixed_point),
    "addition.quantized_float": _of_one_or_two(_sum_in_float),
    "addition.quantized_stepwise": _sum_stepwise,
    "addition.quantized_wide": _of_one_or_two(_sum_in_double),
    "arithmetic.mul": _wrapping(operator.mul),
    "arithmetic.mul_saturate": _saturating_product,
    "arithmetic.exact_product": _saturating_long_product,
    "arithmetic.quantized_product": _quantized_product,
    "arithmetic.div": _ratio,
    "arithmetic.quotient": _whole_ratio,
    "arithmetic.minimum": _extreme(ckw.minimum),
    "arithmetic.maximum": _extreme(ckw.maximum),
    "arithmetic.absdiff": _distance,
    "arithmetic.power": lambda row, a, b: ckw.power(a, b),
    "arithmetic.prelu": lambda row, a, b: ckw.where(a > 0, a, a * b),
    "arithmetic.shift_right": lambda row, x: x >> row.constants()[0],
    "conversion.wrap": lambda row, x: as_type(x, row.type),
    "conversion.saturate": lambda row, x: x.cast(row.type, "saturate"),
    "conversion.to_float": _to_float,
    "conversion.to_integer": _to_integer,
    "conversion.quantize": _quantize,
    "conversion.dequantize": _dequantize,
    "logic.not_equal": lambda row, a, b: (a != b).cast(row.type),
    "logic.logical_or": lambda row, a, b: (a | b != 0).cast(row.type),
    "logic.equal": lambda row, a, b: (a == b).cast(row.type),
    "logic.less": lambda row, a, b: (a < b).cast(row.type),
    "logic.less_equal": lambda row, a, b: (a <= b).cast(row.type),
    "logic.logical_and": lambda row, a, b: ((a != 0) & (b != 0)).cast(row.type),
    "logic.logical_xor": lambda row, a, b: (a != 0).cast(row.type) ^ (b != 0).cast(row.type),
    "logic.logical_not": lambda row, a: (a == 0).cast(row.type),
    "logic.bit_and": lambda row, a, b: a & b,
    "logic.bit_or": lambda row, a, b: a | b,
    "logic.bit_xor": lambda row, a, b: a ^ b,
    "logic.bit_not": lambda row, a: ~a,
    "logic.select": _select,
    "logic.within": _within,
    "logic.lookup": _look_up,
    "unary.negative": lambda row, x: -x,
    "unary.round": lambda row, x: ckw.rint(x),
    "unary.floor": lambda row, x: ckw.floor(x),
    "unary.ceil": lambda row, x: -ckw.floor(-x),
    "unary.trunc": lambda row, x: ckw.copysign(ckw.floor(abs(x)), x),
    "unary.cube": lambda row, x: x * x * x,
    "unary.rsqrt": lambda row, x: 1 / ckw.sqrt(x),
    "unary.exp": lambda row, x: ckw.exp(x),
    "unary.log": lambda row, x: ckw.log(x),
    "unary.sin": lambda row, x: ckw.sin(x),
    "unary.cos": lambda row, x: ckw.cos(x),
    "unary.erf": lambda row, x: ckw.erf(x),
    "unary.gelu_tanh": lambda row, x: gelu_tanh(x),
    **{f"unary.{function.name.lower()}": _activation(function) for function in CURVES},
}
