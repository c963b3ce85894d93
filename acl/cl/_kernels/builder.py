"""An operator's kernels under construction: a writer, and what each of its arguments stands for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acl import ckw
from acl.ckw import Tile
from acl.cl._kernels.memory import WIDEST, Layout, Memory, lanes, tile_type, widest_dividing
from acl.cl._kernels.sizes import simplest
from acl.core.errors import Error
from acl.core.sizes import Late, Real, Size, ceil_div, float32, identity, maximum
from acl.core.strides import Shape, Strides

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
    largest_buffer: int


class Address(NamedTuple):
    """An argument that is a tensor's buffer, or else where in that it starts."""

    number: int
    is_buffer: bool


class Launch(NamedTuple):
    """A kernel, its range, and for each of its arguments an `Address`, a constant array or a number."""

    kernel: ckw.Kernel
    size: int
    arguments: list[Any]


class _Writer(ckw.KernelWriter):
    """A number that varies becomes an argument where a plain one would be a literal."""

    def __init__(self) -> None:
        super().__init__()
        self.bindings: dict[str, Any] = {}
        self._numbers: dict[object, Tile] = {}

    def bind(self, kind: str, value: Any) -> str:
        name = f"{kind}{len(self.bindings)}"
        self.bindings[name] = value
        return name

    def argument(self, kind: str, value: Any, data_type: ckw.DataType) -> Tile:
        return self.declare_scalar_argument(self.bind(kind, value), data_type)

    def constant(self, values: Any, data_type: ckw.DataType | str) -> Tile:
        if type(values) in (Size, Real):
            return self._source(values, ckw.DataType(data_type), "constant")
        return super().constant(values, data_type)

    def _source(self, value: object, data_type: ckw.DataType, what: str) -> Tile:
        value = simplest(value)
        if type(value) not in (Size, Real):
            return super()._source(value, data_type, what)
        key = identity(value), data_type
        if key not in self._numbers:
            self._numbers[key] = self.argument("size", value, data_type)
        return self._numbers[key]


