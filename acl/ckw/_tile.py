"""Tiles: small two-dimensional values, held as one OpenCL vector per row."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

from acl.ckw._code import Variable
from acl.ckw._operations import BinaryOp, ConvertPolicy, Operator, UnaryOp
from acl.ckw._types import DataType, choose, fit, literal, type_name, vector_width, whole_number
from acl.core.errors import Error

MAX_HEIGHT = 4096  # every row is a variable and a statement of its own


@dataclass(frozen=True, init=False)
class TileInfo:
    """`TileInfo(type)` is a scalar, `TileInfo(type, width)` one row, and `TileInfo(type, height, width)` several."""

    data_type: DataType
    height: int
    width: int

    def __init__(self, data_type: DataType | str, *shape: int) -> None:
        if len(shape) > 2:
            raise Error(f"TileInfo: the shape is {shape}; it takes a width, or a height and a width")
        height, width = (1, 1, *shape)[-2:]
        object.__setattr__(self, "data_type", choose(DataType, data_type, "TileInfo: data_type"))
        object.__setattr__(self, "height", whole_number(height, "TileInfo: height", 1, MAX_HEIGHT))
        object.__setattr__(self, "width", vector_width(width, "TileInfo: width"))


@dataclass(frozen=True, init=False)
class ConstantData:
    """The values of a constant tile: a number, one row of numbers, or rows of equal length."""

    rows: tuple[tuple[int | float, ...], ...]
    data_type: DataType

    def __init__(self, rows: Any, data_type: DataType | str) -> None:
        data_type = choose(DataType, data_type, "ConstantData: data_type")
        if not isinstance(rows, list | tuple):
            rows = [rows]
        if not any(isinstance(row, list | tuple) for row in rows):
            rows = [rows]
        if any(not isinstance(row, list | tuple) or len(row) != len(rows[0]) for row in rows):
            raise Error(f"ConstantData: rows is {rows!r}; it takes rows of equal length")
        whole_number(len(rows), "ConstantData: the number of rows", 1, MAX_HEIGHT)
        vector_width(len(rows[0]), "ConstantData: the length of a row")
        values = tuple(tuple(fit(value, data_type, "ConstantData: a value") for value in row) for row in rows)
        object.__setattr__(self, "rows", values)
        object.__setattr__(self, "data_type", data_type)


class Writer(Protocol):
    """What a tile asks of the `KernelWriter` that made it."""

    def op_assign(self, dst: Tile, src: Tile | float) -> None: ...
    def op_binary(self, dst: Tile, op: BinaryOp, first: Tile | float, second: Tile | float) -> None: ...
    def _evaluate(self, op: Operator, values: Sequence[object]) -> Tile: ...
    def _bitcast(self, target: DataType, src: Tile) -> Tile: ...
    def _concatenate(self, tiles: Sequence[Tile]) -> Tile: ...
    def _cast(
        self, dst: Tile | None, target: DataType, src: Tile, policy: ConvertPolicy | str, nearest: bool
    ) -> Tile: ...


def _operator(op: BinaryOp, *, reflected: bool = False) -> Callable[[Tile, Tile | float], Tile]:
    def method(self: Tile, other: Tile | float) -> Tile:
        return self._writer._evaluate(self._meaning(op), (other, self) if reflected else (self, other))

    return method


def _in_place(op: BinaryOp) -> Callable[[Tile, Tile | float], Tile]:
    def method(self: Tile, other: Tile | float) -> Tile:
        self._writer.op_binary(self, self._meaning(op), self, other)
        return self

    return method


def _all_forms(op: BinaryOp) -> tuple[Callable[[Tile, Tile | float], Tile], ...]:
    return _operator(op), _operator(op, reflected=True), _in_place(op)


class Tile:
    """A variable, a constant, or a rectangle of either. A `KernelWriter` makes them.

    Python's operators write their statement at once and give a new tile; `+=` and its kin, and assignment to an
    index, write in place. They mean what they mean in OpenCL C, so `/` and `%` on integers truncate.
    """

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to this class

    def __init__(
        self,
        writer: Writer,
        data_type: DataType,
        variable: Variable | None,
        rows: Sequence[Any],
        columns: range,
        row_width: int,
    ) -> None:
        self._writer = writer
        self._variable = variable  # None for a constant
        self._rows = tuple(rows)  # the name of each row's vector, or a constant's values
        self._columns = columns
        self._row_width = row_width
        self._data_type = data_type

    @property
    def data_type(self) -> DataType:
        return self._data_type

    @property
    def height(self) -> int:
        return len(self._rows)

    @property
    def width(self) -> int:
        return len(self._columns)

    @property
    def info(self) -> TileInfo:
        return TileInfo(self.data_type, self.height, self.width)

    @property
    def is_constant(self) -> bool:
        return self._variable is None

    def row(self, row: int) -> Tile:
        return self[row, :]

    def scalar(self, row: int, column: int) -> Tile:
        return self[row, column]

    def cast(self, data_type: DataType | str, policy: ConvertPolicy | str = "none", *, nearest: bool = False) -> Tile:
        """A copy in another type; see `KernelWriter.op_cast`."""
        return self._writer._cast(None, choose(DataType, data_type, "cast: data_type"), self, policy, nearest)

    def bitcast(self, data_type: DataType | str) -> Tile:
        """The bits of each row, read as another type. The width changes if the elements' size does."""
        return self._writer._bitcast(choose(DataType, data_type, "bitcast: data_type"), self)

    def __getitem__(self, index: int | slice | tuple[int | slice, int | slice]) -> Tile:
        """A view: `tile[row]`, `tile[row, column]`, or slices of either."""
        indices = index if isinstance(index, tuple) else (index, slice(None))
        if len(indices) != 2:
            raise Error(f"a tile's index is {index!r}; it takes a row, or a row and a column")
        rows, columns = _span(indices[0], self.height, "row"), _span(indices[1], self.width, "column")
        vector_width(len(self._columns[columns]), "the width of a view")
        return Tile(
            self._writer, self.data_type, self._variable, self._rows[rows], self._columns[columns], self._row_width
        )

    def __setitem__(self, index: int | slice | tuple[int | slice, int | slice], value: Tile | float) -> None:
        self._writer.op_assign(self[index], value)

    __add__, __radd__, __iadd__ = _all_forms(BinaryOp.ADD)
    __sub__, __rsub__, __isub__ = _all_forms(BinaryOp.SUB)
    __mul__, __rmul__, __imul__ = _all_forms(BinaryOp.MUL)
    __truediv__, __rtruediv__, __itruediv__ = _all_forms(BinaryOp.DIV)
    __mod__, __rmod__, __imod__ = _all_forms(BinaryOp.MOD)
    __and__, __rand__, __iand__ = _all_forms(BinaryOp.BITWISE_AND)
    __or__, __ror__, __ior__ = _all_forms(BinaryOp.BITWISE_OR)
    __xor__, __rxor__, __ixor__ = _all_forms(BinaryOp.BITWISE_XOR)
    __lshift__, __rlshift__, __ilshift__ = _all_forms(BinaryOp.SHIFT_LEFT)
    __rshift__, __rrshift__, __irshift__ = _all_forms(BinaryOp.SHIFT_RIGHT)
    __lt__ = _operator(BinaryOp.LESS)
    __le__ = _operator(BinaryOp.LESS_EQUAL)
    __gt__ = _operator(BinaryOp.GREATER)
    __ge__ = _operator(BinaryOp.GREATER_EQUAL)
    __eq__ = _operator(BinaryOp.EQUAL)  # type: ignore[assignment]
    __ne__ = _operator(BinaryOp.NOT_EQUAL)  # type: ignore[assignment]

    def __neg__(self) -> Tile:
        return self._writer._evaluate(UnaryOp.NEGATE, (self,))

    def __abs__(self) -> Tile:
        return self._writer._evaluate(UnaryOp.FABS, (self,))

    def __invert__(self) -> Tile:
        op = UnaryOp.LOGICAL_NOT if self.data_type is DataType.BOOL else UnaryOp.BITWISE_NOT
        return self._writer._evaluate(op, (self,))

    def __bool__(self) -> NoReturn:
        raise Error("a tile has no value until the kernel runs; use `with writer.op_if(...)`, `&`, `|` or ckw.where")

    def __iter__(self) -> Any:
        return (self[row] for row in range(self.height))

    def __repr__(self) -> str:
        name = self._variable.name if self._variable else "constant"
        return f"<Tile {name}: {self.height} x {self.width} of {self.data_type.name}>"

    def _meaning(self, op: BinaryOp) -> BinaryOp:
        return _ON_BOOLS.get(op, op) if self.data_type is DataType.BOOL else op

    def _text(self, row: int = 0, width: int | None = None) -> str:
        """Row `row` in OpenCL C, broadcast to `width`."""
        held = self._rows[row if self.height > 1 else 0]
        if self._variable is None:
            values = ", ".join(literal(held[column], self.data_type) for column in self._columns)
            return f"(({type_name(self.data_type, width or self.width)})({values}))"
        if self.width != self._row_width:
            held += ".s" + "".join(f"{column:X}" for column in self._columns)
        if width is None or width == self.width:
            return held
        # A bool that is cast straight to a vector would set every bit.
        return f"({type_name(self.data_type, width)}){'(int)' if self.data_type is DataType.BOOL else ''}{held}"

    def _holds(self, value: int) -> bool:
        """Whether this is a constant, and `value` throughout."""
        return self.is_constant and all(row[column] == value for row in self._rows for column in self._columns)


_ON_BOOLS = {
    BinaryOp.BITWISE_AND: BinaryOp.LOGICAL_AND,
    BinaryOp.BITWISE_OR: BinaryOp.LOGICAL_OR,
    BinaryOp.BITWISE_XOR: BinaryOp.NOT_EQUAL,
}


def _span(index: object, extent: int, what: str) -> slice:
    """An index or a slice as a slice. Unlike Python's, one that reaches outside is refused."""
    if isinstance(index, numbers.Integral) or not isinstance(index, slice):
        start = whole_number(index, f"a view's {what}", -extent, extent - 1) % extent
        return slice(start, start + 1)
    for end in (index.start, index.stop):
        if end is not None:
            whole_number(end, f"an end of a view's {what}s", -extent, extent)
    if index.step is not None:
        whole_number(index.step, f"the step of a view's {what}s", 1)
    if not range(extent)[index]:
        raise Error(f"a view's {what}s are {index.start}:{index.stop}; it takes at least one")
    return index
