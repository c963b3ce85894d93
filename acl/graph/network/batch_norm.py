"""Fold batch normalisation, and other scales and shifts by channel, into the convolution before them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl._kernels.scheduler.pages import Pages
from acl.graph.ir.formulas import along
from acl.graph.ir.symbols import FLOAT16, Constant, Narrowed, Stored, Symbol, View, narrowed, stored, widened
from acl.graph.network.nodes import Node, count_reads

Constants = dict[str, Symbol]


def _affine(node: Node, source: str, constants: Constants, rank: int, channels: int) -> tuple[np.ndarray, ...] | None:
    """The factor and shift per channel that the node applies to `source`, if that is all it does."""
    others = [constants[name] for name in node.inputs if name != source and name in constants]
    if len(others) != len(node.inputs) - 1 or any(x.size > channels or x.dtype.kind != "f" for x in others):
        return None
    arrays = [widened(x).value().astype(np.float64) for x in others]
    epsilon = node.attributes.get("epsilon", 1e-5)
    if node.op == "BatchNormalization" and node.inputs[0] == source and isinstance(epsilon, float):
        if [array.shape for array in arrays] != [(channels,)] * 4:
            return None
        gamma, beta, mean, variance = arrays
        factor = gamma / np.sqrt(variance + epsilon)
        return factor, beta - mean * factor
    if node.op not in ("Mul", "Add") or len(arrays) != 1 or arrays[0].ndim > rank:
        return None
    per_channel = (1, channels, *[1] * (rank - 2))
    if arrays[0].size != 1 and arrays[0].shape not in (per_channel, per_channel[1:]):
        return None
    values = np.broadcast_to(arrays[0].ravel(), channels)
    return (values, np.zeros(channels)) if node.op == "Mul" else (np.ones(channels), values)


def _is_of_floats(weights: Symbol) -> bool:
    """Dequantized weights are left for the integer kernels."""
    while isinstance(weights, View | Narrowed):
        weights = weights.x
    return isinstance(weights, Stored | Constant) and weights.dtype.kind == "f"


def _absorb(conv: Node, node: Node, constants: Constants, pages: Pages) -> Node | None:
    weights, bias = (constants.get(name) for name in (*conv.inputs, "", "")[1:3])
    axis = int(conv.op == "ConvTranspose")
    if weights is None or weights.ndim < 3 or not _is_of_floats(weights) or weights.is_empty:
        return None
    channels = weights.shape[axis]
    if (axis and conv.attributes.get("group", 1) != 1) or (
        any(conv.inputs[2:]) and (not bias or bias.shape != (channels,))
    ):
        return None
    if not (affine := _affine(node, conv.outputs[0], constants, weights.ndim, channels)):
        return None
    (factor, shift), filters = affine, widened(weights).value()
    if (factor != 1).any():
        scaled = pages.take(filters.nbytes).view(filters.dtype).reshape(filters.shape)
        filters = np.multiply(filters, along(factor.astype(filters.dtype), axis, filters.ndim), out=scaled)
    shifts = (widened(bias).value() * factor + shift if bias else shift).astype(filters.dtype)
    if not (np.isfinite(shifts).all() and np.isfinite(filters).all()):
        return None
    names = [f"\0{node.outputs[0]}/{part}" for part in ("weights", "bias")]
    for name, array in zip(names, (filters, shifts), strict=True):
        constants[name] = narrowed(stored(array)) if weights.dtype == FLOAT16 else stored(array)
    return conv._replace(inputs=(conv.inputs[0], *names), outputs=node.outputs[:1])


def fold(given: Sequence[Node], constants: Constants, outputs: Sequence[str]) -> list[Node]:
    reads, pages = count_reads(given, outputs), Pages()
    nodes: list[Node] = []
    open_convolutions: dict[str, int] = {}  # By output name, those with one reader.
    for node in given:
        index = next((open_convolutions[name] for name in node.inputs if name in open_convolutions), None)
        folded = None if index is None or not node.outputs else _absorb(nodes[index], node, constants, pages)
        if index is not None and folded:
            for name in (*nodes[index].inputs[1:], *node.inputs):
                reads[name] -= 1
                if reads[name] <= 0:
                    constants.pop(name, None)
            nodes[index] = node = folded
        else:
            index = len(nodes)
            nodes.append(node)
        if node.op in ("Conv", "ConvTranspose") and reads[node.outputs[0]] == 1:
            open_convolutions[node.outputs[0]] = index
    return nodes
