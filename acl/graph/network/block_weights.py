"""Keep weights narrow that a file has in ONNX's own blocks: DequantizeLinear and then MatMul become MatMulNBits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from acl.core.sizes import ceil_div, round_up
from acl.graph.ir.symbols import FLOAT16, FLOAT32, Symbol, stored
from acl.graph.network.nodes import Node, Subgraph


def fuse(nodes: Sequence[Node], constants: dict[str, Symbol], outputs: Sequence[str]) -> list[Node]:
    """Changes `constants` in place. Those that are laid out anew keep their names, so each must have one reader."""
    return _fused(nodes, constants, Counter([*outputs, *_reads(nodes)]))


def _reads(nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        yield from node.inputs
        for body in node.attributes.values():
            if isinstance(body, Subgraph):
                yield from (*body.outputs, *_reads(body.nodes))


def _fused(nodes: Sequence[Node], constants: dict[str, Symbol], reads: Counter[str]) -> list[Node]:
    sources = {node.outputs[0]: node for node in nodes if _gives_blocks(node, constants, reads)}
    result, gone = [], set()
    for node in nodes:
        if node.op == "MatMul" and len(node.inputs) == 2 and (source := sources.get(node.inputs[1])):
            gone.add(source.outputs)
            form, inputs = _lay_out(source, constants), (node.inputs[0], *source.inputs)
            result.append(node._replace(op="com.microsoft.MatMulNBits", inputs=inputs, attributes=form))
            continue
        if node.op == "com.microsoft.MatMulBnb4":
            # Its codes are a vector, and only a matrix counts as weights, which all traces share once they are packed.
            for name in constants.keys() & node.inputs[1:2]:
                constants[name] = stored(constants[name].value().reshape(1, -1))
        bodies = {
            key: body._replace(nodes=tuple(_fused(body.nodes, constants, reads)))
            for key, body in node.attributes.items()
            if isinstance(body, Subgraph)
        }
        result.append(node._replace(attributes=node.attributes | bodies) if bodies else node)
    return [node for node in result if node.outputs not in gone]


def _gives_blocks(node: Node, constants: dict[str, Symbol], reads: Counter[str]) -> bool:
    """Whether it dequantizes a constant matrix, in blocks along the depth, for one reader."""
    size, names = node.attributes.get("block_size"), list(filter(None, node.inputs))
    if node.op != "DequantizeLinear" or not isinstance(size, int) or size < 16 or size % 16:
        return False
    if node.attributes.get("axis") not in (0, -2) or node.attributes.get("output_dtype") or len(names) < 2:
        return False
    if any(name not in constants for name in names) or any(reads[name] != 1 for name in (*names, *node.outputs)):
        return False
    codes, scales, *zero_points = (constants[name] for name in names)
    if codes.ndim != 2 or codes.is_empty or codes.shape[0] < size or scales.dtype not in (FLOAT32, FLOAT16):
        return False
    # With no zero points, signed codes are centred as MatMulNBits' are, and unsigned ones are not.
    types = ("int8", "uint8") if zero_points else ("int8",)
    shape = (ceil_div(codes.shape[0], size), codes.shape[1])
    has_shapes = all(each.shape == shape for each in (scales, *zero_points))
    return has_shapes and codes.dtype.name in types and all(each.dtype == codes.dtype for each in zero_points)


def _lay_out(node: Node, constants: dict[str, Symbol]) -> dict[str, int]:
    """Gives the attributes of MatMulNBits. A file's 4-bit codes arrive in bytes, so their values tell their width."""
    codes, scales, *zero_points = filter(None, node.inputs)
    arrays = [constants[name].value() for name in (codes, *zero_points)]
    (depth, columns), block_size, is_signed = arrays[0].shape, node.attributes["block_size"], arrays[0].dtype == np.int8
    lowest = -8 if is_signed else 0
    bits = 4 if all(lowest <= array.min() and array.max() < lowest + 16 for array in arrays) else 8
    offset = 2 ** (bits - 1) if is_signed else 0
    constants[codes] = stored(_rows_of_codes(arrays[0], offset, bits, block_size))
    constants[scales] = stored(constants[scales].value().T.copy())
    for name in zero_points:
        constants[name] = stored(_rows_of_codes(arrays[1], offset, bits, 8 // bits))
    return {"K": depth, "N": columns, "bits": bits, "block_size": block_size}


def _rows_of_codes(codes: np.ndarray, offset: int, bits: int, unit: int) -> np.ndarray:
    """Each column as a row of unsigned codes, padded to whole units and packed."""
    padded = np.zeros((round_up(len(codes), unit), codes.shape[1]), np.uint8)
    np.add(codes.view(np.uint8), np.uint8(offset), out=padded[: len(codes)])
    packed = padded if bits == 8 else padded[::2] | padded[1::2] << 4
    return packed.T.copy()
