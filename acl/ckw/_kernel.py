"""A finished kernel: its source, and what to bind to each of its parameters."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from acl.ckw._tensor import TensorComponentType, TensorInfo, TensorStorageType
from acl.ckw._types import DataType, type_name

PREAMBLE = """\
#if defined(cl_khr_fp16)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
#if defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#if defined(cl_arm_printf)
#pragma OPENCL EXTENSION cl_arm_printf : enable
#endif
#pragma OPENCL FP_CONTRACT OFF
"""


class ArgumentType(enum.Enum):
    TENSOR_STORAGE = "tensor_storage"
    TENSOR_COMPONENT = "tensor_component"
    SCALAR = "scalar"


@dataclass(frozen=True)
class KernelArgument:
    type: ArgumentType
    name: str
    """The name that the tensor or scalar was declared with."""
    parameter: str
    """The parameter's name in the source."""
    data_type: DataType
    """The type of a storage's elements, or else of the argument."""
    tensor_info: TensorInfo | None = None
    tensor_storage_type: TensorStorageType | None = None
    tensor_component_type: TensorComponentType | None = None

    @property
    def id(self) -> int:
        """The id in the tensor's info; -1 for a scalar."""
        return self.tensor_info.id if self.tensor_info else -1

    @property
    def declaration(self) -> str:
        if self.tensor_storage_type is None:
            return f"{type_name(self.data_type)} {self.parameter}"
        if self.tensor_storage_type is TensorStorageType.BUFFER_UINT8_PTR:
            return f"__global uchar* {self.parameter}"
        return f"__{self.tensor_storage_type.value} image2d_t {self.parameter}"


@dataclass(frozen=True)
class Kernel:
    name: str
    source_code: str
    arguments: tuple[KernelArgument, ...]
    work_group_size: tuple[int, ...] | None
    data_types: frozenset[DataType]
    """The types that it computes with. FP16 and FP64 need a device that has them."""
    uses_raw_code: bool
