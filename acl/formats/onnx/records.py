"""What an ONNX file holds. The standard domain is always spelled "", never "ai.onnx"."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

# In the order of TensorProto.DataType, and by NumPy's names where it has them.
_TYPE_NAMES = """
    undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 complex64 complex128
    bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2 int2
    float6e2m3 float6e3m2
""".split()  # noqa: SIM905


def type_name(code: int) -> str:
    return _TYPE_NAMES[code] if 0 <= code < len(_TYPE_NAMES) else f"number {code}"


class Tensor:
    """`data` is a read-only array of that type and shape, dense even if the file's is sparse.

    For int4 and uint4 it is the flat bytes, two codes in each. For any other type that isn't one of NumPy's real
    numbers, it is None.
    """

    __slots__ = ("data", "shape", "type")

    def __init__(self, type: str, shape: tuple[int, ...], data: np.ndarray | None) -> None:
        self.type, self.shape, self.data = type, shape, data

    def array(self) -> np.ndarray | None:
        """`data`, but with each 4-bit code widened to 8 bits."""
        if self.data is None or self.type not in ("int4", "uint4"):
            return self.data
        from acl.formats.nibbles import unpack_nibbles

        return unpack_nibbles(self.data, math.prod(self.shape), self.type == "int4").reshape(self.shape)


class Value:
    """An input or output of a graph, with whatever the file says of it.

    `kind` is "tensor", "sequence", "map", "optional", "sparse tensor" or "opaque", and only a tensor has a type and a
    shape. A size that varies is a name or None.
    """

    __slots__ = ("kind", "name", "shape", "type")

    def __init__(self, name: str, kind: str, type: str | None, shape: tuple[int | str | None, ...] | None) -> None:
        self.name, self.kind, self.type, self.shape = name, kind, type, shape


class Reference:
    """In a function's body, an attribute that stands for one of the function's own."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name


class Node:
    """An attribute is an int, float, str, Tensor, Graph or Value (a type), a list of those, or a Reference."""

    __slots__ = ("attributes", "domain", "inputs", "name", "op", "outputs", "overload")

    def __init__(
        self,
        op: str,
        inputs: list[str],
        outputs: list[str],
        attributes: dict[str, Any],
        name: str,
        domain: str,
        overload: str,
    ) -> None:
        self.op, self.inputs, self.outputs, self.attributes = op, inputs, outputs, attributes
        self.name, self.domain, self.overload = name, domain, overload


class Graph:
    """The nodes are in the file's order, which needn't be one that they can run in."""

    __slots__ = ("initializers", "inputs", "nodes", "outputs")

    def __init__(
        self, nodes: list[Node], inputs: list[Value], outputs: list[Value], initializers: dict[str, Tensor]
    ) -> None:
        self.nodes, self.inputs, self.outputs, self.initializers = nodes, inputs, outputs, initializers


class Function:
    """`defaults` has the attributes that a call may leave out, and `opsets` the body's version of each domain."""

    __slots__ = ("defaults", "inputs", "nodes", "opsets", "outputs")

    def __init__(
        self, nodes: list[Node], inputs: list[str], outputs: list[str], defaults: dict[str, Any], opsets: dict[str, int]
    ) -> None:
        self.nodes, self.inputs, self.outputs, self.defaults, self.opsets = nodes, inputs, outputs, defaults, opsets


class Model:
    """`functions` are by domain, name and overload. `metadata` is the file's text by key."""

    __slots__ = ("functions", "graph", "ir_version", "metadata", "opsets")

    def __init__(
        self,
        graph: Graph,
        opsets: dict[str, int],
        functions: dict[tuple[str, str, str], Function],
        metadata: dict[str, str],
        ir_version: int,
    ) -> None:
        self.graph, self.opsets, self.functions, self.metadata = graph, opsets, functions, metadata
        self.ir_version = ir_version
