"""Loads and stores: of tensors, in buffers and images, and of arrays in local and private memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from acl.ckw._arithmetic import ArithmeticWriter
from acl.ckw._code import Variable
from acl.ckw._tensor import (
    AddressModeX,
    AddressModeY,
    TensorOperand,
    TensorSampler,
    TensorSamplerFormat,
    TensorStorageType,
)
from acl.ckw._tile import Tile, TileInfo
from acl.ckw._types import WIDTHS, DataType, expect, type_name, whole_number
from acl.core.errors import Error


def coordinate(writer: ArithmeticWriter, value: object, what: str, height: int = 1) -> Tile:
    is_wide = isinstance(value, int) and abs(value) >= 2**31
    tile = writer._source(value, DataType.INT64 if is_wide else DataType.INT32, what)
    if not tile.data_type.is_integer or (tile.height, tile.width) != (height, 1):
        raise Error(f"{what} is {tile!r}; it takes a {height} x 1 tile of integers")
    return tile


class Transfer:
    """One load or store of a tile. It is checked when it is made, and nothing is written until `write`."""

    def __init__(
        self,
        writer: ArithmeticWriter,
        what: str,
        tile: Tile,
        tensor: TensorOperand,
        sampler: TensorSampler,
        position: tuple[object, object, object, object],
        dilation_y: object = 1,
    ) -> None:
        self._writer, self._what = writer, what
        self._is_load = what.startswith("op_load")
        self._is_indirect = what == "op_load_indirect"
        self._tile = (writer._destination if self._is_load else writer._own)(tile, f"{what}: tile")
        self._tensor = expect(TensorOperand, tensor, f"{what}: tensor")
        self._sampler = expect(TensorSampler, sampler, f"{what}: sampler")
        self._is_buffer = sampler.storage is TensorStorageType.BUFFER_UINT8_PTR
        self._has_z = sampler.format is TensorSamplerFormat.DIM0_DIM1_DIM2
        self._x = coordinate(writer, position[0], f"{what}: x")
        self._y = coordinate(writer, position[1], f"{what}: y", tile.height if self._is_indirect else 1)
        self._z = coordinate(writer, position[2], f"{what}: z")
        self._batch = coordinate(writer, position[3], f"{what}: batch")
        self._dilation_y = coordinate(writer, dilation_y, f"{what}: dilation_y")
        self._check()
        overlaps = sampler.address_mode_x is AddressModeX.OVERLAPPING_MIN
        self._leftover = tensor._leftover(tile.width, what) if overlaps else 0

    def _check(self) -> None:
        what, tile, stored = self._what, self._tile, self._tensor.info.data_type
        if self._tensor._writer is not self._writer:
            raise Error(f"{what}: tensor is {self._tensor.name}, which belongs to another writer")
        if tile.data_type is not stored and (tile.data_type, stored) != (DataType.FP32, DataType.FP16):
            raise Error(f"{what}: tile is {tile!r}, but {self._tensor.name} holds {stored.name}")
        if self._sampler.aligned and tile.width == 3:
            raise Error(f"{what}: tile is {tile!r}, but an aligned vector of 3 takes the room of 4")
        positions = [self._x, self._z, self._batch, self._dilation_y, *([] if self._is_indirect else [self._y])]
        is_split = tile.height > 1 or self._sampler.address_mode_x is not AddressModeX.NONE
        if self._is_load and is_split and any(position._variable is tile._variable for position in positions):
            raise Error(f"{what}: tile is {tile!r}, which also holds a coordinate that the load would overwrite")
        if self._is_buffer:
            return
        needed = TensorStorageType.TEXTURE_2D_READ_ONLY if self._is_load else TensorStorageType.TEXTURE_2D_WRITE_ONLY
        if self._sampler.storage is not needed:
            raise Error(f"{what}: the sampler's storage is {self._sampler.storage.name}; it takes {needed.name}")
        if tile.width != 4 or tile.data_type not in (DataType.FP32, DataType.FP16):
            raise Error(f"{what}: tile is {tile!r}; an image takes rows of 4 FP32 or FP16 elements")

    def write(self) -> None:
        self._storage = self._tensor._storage(self._sampler.storage, self._what)
        code = self._writer._code
        if not self._leftover:
            self._write_rows([(0, self._tile.width)])
            return
        with code.nested(f"if ({self._x._text()} > 0)"):
            self._write_rows([(0, self._tile.width)])
        with code.nested("else"):
            self._write_rows(list(_legal_spans(self._leftover)))

    def _write_rows(self, spans: list[tuple[int, int]]) -> None:
        code = self._writer._code
        for row in range(self._tile.height):
            y = self._row_y(row)
            parts = [(start, self._tile[row, start:stop]) for start, stop in spans]
            with self._guard(y or "0"):
                code.write(
                    *(self._buffer(part, at, y) if self._is_buffer else self._image(part, y) for at, part in parts)
                )
            if self._is_load and self._sampler.address_mode_y is AddressModeY.CLAMP_TO_BORDER_MAX_ONLY:
                with code.nested("else"):
                    for _, part in parts:
                        self._writer.op_assign(part, 0)

    def _row_y(self, row: int) -> str | None:
        """The y of a row, or None if it is known to be 0."""
        if self._is_indirect:
            return self._y._text(row)
        if row == 0:
            return None if self._y._holds(0) else self._y._text()
        step = f"{row}" if self._dilation_y._holds(1) else f"{row} * {self._dilation_y._text()}"
        return f"({self._y._text()} + {step})"

    def _y_extent(self) -> str:
        return (self._tensor.dim1() if self._has_z else self._tensor.dim1_dim2())._text()

    def _guard(self, y: str) -> AbstractContextManager[None]:
        mode = self._sampler.address_mode_y
        if mode is AddressModeY.NONE:
            return nullcontext()
        condition = f"{y} >= 0" if mode is AddressModeY.SKIP_LESS_THAN_ZERO else f"{y} < {self._y_extent()}"
        return self._writer._code.nested(f"if ({condition})")

    def _buffer(self, part: Tile, column: int, y: str | None) -> str:
        tensor, stored = self._tensor, self._tensor.info.data_type
        terms = [self._storage]
        if self._sampler.add_offset:
            terms.append(tensor.offset_first_element_in_bytes()._text())
        if not self._x._holds(0):
            terms.append(f"(long){self._x._text()} * {stored.size}")
        if column:
            terms.append(f"{column * stored.size}")
        if y is not None:
            terms.append(f"(long){y} * {tensor.stride1()._text()}")
        if self._has_z and not self._z._holds(0):
            terms.append(f"(long){self._z._text()} * {tensor.stride2()._text()}")
        if not self._batch._holds(0):
            terms.append(f"(long){self._batch._text()} * {tensor.stride3()._text()}")
        return _move(part, stored, "__global", " + ".join(terms), self._is_load, self._sampler.aligned)

    def _image(self, part: Tile, y: str | None) -> str:
        terms = [y or "0"]
        if self._has_z and not self._z._holds(0):
            terms.append(f"{self._z._text()} * {self._y_extent()}")
        if not self._batch._holds(0):
            planes = f" * {self._tensor.dim2()._text()}" if self._has_z else ""
            terms.append(f"{self._batch._text()} * {self._y_extent()}{planes}")
        position = f"(int2)((int)({self._x._text()} >> 2), (int)({' + '.join(terms)}))"
        kind = "f" if part.data_type is DataType.FP32 else "h"
        if not self._is_load:
            return f"write_image{kind}({self._storage}, {position}, {part._text()});"
        return f"{part._text()} = read_image{kind}({self._storage}, {position});"  # `_guard` keeps the border.


class Array:
    """Elements that are indexed at run time: in local memory, which a work-group shares, or in a work-item's own.

    A row of several elements must start at a multiple of its width.
    """

    def __init__(
        self, writer: ArithmeticWriter, variable: Variable, data_type: DataType, length: int, space: str
    ) -> None:
        self.data_type = data_type
        self.length = length
        self._writer, self._variable, self._space = writer, variable, space

    def load(self, index: Tile | int, width: int = 1) -> Tile:
        info = TileInfo(self.data_type, width)
        address = self._address(index, width, "Array.load")
        tile = self._writer._temporary(info)
        self._writer._code.write(_move(tile, self.data_type, self._space, address, True, True))
        return tile

    def store(self, index: Tile | int, row: Tile | float) -> None:
        row = self._writer._source(row, self.data_type, "Array.store: row")
        if row.data_type is not self.data_type or row.height != 1:
            raise Error(f"Array.store: row is {row!r}; it takes one row of {self.data_type.name}")
        address = self._address(index, row.width, "Array.store")
        self._writer._code.write(_move(row, self.data_type, self._space, address, False, True))

    def _address(self, index: Tile | int, width: int, what: str) -> str:
        self._writer._code.check_visible(self._variable, f"{what}: the array")
        if width == 3 or width > self.length:
            raise Error(f"{what}: the width is {width}; it takes a power of two, at most the length {self.length}")
        if not isinstance(index, Tile) and whole_number(index, f"{what}: index", 0, self.length - width) % width:
            raise Error(f"{what}: index is {index}; it takes a multiple of the width, {width}")
        return f"{self._variable.name} + {coordinate(self._writer, index, f'{what}: index')._text()}"


def _move(row: Tile, stored: DataType, space: str, address: str, is_load: bool, aligned: bool) -> str:
    """The statement that moves one row to or from `address`."""
    count = row.width if row.width > 1 else ""
    if row.data_type is not stored and aligned and row.width >= 4:
        return _move_halves(row, space, address, is_load)
    if row.data_type is not stored:
        # These built-ins convert float16 even on devices that can't compute with it.
        function = f"_half{count}"
    elif aligned or row.width == 1:
        place = f"*({space} {type_name(stored, row.width)}*)({address})"
        return f"{row._text()} = {place};" if is_load else f"{place} = {row._text()};"
    else:
        function = f"{count}"
    pointer = f"({space} {type_name(stored)}*)({address})"
    return (
        f"{row._text()} = vload{function}(0, {pointer});"
        if is_load
        else f"vstore{function}({row._text()}, 0, {pointer});"
    )


def _move_halves(row: Tile, space: str, address: str, is_load: bool) -> str:
    """By way of whole words: NVIDIA's `vloada_half` and `vstorea_half` move only two bytes at a time."""
    words = type_name(DataType.UINT32, row.width // 2)
    place, halves = f"*({space} {words}*)({address})", "(__private half*)&words"
    if is_load:
        return f"{{ {words} words = {place}; {row._text()} = vloada_half{row.width}(0, {halves}); }}"
    return f"{{ {words} words; vstorea_half{row.width}({row._text()}, 0, {halves}); {place} = words; }}"


def _legal_spans(count: int) -> Iterator[tuple[int, int]]:
    """Cut `count` columns into vectors, the widest first."""
    start = 0
    while start < count:
        stop = start + max(width for width in WIDTHS if width <= count - start)
        yield start, stop
        start = stop
