"""Narrow weights as the register tiles read them. `_kernels/narrow/panels.h` draws the layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import ceil_div
from acl.core.tensor import Strides, TensorInfo
from acl.operators.narrow.blocks import block_size_of, code_bits
from acl.operators.packer import Packer
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan, address_of

# In the order of the kernels' enums.
_STORAGES = ("float32", "float16", "bfloat16")
_NO_ZERO_POINTS, _BYTE_ZERO_POINTS, _FLOAT_ZERO_POINTS = range(3)

_GIVEN_AS = {"float32": "float32", "float16": "float16", "uint16": "bfloat16"}  # NumPy has no bfloat16.


def lossless_storage(array: np.ndarray) -> str | None:
    """The 16-bit storage that changes no value of a float array, if there is one.

    Many models were trained in 16 bits, and only exported in 32.
    """
    if array.dtype != np.float32:
        return "float16" if array.dtype == np.float16 else None
    values = array.ravel("K")
    fits_bfloat16, fits_float16 = cpu.load_family("narrow_packing").exact_storages(address_of(values), values.size)
    return "bfloat16" if fits_bfloat16 else "float16" if fits_float16 else None


class NarrowPacking(Packer):
    """Panels, from codes with their scales and zero points, or from floats."""

    kernels = (
        MicroKernel("pack_narrow_codes", lambda op: op.has_codes, "narrow_packing.codes"),
        MicroKernel("pack_narrow_floats", lambda _: True, "narrow_packing.floats"),
    )

    def __init__(
        self,
        weights: TensorInfo,
        scales: TensorInfo | None,
        zero_points: TensorInfo | None,
        *,
        depth: int,
        bits: int,
        storage: str | None,
    ) -> None:
        self.has_codes, self.source_bits = weights.dtype == np.uint8, code_bits(bits)
        self.panel_columns: int = cpu.load_family("narrow_packing").COLUMNS
        if storage is not None and not (isinstance(storage, str) and storage in _STORAGES[1:]):
            raise arguments.refusal("storage", storage, "'float16', 'bfloat16' or None")
        self.inputs = (weights, scales, zero_points)
        layout = self._lay_out_codes(depth, storage) if self.has_codes else self._lay_out_floats(depth, storage)
        self.panels = {"columns": weights.shape[0], "depth": depth, **layout}
        self.panel_count = ceil_div(weights.shape[0], self.panel_columns)
        self.outputs = (TensorInfo((self.panel_count, layout["panel_bytes"]), np.uint8),)
        self.key = self.inputs, self.source_bits, self.panel_columns, *self.panels.values()

    def _lay_out_codes(self, depth: int, storage: str | None) -> dict[str, int]:
        weights, scales, zero_points = self.inputs
        block_size = block_size_of("weights", weights, scales, zero_points, self.source_bits)
        if weights.shape[1] != ceil_div(depth, block_size):
            raise Error(f"weights must have {ceil_div(depth, block_size)} blocks for {depth} inputs, got {weights}")
        storage, bits = storage or scales.dtype.name, 8 if self.source_bits == 8 else 4
        kind, zero_point_bytes = _NO_ZERO_POINTS, 0
        if zero_points:
            kind, zero_point_bytes = (
                (_BYTE_ZERO_POINTS, 1) if zero_points.dtype == np.uint8 else (_FLOAT_ZERO_POINTS, 4)
            )
        zero_points_start = self.panel_columns * (4 if storage == "float32" else 2)
        codes_start = zero_points_start + self.panel_columns * zero_point_bytes
        block_bytes = codes_start + self.panel_columns * block_size * bits // 8
        return {
            "panel_bytes": weights.shape[1] * block_bytes,
            "bits": bits,
            "storage": _STORAGES.index(storage),
            "blocks": weights.shape[1],
            "block_size": block_size,
            "block_bytes": block_bytes,
            "zero_points_start": zero_points_start,
            "codes_start": codes_start,
            "zero_points": kind,
            "centre": 2 ** (self.source_bits - 1),
        }

    def _lay_out_floats(self, depth: int, storage: str | None) -> dict[str, int]:
        weights, scales, zero_points = self.inputs
        if weights.dtype.name not in _GIVEN_AS or weights.quantization:
            raise Error(f"weights must be uint8 codes, float16, float32, or uint16 for bfloat16, got {weights}")
        if weights.ndim != 2 or weights.shape[1] != depth:
            raise Error(f"float weights must be (out, {depth}), got {weights}")
        if scales or zero_points:
            raise Error(f"only uint8 weights have scales and zero points, got {weights}")
        storage = storage or _GIVEN_AS[weights.dtype.name]
        if storage == "float32":
            raise Error("float32 weights need a storage, 'float16' or 'bfloat16', to be rounded to")
        unused = ("blocks", "block_size", "block_bytes", "zero_points_start", "codes_start", "zero_points", "centre")
        layout = {"panel_bytes": 2 * self.panel_columns * depth, "bits": 16, "storage": _STORAGES.index(storage)}
        return layout | dict.fromkeys(unused, 0)

    @property
    def unpack(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """Floats come back as they were stored, so only a lossless storage should rely on it."""
        if not self.has_codes:
            return self._unpack_floats
        return None if self.source_bits == 2 else self._unpack_codes

    @property
    def unpack_companions(self) -> tuple[Callable[[np.ndarray], np.ndarray], ...]:
        return (self._unpack_scales,) if self.has_codes else ()

    def _blocks_of(self, packed: np.ndarray) -> np.ndarray:
        return packed.reshape(self.panel_count, self.panels["blocks"], self.panels["block_bytes"])

    def _by_column(self, values: np.ndarray) -> np.ndarray:
        """From (panels, ..., a panel's columns) to (columns, ...)."""
        turned = np.moveaxis(values, -1, 1)
        return turned.reshape(self.panel_count * self.panel_columns, *turned.shape[2:])[: self.panels["columns"]]

    def _unpack_codes(self, packed: np.ndarray) -> np.ndarray:
        words = self._blocks_of(packed)[..., self.panels["codes_start"] :].view(np.uint32)
        words = words.reshape(*words.shape[:2], words.shape[2] // self.panel_columns, self.panel_columns)
        codes = np.ascontiguousarray(self._by_column(words))[..., None].view(np.uint8)
        if self.source_bits == 4:
            nibbles = np.concatenate([codes & 15, codes >> 4], -1)
            codes = (nibbles[..., ::2] | nibbles[..., 1::2] << 4).astype(np.uint8)
        return codes.reshape(self.inputs[0].shape)

    def _unpack_scales(self, packed: np.ndarray) -> np.ndarray:
        return self._floats_of(self._blocks_of(packed)[..., : self.panels["zero_points_start"]], self.inputs[1].dtype)

    def _unpack_floats(self, packed: np.ndarray) -> np.ndarray:
        rows = packed.reshape(self.panel_count, self.panels["depth"], 2 * self.panel_columns)
        return self._floats_of(rows, self.inputs[0].dtype)

    def _floats_of(self, rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Each row has one for each of a panel's columns."""
        if (storage := _STORAGES[self.panels["storage"]]) != "bfloat16":
            values = self._by_column(rows.view(storage))
        else:
            halves = rows.view(np.uint16)
            bits = self._by_column(np.concatenate([halves[..., ::2], halves[..., 1::2]], -1))
            values = (bits.astype(np.uint32) << 16).view(np.float32)
        return (values.astype(np.float32).view(np.uint32) >> 16 if dtype == np.uint16 else values).astype(dtype)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0 and not self.has_codes and self.inputs[0].dtype.itemsize in strides

    def plan(self, strides: Sequence[Strides]) -> Plan:
        weights, scales, zero_points = self.inputs
        parameters = {
            "panels": self.panels,
            "source": _STORAGES.index(_GIVEN_AS[(scales or weights).dtype.name]),
            "zero_point_source": int(bool(zero_points) and zero_points.dtype == np.float16),
            "source_bits": self.source_bits if self.has_codes else 0,
            "column_stride": strides[0][0],
            "depth_stride": strides[0][1],
        }
        return self.kernel.plan(
            parameters,
            window=[self.panel_count],
            nanoseconds=weights.nbytes / 4,
            scratch_bytes=cpu.load_family("narrow_packing").TURNING_BYTES,
        )
