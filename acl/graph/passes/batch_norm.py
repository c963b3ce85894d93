"""Fold batch normalisation, and other per-channel scales and shifts, into the convolution before them."""

from __future__ import annotations

import numpy as np

from acl.graph.formulas import along
from acl.graph.network.nodes import Network, Node

Constants = dict[str, np.ndarray]


def _affine(node: Node, source: str, constants: Constants, rank: int, channels: int) -> tuple[np.ndarray, ...] | None:
    """The factor and shift per channel that the node applies to `source`, if that is all it does."""
    others = [constants.get(name) for name in node.inputs if name != source]
    arrays = [array.astype(np.float64) for array in others if array is not None]
    if len(arrays) != len(node.inputs) - 1:
        return None
    if node.op == "BatchNormalization" and node.inputs[0] == source and [a.shape for a in arrays] == [(channels,)] * 4:
        gamma, beta, mean, variance = arrays
        factor = gamma / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        return factor, beta - mean * factor
    per_channel = (1, channels, *[1] * (rank - 2))
    if node.op in ("Mul", "Add") and len(arrays) == 1 and arrays[0].shape in (per_channel, per_channel[1:]):
        return (arrays[0].ravel(), np.zeros(channels)) if node.op == "Mul" else (np.ones(channels), arrays[0].ravel())
    return None


def _absorb(conv: Node, node: Node, constants: Constants) -> Node | None:
    weights, bias = (constants.get(name) for name in (*conv.inputs, "")[1:3])
    axis = int(conv.op == "ConvTranspose")
    if (
        weights is None
        or weights.ndim < 3
        or weights.dtype.kind != "f"
        or (axis and conv.attributes.get("group", 1) != 1)
    ):
        return None
    channels = weights.shape[axis]
    if any(conv.inputs[2:]) and (bias is None or bias.shape != (channels,)):
        return None
    if not (affine := _affine(node, conv.outputs[0], constants, weights.ndim, channels)):
        return None
    factor, shift = affine
    names = [f"\0{node.outputs[0]}/{part}" for part in ("weights", "bias")]
    wide = np.promote_types(weights.dtype, np.float32)
    constants[names[0]] = (weights * along(factor.astype(wide), axis, weights.ndim)).astype(weights.dtype, copy=False)
    constants[names[1]] = (shift if bias is None else bias * factor + shift).astype(weights.dtype)
    return conv._replace(inputs=(conv.inputs[0], *names), outputs=node.outputs[:1])


def fold(network: Network) -> Network:
    reads, constants = network.count_reads(), network.constants
    nodes: list[Node] = []
    open_convolutions: dict[str, int] = {}  # By output name, those with one reader.
    for node in network.nodes:
        index = next((open_convolutions[name] for name in node.inputs if name in open_convolutions), None)
        with np.errstate(all="ignore"):
            folded = None if index is None else _absorb(nodes[index], node, constants)
        if index is not None and folded:
            for name in (*nodes[index].inputs[1:], *node.inputs):
                reads[name] = reads.get(name, 1) - 1
                if not reads[name]:
                    constants.pop(name, None)
            nodes[index] = node = folded
        else:
            index = len(nodes)
            nodes.append(node)
        if node.op in ("Conv", "ConvTranspose") and reads.get(node.outputs[0]) == 1:
            open_convolutions[node.outputs[0]] = index
    return network._replace(nodes=nodes)
