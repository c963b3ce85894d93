"""Tensor arguments, their components, and the samplers that say how they are addressed."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from acl.ckw._code import Variable
from acl.ckw._functions import maximum
from acl.ckw._tile import Tile, TileInfo
from acl.ckw._types import DataType, choose, vector_width, whole_number
from acl.core.errors import Error

if TYPE_CHECKING:
    from acl.ckw._arithmetic import ArithmeticWriter

RANK = 5
DYNAMIC = -1


class TensorDataLayout(enum.Enum):
    UNKNOWN = "unknown"
    NHWC = "nhwc"
    NDHWC = "ndhwc"


class TensorComponentType(enum.Enum):
    """A number that describes a tensor. The low hexadecimal digits are dimension indices plus one."""

    OFFSET_FIRST_ELEMENT = 0x01000000
    STRIDE0 = 0x02000001
    STRIDE1 = 0x02000002
    STRIDE2 = 0x02000003
    STRIDE3 = 0x02000004
    STRIDE4 = 0x02000005
    DIM0 = 0x04000001
    DIM1 = 0x04000002
    DIM2 = 0x04000003
    DIM3 = 0x04000004
    DIM4 = 0x04000005
    DIM1xDIM2 = 0x08000032
    DIM2xDIM3 = 0x08000043
    DIM1xDIM2xDIM3 = 0x08000432

    @property
    def suffix(self) -> str:
        return "_" + self.name.lower()

    @property
    def dimensions(self) -> tuple[int, ...]:
        """The dimension whose stride this is, or those whose extents it multiplies."""
        return tuple(int(digit) - 1 for digit in reversed(f"{self.value & 0xFFF:x}") if digit != "0")

    @property
    def is_extent(self) -> bool:
        return self.name.startswith("DIM")


class TensorStorageType(enum.Enum):
    BUFFER_UINT8_PTR = "buffer"
    TEXTURE_2D_READ_ONLY = "read_only"
    TEXTURE_2D_WRITE_ONLY = "write_only"

    @property
    def suffix(self) -> str:
        return "_ptr" if self is TensorStorageType.BUFFER_UINT8_PTR else "_img2d"


class TensorSamplerFormat(enum.Enum):
    """What x, y and z run over."""

    DIM0_DIM1_DIM2 = "dim0_dim1_dim2"
    DIM0_DIM1xDIM2_1 = "dim0_dim1xdim2_1"


class AddressModeX(enum.Enum):
    NONE = "none"
    OVERLAPPING_MIN = "overlapping_min"


class AddressModeY(enum.Enum):
    NONE = "none"
    CLAMP_TO_BORDER_MAX_ONLY = "clamp_to_border_max_only"
    SKIP_LESS_THAN_ZERO = "skip_less_than_zero"


class AddressModeZ(enum.Enum):
    NONE = "none"


@dataclass(frozen=True, init=False)
class TensorInfo:
    """`shape` has up to five extents, innermost first, with -1 for one that is known only at run time.

    `id` ties the kernel's arguments to the caller's tensor.
    """

    data_type: DataType
    shape: tuple[int, ...]
    data_layout: TensorDataLayout
    id: int

    def __init__(
        self,
        data_type: DataType | str,
        shape: Sequence[int] = (DYNAMIC,) * RANK,
        data_layout: TensorDataLayout | str = TensorDataLayout.UNKNOWN,
        id: int = -1,
    ) -> None:
        data_type = choose(DataType, data_type, "TensorInfo: data_type")
        if data_type is DataType.BOOL:
            raise Error("TensorInfo: data_type is BOOL, which has no fixed size in OpenCL; use UINT8")
        if not isinstance(shape, list | tuple) or len(shape) > RANK:
            raise Error(f"TensorInfo: shape is {shape!r}; it takes up to {RANK} extents")
        extents = [whole_number(extent, "TensorInfo: an extent", DYNAMIC) for extent in shape]
        object.__setattr__(self, "data_type", data_type)
        object.__setattr__(self, "shape", (*extents, *[1] * (RANK - len(extents))))
        object.__setattr__(self, "data_layout", choose(TensorDataLayout, data_layout, "TensorInfo: data_layout"))
        object.__setattr__(self, "id", whole_number(id, "TensorInfo: id", -(2**31)))


@dataclass(frozen=True, init=False)
class TensorSampler:
    """How loads and stores find a tensor's elements, and what they do at its edges.

    For buffers, `add_offset` starts at the tensor's `offset_first_element_in_bytes`, and `aligned` promises that
    every row's address is a multiple of the row's size, which lets a GPU move the row in one instruction.
    """

    storage: TensorStorageType
    format: TensorSamplerFormat
    address_mode_x: AddressModeX
    address_mode_y: AddressModeY
    address_mode_z: AddressModeZ
    add_offset: bool
    aligned: bool

    def __init__(
        self,
        storage: TensorStorageType | str = TensorStorageType.BUFFER_UINT8_PTR,
        format: TensorSamplerFormat | str = TensorSamplerFormat.DIM0_DIM1_DIM2,
        address_mode_x: AddressModeX | str = AddressModeX.NONE,
        address_mode_y: AddressModeY | str = AddressModeY.NONE,
        address_mode_z: AddressModeZ | str = AddressModeZ.NONE,
        *,
        add_offset: bool = False,
        aligned: bool = False,
    ) -> None:
        choices: list[tuple[str, type[enum.Enum], object]] = [
            ("storage", TensorStorageType, storage),
            ("format", TensorSamplerFormat, format),
            ("address_mode_x", AddressModeX, address_mode_x),
            ("address_mode_y", AddressModeY, address_mode_y),
            ("address_mode_z", AddressModeZ, address_mode_z),
        ]
        for name, kind, given in choices:
            object.__setattr__(self, name, choose(kind, given, f"TensorSampler: {name}"))
        object.__setattr__(self, "add_offset", bool(add_offset))
        object.__setattr__(self, "aligned", bool(aligned))
        overlaps = self.address_mode_x is AddressModeX.OVERLAPPING_MIN
        if self.storage is not TensorStorageType.BUFFER_UINT8_PTR and (overlaps or add_offset):
            raise Error("TensorSampler: OVERLAPPING_MIN and add_offset are for buffers, but storage is an image")
        if overlaps and aligned:
            raise Error("TensorSampler: OVERLAPPING_MIN moves blocks off their alignment, so it can't be aligned")


class TensorOperand:
    """A tensor argument. Each storage and component becomes a kernel argument when it is first used."""

    def __init__(
        self, writer: ArithmeticWriter, name: str, full_name: str, info: TensorInfo, offset: Tile | None
    ) -> None:
        self.name = name
        self.info = info
        self._writer = writer
        self._full_name = full_name
        self._offset = offset
        self._storages: list[TensorStorageType] = []
        self._components: dict[TensorComponentType, Tile] = {}

    def component(self, component: TensorComponentType | str) -> Tile:
        """A scalar INT32 tile: a literal if it multiplies static extents, else an argument. Strides are in bytes."""
        component = choose(TensorComponentType, component, "component: the component")
        if component is TensorComponentType.OFFSET_FIRST_ELEMENT and self._offset is not None:
            return self._offset
        extents = [self.info.shape[dimension] for dimension in component.dimensions]
        if component.is_extent and DYNAMIC not in extents:
            extent = whole_number(math.prod(extents), f"component: {component.name} of {self.name}", 0)
            return self._writer.constant(extent, DataType.INT32)
        if component not in self._components:
            variable = Variable(self._full_name + component.suffix, self._writer._code.root, is_writable=False)
            self._components[component] = self._writer._new_tile(variable, TileInfo(DataType.INT32))
        return self._components[component]

    def offset_first_element_in_bytes(self) -> Tile:
        return self.component(TensorComponentType.OFFSET_FIRST_ELEMENT)

    def stride0(self) -> Tile:
        return self.component(TensorComponentType.STRIDE0)

    def stride1(self) -> Tile:
        return self.component(TensorComponentType.STRIDE1)

    def stride2(self) -> Tile:
        return self.component(TensorComponentType.STRIDE2)

    def stride3(self) -> Tile:
        return self.component(TensorComponentType.STRIDE3)

    def stride4(self) -> Tile:
        return self.component(TensorComponentType.STRIDE4)

    def dim0(self) -> Tile:
        return self.component(TensorComponentType.DIM0)

    def dim1(self) -> Tile:
        return self.component(TensorComponentType.DIM1)

    def dim2(self) -> Tile:
        return self.component(TensorComponentType.DIM2)

    def dim3(self) -> Tile:
        return self.component(TensorComponentType.DIM3)

    def dim4(self) -> Tile:
        return self.component(TensorComponentType.DIM4)

    def dim1_dim2(self) -> Tile:
        return self.component(TensorComponentType.DIM1xDIM2)

    def dim2_dim3(self) -> Tile:
        return self.component(TensorComponentType.DIM2xDIM3)

    def dim1_dim2_dim3(self) -> Tile:
        return self.component(TensorComponentType.DIM1xDIM2xDIM3)

    def block_start(self, block: Tile, width: int) -> Tile:
        """The x of block number `block` under OVERLAPPING_MIN, where the partial block is the first."""
        shortfall = -self._leftover(vector_width(width, "block_start: width"), "block_start") % width
        return maximum(self._writer._own(block, "block_start: block") * width, shortfall) - shortfall

    def _leftover(self, width: int, what: str) -> int:
        if self.info.shape[0] == DYNAMIC:
            raise Error(f"{what}: OVERLAPPING_MIN needs a static dim0, but that of {self.name} is dynamic")
        return self.info.shape[0] % width

    def _storage(self, storage: TensorStorageType, what: str) -> str:
        if storage not in self._storages:
            if any(other.suffix == storage.suffix for other in self._storages):
                raise Error(f"{what}: one kernel can't both read and write {self.name} as an image")
            self._storages.append(storage)
        return self._full_name + storage.suffix
