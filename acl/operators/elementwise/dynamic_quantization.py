"""ONNX's DynamicQuantizeLinear, in two steps: the scale and offset that suit a tensor, and then its codes."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.sizes import ceil_div, maximum
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, workspace

_CHUNK = 4096
_RANGES = MicroKernel("fp32_range", lambda _: True, "dynamic_quantization.ranges")


class DynamicScaling(Operator):
    """float32 [scale, offset], with which uint8 codes span zero and the float32 `x`. NaN is passed over."""

    kernels = (MicroKernel("fp32_dynamic_scaling", lambda _: True, "dynamic_quantization.scaling"),)

    def __init__(self, x: TensorInfo) -> None:
        self.inputs, self.outputs = (x,), (TensorInfo((2,), "float32"),)

    def plan(self, strides: Sequence[Strides]) -> Program:
        count = self.inputs[0].size
        chunks = ceil_div(count, _CHUNK)
        ranges = _RANGES.plan({"count": count, "size": _CHUNK}, window=[maximum(chunks, 1)], nanoseconds=count / 20)
        scaling = self.kernel.plan({"count": 2 * chunks, "size": 0}, window=[1], nanoseconds=chunks)
        return Program([(ranges, [Slot(0), workspace()]), (scaling, [workspace(), Slot(1)])], 8 * chunks + 8)


class DynamicCodes(Operator):
    """The uint8 codes of `x` under its own `DynamicScaling`."""

    kernels = (MicroKernel("u8_dynamic_quantize", lambda _: True, "dynamic_quantization.codes"),)

    def __init__(self, x: TensorInfo, scaling: TensorInfo) -> None:
        self.inputs, self.outputs = (x, scaling), (TensorInfo(x.shape, "uint8"),)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        count = self.inputs[0].size
        return self.kernel.plan(
            {"count": count, "size": _CHUNK}, window=[ceil_div(count, _CHUNK)], nanoseconds=count / 8
        )
