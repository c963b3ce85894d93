"""What a TFLite file holds."""

from __future__ import annotations

from typing import Any

import numpy as np


class Tensor:
    """`type` is NumPy's name, where NumPy has one.

    `signature` is the shape with -1 for a size that may vary. `data` is None unless the tensor is a constant; it is
    read-only and dense, and 4-bit codes are widened to 8 bits. A quantized tensor has a scale and a zero point, or
    one of each for every index along `axis`; any other has none. `unread` names what the file says of the tensor that
    the reader doesn't understand, if anything.
    """

    __slots__ = ("axis", "data", "is_variable", "name", "scales", "shape", "signature", "type", "unread", "zero_points")

    def __init__(self, name: str, type: str, shape: tuple[int, ...], signature: tuple[int, ...]) -> None:
        self.name, self.type, self.shape, self.signature = name, type, shape, signature
        self.data: np.ndarray | None = None
        self.scales: np.ndarray | None = None
        self.zero_points: np.ndarray | None = None
        self.axis, self.is_variable, self.unread = 0, False, ""


class Operator:
    """`name` is a builtin's, as in the schema, or a custom operator's own.

    Operands are indices of the subgraph's tensors, with -1 for one that is left out. `options` are by the names of
    `operators.py`, with the defaults filled in.
    """

    __slots__ = ("inputs", "intermediates", "is_custom", "name", "options", "outputs")

    def __init__(
        self,
        name: str,
        is_custom: bool,
        inputs: tuple[int, ...],
        outputs: tuple[int, ...],
        intermediates: tuple[int, ...],
        options: dict[str, Any],
    ) -> None:
        self.name, self.is_custom, self.options = name, is_custom, options
        self.inputs, self.outputs, self.intermediates = inputs, outputs, intermediates


class Subgraph:
    """The operators are in running order."""

    __slots__ = ("inputs", "operators", "outputs", "tensors")

    def __init__(
        self, tensors: list[Tensor], operators: list[Operator], inputs: tuple[int, ...], outputs: tuple[int, ...]
    ) -> None:
        self.tensors, self.operators, self.inputs, self.outputs = tensors, operators, inputs, outputs


class Model:
    """The first subgraph is the model, and its operators may call the others. `metadata` is raw bytes by name."""

    __slots__ = ("description", "metadata", "subgraphs")

    def __init__(self, subgraphs: list[Subgraph], metadata: dict[str, bytes], description: str) -> None:
        self.subgraphs, self.metadata, self.description = subgraphs, metadata, description


class Meaning:
    """What the metadata says of an input or an output.

    An input is given `(level - mean) / std`, where each has one number or one for each channel. A box's numbers are
    `box_form`: "corners", "corner and size" or "centre and size"; `box_order` has the places of x, y and the other two.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.labels: tuple[str, ...] | None = None
        self.mean: tuple[float, ...] = ()
        self.std: tuple[float, ...] = ()
        self.box_form: str | None = None
        self.box_order: tuple[int, ...] = (0, 1, 2, 3)
        self.box_is_in_pixels = False


class Description:
    """`texts` are by key. `inputs` and `outputs` are in the model's order, or empty if it has no such metadata."""

    def __init__(self, texts: dict[str, str], inputs: list[Meaning], outputs: list[Meaning]) -> None:
        self.texts, self.inputs, self.outputs = texts, inputs, outputs

    @property
    def labels(self) -> tuple[str, ...] | None:
        """Those of the first output that has any."""
        return next((output.labels for output in self.outputs if output.labels), None)
