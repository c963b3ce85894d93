"""The part of the writer that declares tiles and computes with them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl.ckw._code import Code, Variable
from acl.ckw._operations import (
    MATMULS,
    BinaryOp,
    ConvertPolicy,
    Operator,
    TernaryOp,
    UnaryOp,
    result_type,
    spell,
    spell_cast,
)
from acl.ckw._tile import ConstantData, Tile, TileInfo
from acl.ckw._types import DataType, choose, expect, fit, type_name, vector_width
from acl.core.errors import Error


class ArithmeticWriter:
    """A source may be a Python number, which takes the type of the tiles beside it. Its height and width must each
    be the destination's, or 1."""

    def __init__(self) -> None:
        self._code = Code()
        self._data_types: set[DataType] = set()

    def declare_tile(self, name: str, info: TileInfo, value: Tile | float | None = None) -> Tile:
        """A new variable, which holds `value`, or else is not initialised."""
        expect(TileInfo, info, "declare_tile: info")
        if value is not None:
            value = self._source(value, info.data_type, "declare_tile: value")
            _check_fits(info, value.data_type, [value], "declare_tile")
        full_name = self._code.claim(name, _row_suffixes(info.height), "declare_tile")
        tile = self._new_tile(Variable(full_name, self._code.block), info)
        for row in range(info.height):
            initial = "" if value is None else f" = {value._text(row, info.width)}"
            self._code.write(f"{type_name(info.data_type, info.width)} {tile._text(row)}{initial};")
        return tile

    def declare_constant_tile(self, data: ConstantData) -> Tile:
        """A tile that has no name: each use of it is a literal."""
        width = len(expect(ConstantData, data, "declare_constant_tile: data").rows[0])
        return Tile(self, data.data_type, None, data.rows, range(width), width)

    def constant(self, values: Any, data_type: DataType | str) -> Tile:
        """Short for `declare_constant_tile(ConstantData(values, data_type))`."""
        return self.declare_constant_tile(ConstantData(values, data_type))

    def op_assign(self, dst: Tile, src: Tile | float) -> None:
        src = self._source(src, self._destination(dst, "op_assign: dst").data_type, "op_assign: src")
        _check_fits(dst.info, src.data_type, [src], "op_assign")
        rows = [src._text(row, dst.width) for row in range(dst.height)]
        if rows != [dst._text(row) for row in range(dst.height)]:  # `tile[0] += 1` ends by assigning a view to itself
            self._assign(dst, rows, [src])

    def op_cast(self, dst: Tile, src: Tile, policy: ConvertPolicy | str = "none", *, nearest: bool = False) -> None:
        """Convert to `dst`'s type. Floats become integers by truncation, or with `nearest` by rounding ties to even."""
        self._cast(dst, self._destination(dst, "op_cast: dst").data_type, src, policy, nearest)

    def op_unary(self, dst: Tile, op: UnaryOp | str, src: Tile | float) -> None:
        self._apply(dst, choose(UnaryOp, op, "op_unary: op"), (src,), "op_unary")

    def op_binary(self, dst: Tile, op: BinaryOp | str, first: Tile | float, second: Tile | float) -> None:
        """`dst = first op second`. The matrix products add to `dst` instead; T marks a transposed operand."""
        op = choose(BinaryOp, op, "op_binary: op")
        if op in MATMULS:
            self._matmul(dst, op, first, second)
        else:
            self._apply(dst, op, (first, second), "op_binary")

    def op_ternary(
        self, dst: Tile, op: TernaryOp | str, first: Tile | float, second: Tile | float, third: Tile | float
    ) -> None:
        """SELECT gives `second` where `third` holds, else `first`. CLAMP takes the value, then its bounds."""
        self._apply(dst, choose(TernaryOp, op, "op_ternary: op"), (first, second, third), "op_ternary")

    def _own(self, tile: object, what: str) -> Tile:
        checked = expect(Tile, tile, what)
        if checked._writer is not self:
            raise Error(f"{what} is {tile!r}, which belongs to another writer")
        if checked._variable is not None:
            self._code.check_visible(checked._variable, what)
        return checked

    def _destination(self, tile: object, what: str) -> Tile:
        checked = self._own(tile, what)
        if checked._variable is None or not checked._variable.is_writable:
            raise Error(f"{what} is {tile!r}; constants and kernel arguments can't be written")
        return checked

    def _source(self, value: object, data_type: DataType, what: str) -> Tile:
        """`value` if it is a tile, else a constant of `data_type`."""
        if isinstance(value, Tile):
            return self._own(value, what)
        return Tile(self, data_type, None, [(fit(value, data_type, what),)], range(1), 1)

    def _sources(self, op: Operator, values: Sequence[object], default: DataType | None, what: str) -> list[Tile]:
        typed = values[:2] if op is TernaryOp.SELECT else values
        shared = next((value.data_type for value in typed if isinstance(value, Tile)), default)
        if shared is None:
            raise Error(f"{what}: no operand is a tile, so the type is unknown; make one with `constant`")
        types = [shared] * len(typed) + [DataType.BOOL]
        return [self._source(value, kind, f"{what}: an operand") for value, kind in zip(values, types, strict=False)]

    def _new_tile(self, variable: Variable, info: TileInfo) -> Tile:
        self._data_types.add(info.data_type)
        names = [variable.name + suffix for suffix in _row_suffixes(info.height)]
        return Tile(self, info.data_type, variable, names, range(info.width), info.width)

    def _temporary(self, info: TileInfo, rows: Sequence[str] | None = None) -> Tile:
        tile = self._new_tile(self._code.new_temporary(), info)
        for row in range(info.height):
            initial = f" = {rows[row]}" if rows else ""
            self._code.write_pure(f"{type_name(info.data_type, info.width)} {tile._text(row)}{initial};")
        return tile

    def _assign(self, dst: Tile, rows: Sequence[str], sources: Sequence[Tile]) -> None:
        if dst.height > 1 and any(src._variable is dst._variable and src._rows != dst._rows for src in sources):
            # Rows are written one by one, and a later one would read what an earlier one has replaced.
            staged = self._temporary(dst.info, rows)
            rows = [staged._text(row) for row in range(dst.height)]
        self._code.write(*(f"{dst._text(row)} = {text};" for row, text in enumerate(rows)))

    def _apply(self, dst: Tile, op: Operator, values: Sequence[object], what: str) -> None:
        sources = self._sources(op, values, self._destination(dst, f"{what}: dst").data_type, what)
        _check_fits(dst.info, result_type(op, [source.data_type for source in sources], what), sources, what)
        self._assign(dst, _spell_rows(op, dst.info, sources), sources)

    def _evaluate(self, op: Operator, values: Sequence[object]) -> Tile:
        """`op` into a new tile."""
        what = f"the operator {op.value}"
        sources = self._sources(op, values, None, what)
        data_type = result_type(op, [source.data_type for source in sources], what)
        info = TileInfo(data_type, max(source.height for source in sources), max(source.width for source in sources))
        _check_fits(info, data_type, sources, what)
        return self._temporary(info, _spell_rows(op, info, sources))

    def _cast(self, dst: Tile | None, target: DataType, src: Tile, policy: ConvertPolicy | str, nearest: bool) -> Tile:
        source = self._own(src, "op_cast: src").data_type
        saturates = choose(ConvertPolicy, policy, "op_cast: policy") is ConvertPolicy.SATURATE
        if saturates and not target.is_integer:
            raise Error(f"op_cast: policy is SATURATE, but the destination is {target.name}; only integers saturate")
        info = TileInfo(target, src.height, src.width) if dst is None else dst.info
        _check_fits(info, target, [src], "op_cast")
        suffix = "_sat" * saturates + "_rte" * (bool(nearest) and source.is_float)
        rows = [
            spell_cast(source, target, info.width, suffix, src._text(row, info.width)) for row in range(info.height)
        ]
        if dst is None:
            return self._temporary(info, rows)
        self._assign(dst, rows, [src])
        return dst

    def _bitcast(self, target: DataType, src: Tile) -> Tile:
        source = self._own(src, "bitcast: the tile").data_type
        width, rest = divmod(src.width * source.size, target.size)
        if rest or DataType.BOOL in (source, target) or (width != src.width and 3 in (width, src.width)):
            raise Error(f"bitcast: a row of {src!r} can't be read as {target.name}")
        info = TileInfo(target, src.height, vector_width(width, "bitcast: the result's width"))
        return self._temporary(info, [f"as_{type_name(target, width)}({src._text(row)})" for row in range(src.height)])

    def _concatenate(self, tiles: Sequence[Tile]) -> Tile:
        first = tiles[0]
        for tile in tiles:
            self._own(tile, "concatenate: a tile")
            if tile.data_type is not first.data_type or tile.height != first.height:
                raise Error(f"concatenate: got {first!r} and {tile!r}; the types and heights must be equal")
        width = vector_width(sum(tile.width for tile in tiles), "concatenate: the result's width")
        rows = (", ".join(tile._text(row) for tile in tiles) for row in range(first.height))
        vectors = [f"({type_name(first.data_type, width)})({row})" for row in rows]
        return self._temporary(TileInfo(first.data_type, first.height, width), vectors)

    def _matmul(self, dst: Tile, op: BinaryOp, first: object, second: object) -> None:
        self._destination(dst, "op_binary: dst")
        a, b = self._own(first, "op_binary: first"), self._own(second, "op_binary: second")
        result_type(op, [dst.data_type, a.data_type, b.data_type], "op_binary")
        if dst._variable in (a._variable, b._variable):
            raise Error(f"op_binary: dst is {dst!r}, which is also an operand of {op.name}")
        left, right = (_elements(tile, form == "T") for tile, form in zip((a, b), op.name.split("_")[1:], strict=True))
        if (len(left), len(left[0]), len(right[0])) != (dst.height, len(right), dst.width):
            raise Error(f"op_binary: the shapes of {a!r} and {b!r} don't give {dst!r} under {op.name}")
        for row, totals in enumerate(_elements(dst, False)):
            for column, total in enumerate(totals):
                for x, ys in zip(left[row], right, strict=True):
                    y = ys[column]
                    self._code.write(
                        f"{total} = fma({x}, {y}, {total});" if dst.data_type.is_float else f"{total} += {x} * {y};"
                    )


def _row_suffixes(height: int) -> list[str]:
    return [f"__{row}" for row in range(height)] if height > 1 else [""]


def _elements(tile: Tile, transposed: bool) -> list[list[str]]:
    rows = [[tile[row, column]._text() for column in range(tile.width)] for row in range(tile.height)]
    return [list(column) for column in zip(*rows, strict=True)] if transposed else rows


def _spell_rows(op: Operator, info: TileInfo, sources: Sequence[Tile]) -> list[str]:
    return [
        spell(op, sources[0].data_type, info.width, [source._text(row, info.width) for source in sources])
        for row in range(info.height)
    ]


def _check_fits(info: TileInfo, data_type: DataType, sources: Sequence[Tile], what: str) -> None:
    if data_type is not info.data_type:
        raise Error(f"{what}: the result is {data_type.name}, but the destination is {info.data_type.name}; cast it")
    for source in sources:
        if source.height not in (1, info.height) or source.width not in (1, info.width):
            raise Error(f"{what}: {source!r} doesn't broadcast to {info.height} x {info.width}")
