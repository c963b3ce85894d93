"""Joining tensors and taking them apart."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from acl.core import arguments
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import Tensor
from acl.core.types import DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.movement import joining
from acl.operators.movement.base import Integers
from acl.runtime import cpu

__all__ = [
    "ChannelCombine",
    "ChannelExtract",
    "ConcatenateLayer",
    "Split",
    "StackLayer",
    "Unstack",
    "channel_combine",
    "channel_extract",
    "concatenate",
    "split",
    "stack",
    "unstack",
]


class _Many(Function):
    def _listed(self, name: str, tensors: Any) -> tuple[Any, ...]:
        with self._errors_named():
            if not isinstance(tensors, (list, tuple)):
                raise arguments.refusal(name, tensors, "a list of tensors")
        return tuple(tensors)


class ConcatenateLayer(_Many):
    """Joins tensors along an axis, as `concatenate` does. `run` takes them one by one, and then the output."""

    _operator = joining.Concatenate

    def configure(self, tensors: Sequence[TensorLike], out: TensorLike, axis: int = 0) -> None:
        self._bind(self._listed("tensors", tensors), (out,), axis=axis, quantization=FROM_OUTPUT)


class StackLayer(_Many):
    """Joins tensors along a new axis, as `stack` does."""

    _operator = joining.Stack

    def configure(self, tensors: Sequence[TensorLike], out: TensorLike, axis: int = 0) -> None:
        self._bind(self._listed("tensors", tensors), (out,), axis=axis, quantization=FROM_OUTPUT)


class ChannelCombine(_Many):
    """Builds an image from planes, as `channel_combine` does."""

    _operator = joining.CombineChannels

    def configure(self, planes: Sequence[TensorLike], out: TensorLike, layout: DataLayout | str = "NHWC") -> None:
        self._bind(self._listed("planes", planes), (out,), layout=layout, quantization=FROM_OUTPUT)


class Unstack(_Many):
    """One output for each index along an axis."""

    _operator = joining.Unstacking

    def configure(self, x: TensorLike, outputs: Sequence[TensorLike], axis: int = 0) -> None:
        self._bind((x,), self._listed("outputs", outputs), axis=axis, quantization=FROM_OUTPUT)


class Split(_Many):
    """Cuts x along an axis into the sizes of the outputs, or evenly if any of them is empty."""

    _operator = joining.Split

    def configure(self, x: TensorLike, outputs: Sequence[TensorLike], axis: int = 0) -> None:
        outputs = self._listed("outputs", outputs)
        infos: list[Any] = [out.info if isinstance(out, Tensor) else out for out in outputs]
        sections: Integers = len(outputs)
        with self._errors_named():
            if outputs and all(getattr(each, "shape", None) for each in infos):
                sizes = [each.shape[arguments.axis("axis", axis, len(each.shape))] for each in infos]
                sections = list(itertools.accumulate(sizes[:-1]))
        self._bind((x,), outputs, sections=sections, axis=axis, quantization=FROM_OUTPUT)


class ChannelExtract(Function):
    """Takes one channel of an image, as `channel_extract` does."""

    _operator = joining.ExtractChannel

    def configure(self, x: TensorLike, out: TensorLike, channel: int, layout: DataLayout | str = "NHWC") -> None:
        self._bind((x,), (out,), channel=channel, layout=layout, quantization=FROM_OUTPUT)


def _each(name: str, tensors: Any) -> tuple[Any, ...]:
    """A list's tensors, or an array's along its first axis."""
    if not arguments.is_sequence(tensors):
        raise arguments.refusal(f"{name}: the first argument", tensors, "a list of tensors")
    return tuple(tensors)


def concatenate(
    tensors: Sequence[TensorLike],
    axis: int = 0,
    *,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """As `np.concatenate`, for tensors of one type. Codes are brought to `quantization`, or else the first tensor's."""
    if out is None and quantization is None:
        whole = cpu.load_family("parts").joined(tensors, axis, False)
        if whole is not None:
            return whole
    return call(
        "concatenate", joining.Concatenate, _each("concatenate", tensors), out, axis=axis, quantization=quantization
    )


def stack(
    tensors: Sequence[TensorLike],
    axis: int = 0,
    *,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """As `np.stack`, under the rules of `concatenate`."""
    if out is None and quantization is None:
        whole = cpu.load_family("parts").joined(tensors, axis, True)
        if whole is not None:
            return whole
    return call("stack", joining.Stack, _each("stack", tensors), out, axis=axis, quantization=quantization)


def channel_combine(
    planes: Sequence[TensorLike],
    *,
    layout: DataLayout | str = "NHWC",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """An image whose channels are these planes (HW), or a batch from batches of planes (NHW)."""
    return call(
        "channel_combine",
        joining.CombineChannels,
        _each("channel_combine", planes),
        out,
        layout=layout,
        quantization=quantization,
    )


def split(
    x: TensorLike,
    indices_or_sections: Integers,
    axis: int = 0,
    *,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """As `np.split`: a tuple of so many equal parts, or of the parts between a list of indices."""
    if out is None and quantization is None:
        parts = cpu.load_family("parts").parted(x, axis, indices_or_sections, False)
        if parts is not None:
            return parts
    return call("split", joining.Split, (x,), out, sections=indices_or_sections, axis=axis, quantization=quantization)


def unstack(
    x: TensorLike, axis: int = 0, *, quantization: QuantizationInfo | None = None, out: TensorLike = None
) -> Result:
    """As `np.unstack`: a tuple with x at each index along an axis."""
    if out is None and quantization is None:
        parts = cpu.load_family("parts").parted(x, axis, None, True)
        if parts is not None:
            return parts
    return call("unstack", joining.Unstacking, (x,), out, axis=axis, quantization=quantization)


def channel_extract(
    x: TensorLike,
    channel: int,
    *,
    layout: DataLayout | str = "NHWC",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """One channel of an image or a batch, without the channel axis."""
    return call(
        "channel_extract", joining.ExtractChannel, (x,), out, channel=channel, layout=layout, quantization=quantization
    )
