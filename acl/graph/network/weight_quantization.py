"""`load(weights=...)`: turn the float weights of matrix products into blocks of codes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core.tensor import TensorInfo
from acl.graph.ir.symbols import FLOAT16, FLOAT32, Symbol, stored, widened
from acl.graph.network import joined_products
from acl.graph.network.nodes import Node, Subgraph, count_reads

_BLOCK_SIZE, _FEWEST_WEIGHTS = 32, 1024
_INTEGER_SUMS = 4  # MatMulNBits' accuracy level at which the input is rounded to 8 bits too.


def quantize_weights(
    nodes: Sequence[Node], constants: dict[str, Symbol], outputs: Sequence[str], bits: int
) -> list[Node]:
    """Changes `constants` in place, so that each matrix is freed as soon as it is replaced."""
    reads = count_reads(_all_nodes(nodes), outputs)
    for node in _all_nodes(nodes):
        reads.subtract(node.captures)
        reads.update(name for body in _bodies(node).values() for name in body.outputs)

    def blocks_of(name: str, is_by_rows: bool) -> tuple[str, str] | None:
        names = f"\0{name}/{is_by_rows}/codes", f"\0{name}/{is_by_rows}/scales"
        if names[0] not in constants:
            matrix = widened(constants[name]).value()
            if not np.isfinite(matrix).all():
                return None
            constants.update(zip(names, map(stored, _quantized(matrix if is_by_rows else matrix.T, bits)), strict=True))
        reads[name] -= 1
        if not reads[name]:
            del constants[name]
        return names

    def replaced(node: Node) -> list[Node]:
        if bodies := _bodies(node):
            bodies = {key: body._replace(nodes=tuple(each_replaced(body.nodes))) for key, body in bodies.items()}
            inner = count_reads(_all_nodes([x for body in bodies.values() for x in body.nodes]), [])
            inner.update(name for body in bodies.values() for name in body.outputs)
            captures = tuple(name for name in inner if name in node.captures or name in constants)
            return [node._replace(attributes=node.attributes | bodies, captures=captures)]
        if not _is_plain_product(node) or (weights := constants.get(node.inputs[1])) is None:
            return [node]
        if weights.ndim != 2 or weights.dtype not in (FLOAT32, FLOAT16) or weights.size < _FEWEST_WEIGHTS:
            return [node]
        is_by_rows = bool(node.attributes.get("transB"))
        columns, depth = weights.shape if is_by_rows else weights.shape[::-1]
        if not (blocks := blocks_of(node.inputs[1], is_by_rows)):
            return [node]
        form = {"K": depth, "N": columns, "bits": bits, "block_size": _BLOCK_SIZE, "accuracy_level": _INTEGER_SUMS}
        product = node._replace(op="com.microsoft.MatMulNBits", inputs=(node.inputs[0], *blocks), attributes=form)
        if not any(node.inputs[2:]):
            return [product]
        name = f"\0{node.outputs[0]}/product"
        return [product._replace(outputs=(name,)), Node("Add", (name, node.inputs[2]), node.outputs, {}, node.name)]

    def each_replaced(nodes: Sequence[Node]) -> list[Node]:
        return [new for node in nodes for new in replaced(node)]

    return joined_products.join(each_replaced(nodes), constants, outputs)


def _bodies(node: Node) -> dict[str, Subgraph]:
    return {key: body for key, body in node.attributes.items() if isinstance(body, Subgraph)}


def _all_nodes(nodes: Sequence[Node]) -> list[Node]:
    return [*nodes, *(inner for node in nodes for body in _bodies(node).values() for inner in _all_nodes(body.nodes))]


def _is_plain_product(node: Node) -> bool:
    usual = {"alpha": 1, "beta": 1, "transA": 0}
    is_usual = all(node.attributes.get(name, value) == value for name, value in usual.items())
    return node.op in ("MatMul", "Gemm") and len(node.inputs) >= 2 and is_usual


def _quantized(matrix: np.ndarray, bits: int) -> list[np.ndarray]:
    from acl.operators.narrow import QuantizeBlocks

    operator = QuantizeBlocks(TensorInfo(matrix.shape, FLOAT32), bits=bits, block_size=_BLOCK_SIZE)
    results = [np.empty(info.shape, info.dtype) for info in operator.outputs]
    operator.program().run([np.require(matrix, requirements=["C", "A"]), *results])
    return results
