"""The kernel writer: arguments, memory, control flow and the finished source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from acl.ckw import _text
from acl.ckw._arithmetic import ArithmeticWriter
from acl.ckw._code import Variable
from acl.ckw._kernel import PREAMBLE, ArgumentType, Kernel, KernelArgument
from acl.ckw._memory import Array, Transfer, coordinate
from acl.ckw._operations import COMPARISONS, AssignmentOp, BinaryOp, result_type
from acl.ckw._tensor import TensorComponentType, TensorInfo, TensorOperand, TensorSampler, TensorStorageType
from acl.ckw._tile import Tile, TileInfo
from acl.ckw._types import DataType, choose, expect, type_name, whole_number
from acl.core.errors import Error

Index = Tile | int

_TENSOR_SUFFIXES = [member.suffix for kind in (TensorComponentType, TensorStorageType) for member in kind]


class KernelWriter(ArithmeticWriter):
    """Builds the OpenCL C source of one kernel. Every call is checked, then writes its statements at once."""

    def __init__(self) -> None:
        super().__init__()
        self._tensors: list[TensorOperand] = []
        self._scalars: list[KernelArgument] = []
        self._uses_raw_code = False

    @property
    def id_space(self) -> int:
        """The number in the prefix of the names that are declared now. Each block has its own."""
        return self._code.id_space

    def new_id_space(self) -> int:
        """Move to an id space that was never used, in which every name is free."""
        return self._code.new_id_space()

    def declare_tensor_argument(self, name: str, info: TensorInfo, *, offset: Tile | None = None) -> TensorOperand:
        """`offset` is a scalar argument to stand for `offset_first_element_in_bytes`, which has only 32 bits."""
        what = "declare_tensor_argument"
        expect(TensorInfo, info, f"{what}: info")
        if info.id >= 0 and any(tensor.info.id == info.id for tensor in self._tensors):
            raise Error(f"{what}: the id is {info.id}, which another tensor has")
        if offset is not None:
            offset = coordinate(self, offset, f"{what}: offset")
            if offset._variable is not None and offset._variable.is_writable:
                raise Error(f"{what}: offset is {offset!r}; it takes a scalar argument or a constant")
        full_name = self._code.claim(name, _TENSOR_SUFFIXES, what)
        self._tensors.append(TensorOperand(self, name, full_name, info, offset))
        return self._tensors[-1]

    def declare_scalar_argument(self, name: str, data_type: DataType | str) -> Tile:
        """A number that the caller passes, so that it can change without a new kernel."""
        what = "declare_scalar_argument"
        data_type = choose(DataType, data_type, f"{what}: data_type")
        if data_type in (DataType.BOOL, DataType.FP16):
            raise Error(f"{what}: data_type is {data_type.name}, which OpenCL doesn't pass to kernels")
        full_name = self._code.claim(name, (), what)
        self._scalars.append(KernelArgument(ArgumentType.SCALAR, name, full_name, data_type))
        return self._new_tile(Variable(full_name, self._code.root, is_writable=False), TileInfo(data_type))

    def declare_array(self, name: str, data_type: DataType | str, length: int, *, local: bool = False) -> Array:
        """An array that isn't initialised: a work-item's own, or with `local` one that its work-group shares."""
        what = "declare_array"
        data_type = choose(DataType, data_type, f"{what}: data_type")
        length = whole_number(length, f"{what}: length", 1)
        if data_type is DataType.BOOL:
            raise Error(f"{what}: data_type is BOOL, which has no fixed size in OpenCL; use UINT8")
        if local and self._code.block is not self._code.root:
            raise Error(f"{what}: OpenCL takes a local array only outside every block")
        variable = Variable(self._code.claim(name, (), what), self._code.block)
        space = "__local" if local else "__private"
        alignment = f"__attribute__((aligned({16 * data_type.size})))"
        self._code.write(f"{space} {type_name(data_type)} {variable.name}[{length}] {alignment};")
        return Array(self, variable, data_type, length, space)

    def op_load(
        self,
        tile: Tile,
        tensor: TensorOperand,
        sampler: TensorSampler,
        x: Index,
        y: Index = 0,
        z: Index = 0,
        batch: Index = 0,
    ) -> None:
        """Read row r of `tile` from `y + r`. Coordinates count elements. An FP32 tile can read an FP16 tensor."""
        Transfer(self, "op_load", tile, tensor, sampler, (x, y, z, batch)).write()

    def op_store(
        self,
        tensor: TensorOperand,
        tile: Tile,
        sampler: TensorSampler,
        x: Index,
        y: Index = 0,
        z: Index = 0,
        batch: Index = 0,
    ) -> None:
        Transfer(self, "op_store", tile, tensor, sampler, (x, y, z, batch)).write()

    def op_load_dilated(
        self,
        tile: Tile,
        tensor: TensorOperand,
        sampler: TensorSampler,
        x: Index,
        y: Index = 0,
        z: Index = 0,
        batch: Index = 0,
        dilation_x: Index = 1,
        dilation_y: Index = 1,
    ) -> None:
        """Read row r from `y + r * dilation_y`. A row is one vector, so `dilation_x` must be the constant 1."""
        self._check_dilation_x(dilation_x, "op_load_dilated")
        Transfer(self, "op_load_dilated", tile, tensor, sampler, (x, y, z, batch), dilation_y).write()

    def op_store_dilated(
        self,
        tensor: TensorOperand,
        tile: Tile,
        sampler: TensorSampler,
        x: Index,
        y: Index = 0,
        z: Index = 0,
        batch: Index = 0,
        dilation_x: Index = 1,
        dilation_y: Index = 1,
    ) -> None:
        self._check_dilation_x(dilation_x, "op_store_dilated")
        Transfer(self, "op_store_dilated", tile, tensor, sampler, (x, y, z, batch), dilation_y).write()

    def op_load_indirect(
        self,
        tile: Tile,
        tensor: TensorOperand,
        sampler: TensorSampler,
        x: Index,
        y: Tile,
        z: Index = 0,
        batch: Index = 0,
    ) -> None:
        """Read row r from `y[r]`, where `y` is one column."""
        Transfer(self, "op_load_indirect", tile, tensor, sampler, (x, y, z, batch)).write()

    def op_if(
        self, lhs: Tile | float, op: BinaryOp | str | None = None, rhs: Tile | float | None = None
    ) -> AbstractContextManager[None]:
        """`with writer.op_if(x < 3):`, or `with writer.op_if(x, "<", 3):`."""
        return self._code.branch(f"if ({self._condition(lhs, op, rhs, 'op_if')})")

    def op_else_if(
        self, lhs: Tile | float, op: BinaryOp | str | None = None, rhs: Tile | float | None = None
    ) -> AbstractContextManager[None]:
        self._code.open_chain("op_else_if")
        return self._code.else_branch(self._condition(lhs, op, rhs, "op_else_if"))

    def op_else(self) -> AbstractContextManager[None]:
        self._code.open_chain("op_else")
        return self._code.else_branch(None)

    def op_for_loop(
        self,
        var: Tile,
        cond_op: BinaryOp | str,
        cond_value: Tile | float,
        update_var: Tile,
        update_op: AssignmentOp | str,
        update_value: Tile | float,
    ) -> AbstractContextManager[None]:
        """`for (; var cond_op cond_value; update_var update_op update_value)`."""
        what = "op_for_loop"
        condition = self._condition(var, choose(BinaryOp, cond_op, f"{what}: cond_op"), cond_value, what)
        update = choose(AssignmentOp, update_op, f"{what}: update_op")
        self._destination(update_var, f"{what}: update_var")
        counter, step = self._scalars_of(BinaryOp.ADD, (update_var, update_value), what)
        return self._code.nested(f"for (; {condition}; {counter._text()} {update.value} {step._text()})")

    def op_range(
        self, start: Index, stop: Index, step: Index = 1, *, unroll: int | None = None
    ) -> AbstractContextManager[Tile]:
        """`with writer.op_range(0, n) as i:` counts like `range`. A step that is a tile must be positive."""
        bounds = self._scalars_of(BinaryOp.ADD, (start, stop, step), "op_range")
        if not bounds[0].data_type.is_integer or bounds[2]._holds(0):
            raise Error(f"op_range: got {start!r}, {stop!r} and {step!r}; it takes integers, and a step other than 0")
        hint = "" if unroll is None else f"#pragma unroll {whole_number(unroll, 'op_range: unroll', 1, 1024)}\n"
        return self._counted_loop(bounds, ">" if not isinstance(step, Tile) and step < 0 else "<", hint)

    def op_return(self) -> None:
        self._code.write("return;")

    def op_barrier(self) -> None:
        """Wait for the whole work-group, and for its writes to local arrays. Every work-item must reach it."""
        self._code.write("barrier(CLK_LOCAL_MEM_FENCE);")

    def op_get_global_id(self, dst: Tile, dim: int) -> None:
        self._destination(dst, "op_get_global_id: dst")
        self._code.write(f"{dst._text()} = {_work_item_id('global', dim, dst.info)};")

    def global_id(self, dim: int, data_type: DataType | str = DataType.INT32) -> Tile:
        """The work-item's position in the whole range, as a new tile."""
        return self._id("global", dim, data_type)

    def local_id(self, dim: int, data_type: DataType | str = DataType.INT32) -> Tile:
        return self._id("local", dim, data_type)

    def group_id(self, dim: int, data_type: DataType | str = DataType.INT32) -> Tile:
        return self._id("group", dim, data_type)

    def op_comment(self, text: str) -> None:
        self._code.write_pure(_text.comment(text))

    def op_print(self, prefix: str, tiles: Sequence[Tile]) -> None:
        """One `printf`: the prefix, then a `name = values` line for each tile."""
        if not isinstance(tiles, list | tuple):
            raise Error(f"op_print: tiles is {tiles!r}; it takes a list of tiles")
        form, values = _text.printf_text(prefix, "op_print: prefix"), []
        for tile in tiles:
            data_type = self._own(tile, "op_print: a tile").data_type
            code, cast = ("%g", "float") if data_type.is_float else ("%ld", "long")
            if data_type is DataType.UINT64:
                code, cast = "%lu", "ulong"
            name = tile._variable.name if tile._variable else "constant"
            form += f"{name} = {_bracketed(_bracketed(code, tile.width), tile.height)}\\n"
            values += [f", ({cast}){row[0, column]._text()}" for row in tile for column in range(tile.width)]
        self._code.write(f'printf("{form}"{"".join(values)});')

    def op_write_raw_code(self, text: str) -> None:
        """Write `text` unchecked. It is the one way to write anything at all, and the kernel records its use."""
        self._code.write(expect(str, text, "op_write_raw_code: text"))
        self._uses_raw_code = True

    def emit_kernel(self, name: str, work_group_size: Sequence[int] | None = None) -> Kernel:
        """The kernel as written so far. With `work_group_size` it runs only in groups of that size."""
        name = _text.kernel_name(name)
        if self._code.block is not self._code.root:
            raise Error("emit_kernel: a block is still open; call it after the `with` statement")
        group = None if work_group_size is None else _work_group(work_group_size)
        attribute = f"__attribute__((reqd_work_group_size{(*group, 1, 1)[:3]}))\n" if group else ""
        arguments = (*(argument for tensor in self._tensors for argument in _arguments(tensor)), *self._scalars)
        parameters = ",".join(f"\n    {argument.declaration}" for argument in arguments) or "void"
        body = "".join(line + "\n" for line in self._code.root.lines(1))
        source = f"{PREAMBLE}\n{attribute}__kernel void {name}({parameters})\n{{\n{body}}}\n"
        return Kernel(name, source, arguments, group, frozenset(self._data_types), self._uses_raw_code)

    def _id(self, kind: str, dim: int, data_type: DataType | str) -> Tile:
        info = TileInfo(data_type)
        return self._temporary(info, [_work_item_id(kind, dim, info)])

    def _check_dilation_x(self, dilation_x: Index, what: str) -> None:
        if not coordinate(self, dilation_x, f"{what}: dilation_x")._holds(1):
            raise Error(f"{what}: dilation_x is {dilation_x!r}; it takes only the constant 1")

    def _scalars_of(self, op: BinaryOp, values: Sequence[object], what: str) -> list[Tile]:
        tiles = self._sources(op, values, DataType.INT32, what)
        result_type(op, [tile.data_type for tile in tiles], what)
        for tile in tiles:
            if (tile.height, tile.width) != (1, 1):
                raise Error(f"{what}: an operand is {tile!r}; it takes scalars")
        return tiles

    def _condition(self, lhs: object, op: object, rhs: object, what: str) -> str:
        if op is None and rhs is None:
            truth = self._own(lhs, f"{what}: the condition")
            if truth.info != TileInfo(DataType.BOOL):
                raise Error(f"{what}: the condition is {truth!r}; it takes a comparison of scalars")
            return truth._text()
        comparison = choose(BinaryOp, op, f"{what}: op")
        if comparison not in COMPARISONS:
            raise Error(f"{what}: op is {comparison.name}; it takes a comparison")
        return f" {comparison.value} ".join(tile._text() for tile in self._scalars_of(comparison, (lhs, rhs), what))

    @contextmanager
    def _counted_loop(self, bounds: Sequence[Tile], comparison: str, hint: str) -> Iterator[Tile]:
        start, stop, step = (bound._text() for bound in bounds)
        variable = self._code.new_temporary()
        i, kind = variable.name, type_name(bounds[0].data_type)
        with self._code.nested(f"{hint}for ({kind} {i} = {start}; {i} {comparison} {stop}; {i} += {step})"):
            variable.block = self._code.block
            yield self._new_tile(variable, bounds[0].info)