class Builder:
    """Tensors are known by their numbers, which index `layouts`. Every range has one dimension."""

    def __init__(self, target: Target, layouts: list[Layout], largest_index: int) -> None:
        """Temporaries are added to `layouts`."""
        self.target, self._layouts = target, layouts
        self.index_dtype = np.dtype(np.int32 if largest_index <= _LARGEST_INT32_EXTENT else np.int64)
        self.index_type = tile_type(self.index_dtype)
        self.launches: list[Launch] = []
        self._begin()

    def _begin(self) -> None:
        self.writer = _Writer()
        self._memories: dict[int, Memory] = {}
        self._tables: dict[object, Memory] = {}
        self._scalars: dict[object, Tile] = {}
        self._variables = 0
        self._range = (0, 1)

    def next_kernel(self, name: str) -> None:
        """End the kernel so far, under that name. The next has a new `writer`, so no tile or `Memory` carries over."""
        count, size = self._range
        kernel = self.writer.emit_kernel(name, (size,))
        self.launches.append(Launch(kernel, count * size, [self.writer.bindings[x.name] for x in kernel.arguments]))
        self._begin()

    def temporary(self, shape: Shape, dtype: Any, *, from_weights: bool = False) -> int:
        """The number of a new dense tensor, for one kernel to leave to the next.

        One that is made `from_weights` is a constant too: a model runs only once the kernels that touch nothing else.
        """
        layout = Layout.contiguous(shape, np.dtype(dtype))._replace(has_offset=True, is_constant=from_weights)
        if self.index_dtype == np.int32 and math.prod(shape) > _LARGEST_INT32_EXTENT:
            raise Error(f"acl.cl has no room for a temporary tensor of shape {shape}; work in smaller batches")
        self._layouts.append(layout)
        return len(self._layouts) - 1

    def layout(self, number: int) -> Layout:
        return self._layouts[number]

    def part(self, whole: Memory, shape: Shape, strides: Strides, first: int) -> int:
        """A number, within this kernel, for the elements of a tensor that have those strides from the `first` on."""
        layout = Layout.of_view(shape, whole.layout.dtype, strides, 0, is_aligned=True)
        layout = layout._replace(
            alignment=widest_dividing(whole.layout.alignment, first), has_offset=whole.layout.has_offset
        )
        number = -1 - len(self._memories)
        self._memories[number] = whole.part(layout, self.count(first))
        return number

    def is_constant(self, number: int) -> bool:
        """Whether it has the same elements on every run, as a model's weights do."""
        return self._layouts[number].is_constant

    def tensor(self, number: int) -> Memory:
        if number not in self._memories:
            writer, layout, start, words = self.writer, self._layouts[number], None, None
            if layout.has_offset:
                start = writer.argument("start", Address(number, False), ckw.DataType.INT64)
            if self.target.is_gpu and layout.dtype.itemsize == 1:
                words = Memory(writer, writer.bind("words", Address(number, True)), layout.as_words, start)
            self._memories[number] = Memory(writer, writer.bind("tensor", Address(number, True)), layout, start, words)
        return self._memories[number]

    def tensors(self, numbers: Sequence[int | None]) -> list[Any]:
        return [None if number is None else self.tensor(number) for number in numbers]

    def table(self, array: np.ndarray) -> Memory:
        """A constant array, which is uploaded once for the plan. One that `late` made is known only as flat."""
        is_late = type(array) is Late
        key = identity(array) if is_late else (array.dtype, array.shape, array.tobytes())
        if key not in self._tables:
            layout = Layout.contiguous((WIDEST,) if is_late else array.shape, array.dtype)
            self._tables[key] = Memory(self.writer, self.writer.bind("table", array), layout)
        return self._tables[key]

    def look_up(self, table: np.ndarray, indices: Tile) -> Tile:
        memory = self.table(table)
        return ckw.concatenate([memory.load(index) for index in lanes(indices)])

    def scalar(self, key: object, value: Any) -> Tile:
        """A NumPy scalar, passed as an argument so that another value needs no other program. `key` names it."""
        return self._scalar(key, value.item(), tile_type(value.dtype))

    def real(self, key: object, value: float) -> Tile:
        """Likewise, as float32, a Python number that may vary."""
        return self._scalar(key, float32(value), ckw.DataType.FP32)

    def _scalar(self, key: object, value: float, data_type: ckw.DataType) -> Tile:
        if key not in self._scalars:
            value = int(value) if type(value) is bool else value
            if len(self._scalars) >= _MOST_SCALARS:
                return self.writer.constant(value, data_type)
            self._scalars[key] = self.writer.argument("scalar", value, data_type)
        return self._scalars[key]

    def variable(self, name: str, data_type: ckw.DataType, width: int, value: Tile | float, height: int = 1) -> Tile:
        self._variables += 1
        return self.writer.declare_tile(f"{name}{self._variables}", ckw.TileInfo(data_type, height, width), value)

    def index(self, value: Tile | int) -> Tile:
        return value if isinstance(value, Tile) else self.writer.constant(value, self.index_type)

    def work_item(self, count: int) -> Tile:
        """Run `count` work-items, rounded up to whole groups, and give this one's number."""
        size = self.target.largest_group
        self._range = maximum(ceil_div(count, size), 1), size
        return self.writer.global_id(0, self.index_type)

    def first_of(self, size: int, each: int) -> Tile:
        """Share out `size` elements, `each` to a work-item, and give this one's first. Spare work-items return."""
        first = self.work_item(size // each) * each
        with self.writer.op_if(first, ">=", self.count(size)):
            self.writer.op_return()
        return first

    def count(self, size: int) -> Tile:
        """A size as an argument even if it is fixed. That costs nothing for a bound, and more kernels are alike."""
        return self.writer.argument("count", size, self.index_type)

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
