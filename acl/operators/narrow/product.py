"""A dense layer whose weights stay narrow in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import ceil_div, late, maximum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.narrow.packing import NarrowPacking
from acl.runtime import cpu
from acl.runtime.caches import caches, streaming
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, workspace

X, WEIGHTS, SCALES, ZERO_POINTS, BIAS, RESIDUAL, RESULT = range(7)

_FEWEST_BAND_ROWS = 48
_BYTES_PER_NANOSECOND = 20

_QUANTIZE = MicroKernel("s8_quantize_rows", lambda _: True, "narrow_products.quantize_rows")


def _plan_integers(product: NarrowProduct, strides: Sequence[Strides]) -> Program:
    family, panels = cpu.load_family("narrow_products"), product.packing.panels
    row_bytes, tile_rows = late(family.quantized_row_bytes, panels), family.TILE_ROWS["integers"]
    quantize = _QUANTIZE.plan(
        product.parameters(band_rows=0),
        window=[product.rows],
        nanoseconds=product.rows * panels["depth"] / 3,
    )
    band_rows = product.band_rows(row_bytes, tile_rows)
    multiply = product.plan_bands(band_rows, scratch_bytes=0, products_per_nanosecond=80)
    codes = workspace()
    return Program([(quantize, [Slot(X), codes]), (multiply, product.slots(codes))], product.rows * row_bytes)


def _plan_integer_row(product: NarrowProduct, strides: Sequence[Strides]) -> Program:
    row_bytes = late(cpu.load_family("narrow_products").quantized_row_bytes, product.packing.panels)
    return Program([(product.plan_bands(1, row_bytes, products_per_nanosecond=80), product.slots(Slot(X)))])


def _plan_one_row(product: NarrowProduct, strides: Sequence[Strides]) -> Program:
    padded_bytes = 4 * product.packing.panels["blocks"] * product.packing.panels["block_size"]
    return Program([(product.plan_bands(1, padded_bytes, products_per_nanosecond=30), product.slots(Slot(X)))])


def _plan_floats(product: NarrowProduct, strides: Sequence[Strides]) -> Program:
    family = cpu.load_family("narrow_products")
    tile_rows = family.TILE_ROWS["floats"]
    band_rows = product.band_rows(4 * product.packing.panels["depth"], tile_rows)
    scratch_bytes = family.WIDENED_BYTES + (band_rows + tile_rows) * family.TOTAL_BYTES
    multiply = product.plan_bands(band_rows, scratch_bytes, products_per_nanosecond=45)
    return Program([(multiply, product.slots(Slot(X)))])


class NarrowProduct(Operator):
    """`x @ weights.T + bias + residual` over float32 x's last axis, as `acl.narrow_matmul` describes it."""

    kernels = (
        MicroKernel(
            "s8_narrow_row",
            lambda op: op.quantizes_input and op.rows == 1,
            "narrow_products.integer_row",
            _plan_integer_row,
        ),
        MicroKernel("s8_narrow_product", lambda op: op.quantizes_input, "narrow_products.integers", _plan_integers),
        MicroKernel("fp32_narrow_row", lambda op: op.rows == 1, "narrow_products.one_row", _plan_one_row),
        MicroKernel("fp32_narrow_product", lambda _: True, "narrow_products.floats", _plan_floats),
    )
    weights = (WEIGHTS, SCALES, ZERO_POINTS)
    packing: NarrowPacking

    def __init__(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        scales: TensorInfo | None = None,
        zero_points: TensorInfo | None = None,
        bias: TensorInfo | None = None,
        residual: TensorInfo | None = None,
        *,
        bits: int = 4,
        quantize_input: bool = False,
        storage: str | None = None,
    ) -> None:
        if x.dtype != np.float32 or not x.ndim:
            raise Error(f"x must be float32 (..., in), got {x}")
        self.packing = NarrowPacking(weights, scales, zero_points, depth=x.shape[-1], bits=bits, storage=storage)
        result = TensorInfo((*x.shape[:-1], weights.shape[0]), np.float32)
        for name, info, shape in (("bias", bias, result.shape[-1:]), ("residual", residual, result.shape)):
            if info and (info.dtype != np.float32 or info.shape != shape):
                raise Error(f"{name} must be float32 {shape}, got {info}")
        # It is a leave to round, not a demand: floats have no integer sums.
        has_whole_weights = self.packing.has_codes and not (zero_points and zero_points.dtype.kind == "f")
        self.quantizes_input = arguments.flag("quantize_input", quantize_input) and has_whole_weights
        self.rows = math.prod(x.shape[:-1])
        self.inputs, self.outputs = (x, weights, scales, zero_points, bias, residual), (result,)

    def band_rows(self, row_bytes: int, tile_rows: int) -> int:
        """A band meets every panel before the next does, so it should stay in the second-level cache."""
        bands = ceil_div(self.rows, maximum(caches().l2 // 2 // maximum(row_bytes, 1), _FEWEST_BAND_ROWS))
        return round_up(ceil_div(self.rows, bands), tile_rows)

    def parameters(self, band_rows: int) -> dict[str, object]:
        streams, prefetched = streaming()
        if not self.packing.has_codes:  # One panel's sums would wait on each other.
            streams = max(streams, 2)
        reading = {"streams": streams, "ahead": prefetched // streams}
        return {"panels": self.packing.panels, "rows": self.rows, "band_rows": band_rows, **reading}

    def plan_bands(self, band_rows: int, scratch_bytes: int, products_per_nanosecond: int) -> Plan:
        packing = self.packing
        arithmetic = self.outputs[0].size * (packing.panels["depth"] + 16) / products_per_nanosecond
        return self.kernel.plan(
            self.parameters(band_rows),
            window=[ceil_div(self.rows, band_rows), packing.panel_count],
            nanoseconds=maximum(arithmetic, packing.outputs[0].nbytes / _BYTES_PER_NANOSECOND),
            split_dimension=int(packing.panel_count > 1),
            scratch_bytes=scratch_bytes,
        )

    def slots(self, x: Slot) -> list[Slot | None]:
        """The kernels' operands."""
        return [x, *(Slot(index) if self.operands[index] else None for index in (WEIGHTS, BIAS, RESIDUAL, RESULT))]