def _work_item_id(kind: str, dim: int, info: TileInfo) -> str:
    what = f"the {kind} id"
    if (info.height, info.width) != (1, 1) or not info.data_type.is_integer or info.data_type.size < 4:
        raise Error(f"{what} needs a scalar integer of 32 or 64 bits, not {info}")
    return f"get_{kind}_id({whole_number(dim, f'{what}: dim', 0, 2)})"


def _work_group(size: Sequence[int]) -> tuple[int, ...]:
    if not isinstance(size, list | tuple) or not 1 <= len(size) <= 3:
        raise Error(f"emit_kernel: work_group_size is {size!r}; it takes one to three extents")
    return tuple(whole_number(extent, "emit_kernel: an extent of work_group_size", 1) for extent in size)


def _bracketed(item: str, count: int) -> str:
    return item if count == 1 else f"[{', '.join([item] * count)}]"


def _arguments(tensor: TensorOperand) -> Iterator[KernelArgument]:
    name, info = tensor.name, tensor.info
    for storage in tensor._storages:
        parameter = tensor._full_name + storage.suffix
        yield KernelArgument(ArgumentType.TENSOR_STORAGE, name, parameter, info.data_type, info, storage)
    for component, tile in tensor._components.items():
        yield KernelArgument(ArgumentType.TENSOR_COMPONENT, name, tile._text(), DataType.INT32, info, None, component)
