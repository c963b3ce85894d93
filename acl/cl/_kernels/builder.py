"""One kernel under construction: a writer, and what each of its arguments stands for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from acl import ckw
from acl.ckw import Tile
from acl.cl._kernels.memory import Layout, Memory, lanes, tile_type
from acl.core.errors import Error
from acl.core.sizes import ceil_div

VECTOR_BYTES = 16  # The most that a GPU moves for a work-item in one instruction.

_MOST_SCALARS = 32  # OpenCL promises only 1,024 bytes of arguments.
_LARGEST_INT32_EXTENT = 2**31 - 2**20  # Leaves room for the work-items that round a range up.


class Target(NamedTuple):
    """What a kernel's source depends on in a device."""

    is_gpu: bool
    compute_units: int
    largest_group: int
    divides_exactly: bool
    extensions: frozenset[str]


@dataclass(frozen=True)
class Launch:
    """A kernel and its range. `bindings` has, by argument name, a tensor's number, a constant array or a scalar."""

    kernel: ckw.Kernel
    size: int
    bindings: dict[str, int | np.ndarray | np.generic]


class Builder:
    """Tensors are known by their numbers, which index `layouts`. Every range has one dimension."""

    def __init__(self, target: Target, layouts: Sequence[Layout], largest_index: int) -> None:
        self.writer, self.target = ckw.KernelWriter(), target
        self.index_dtype = np.dtype(np.int32 if largest_index <= _LARGEST_INT32_EXTENT else np.int64)
        self.index_type = tile_type(self.index_dtype)
        self._layouts = layouts
        self._bindings: dict[str, Any] = {}
        self._memories: dict[int, Memory] = {}
        self._tables: dict[tuple[str, bytes], Memory] = {}
        self._scalars: dict[object, Tile] = {}
        self._variables = 0
        self._range = (0, 1)

    def tensor(self, number: int) -> Memory:
        if number not in self._memories:
            layout, words = self._layouts[number], None
            if self.target.is_gpu and layout.dtype.itemsize == 1:
                words = Memory(self.writer, self._bind("words", number), layout.as_words)
            self._memories[number] = Memory(self.writer, self._bind("tensor", number), layout, words)
        return self._memories[number]

    def tensors(self, numbers: Sequence[int | None]) -> list[Any]:
        return [None if number is None else self.tensor(number) for number in numbers]

    def table(self, array: np.ndarray) -> Memory:
        """A constant array, which is uploaded once for the plan."""
        key = f"{array.dtype}{array.shape}", array.tobytes()
        if key not in self._tables:
            name = self._bind("table", np.ascontiguousarray(array))
            self._tables[key] = Memory(self.writer, name, Layout.contiguous(array.shape, array.dtype))
        return self._tables[key]

    def look_up(self, table: np.ndarray, indices: Tile) -> Tile:
        memory = self.table(table)
        return ckw.concatenate([memory.load(index) for index in lanes(indices)])

    def scalar(self, key: object, value: Any) -> Tile:
        """A NumPy scalar, passed as an argument so that another value needs no other program. `key` names it."""
        data_type = tile_type(value.dtype)
        if key not in self._scalars:
            if len(self._scalars) >= _MOST_SCALARS:
                return self.writer.constant(value.item(), data_type)
            name = self._bind("scalar", value.astype(data_type.value))
            self._scalars[key] = self.writer.declare_scalar_argument(name, data_type)
        return self._scalars[key]

    def variable(self, name: str, data_type: ckw.DataType, width: int, value: Tile | float, height: int = 1) -> Tile:
        self._variables += 1
        return self.writer.declare_tile(f"{name}{self._variables}", ckw.TileInfo(data_type, height, width), value)

    def index(self, value: Tile | int) -> Tile:
        return value if isinstance(value, Tile) else self.writer.constant(value, self.index_type)

    def work_item(self, count: int) -> Tile:
        """Run `count` work-items, rounded up to whole groups, and give this one's number."""
        size = self.target.largest_group
        self._range = ceil_div(count, size), size
        return self.writer.global_id(0, self.index_type)

    def first_of(self, size: int, each: int) -> Tile:
        """Share out `size` elements, `each` to a work-item, and give this one's first. Spare work-items return."""
        first = self.work_item(size // each) * each
        with self.writer.op_if(first, ">=", size):
            self.writer.op_return()
        return first

    def work_group(self, count: int, size: int) -> tuple[Tile, Tile]:
        """Run `count` groups of `size`, and give this group's number and the work-item's within it."""
        self._range = count, size
        return self.writer.group_id(0, self.index_type), self.writer.local_id(0, self.index_type)

    def divide_exactly(self, dividend: Tile | float, divisor: Tile | float) -> Tile:
        """A float32 division that rounds as the CPU's does."""
        if not self.target.divides_exactly:
            raise Error("this case needs correctly rounded float32 division, which the device lacks")
        quotient: Any = dividend / divisor
        return quotient

    def finish(self, name: str) -> Launch:
        count, size = self._range
        return Launch(self.writer.emit_kernel(name, (size,)), count * size, self._bindings)

    def _bind(self, kind: str, value: Any) -> str:
        name = f"{kind}{len(self._bindings)}"
        self._bindings[name] = value
        return name
