"""A model from a file."""

from __future__ import annotations

from typing import Any

from acl.core.startup import setting_up
from acl.graph.frontends import read_network
from acl.graph.model import Model


def load(
    source: Any,
    *,
    threads: int | None = None,
    device: str = "cpu",
    weights: str | None = None,
    precision: str = "float32",
) -> Model:
    """Read a model from a path, from bytes or from a `ModelProto`.

    `threads` is the most that its runs use; by default the process's setting. `weights`, "int8" or "int4", quantizes
    the float weights of matrix products, in blocks of 32. `device` is "cpu", or "opencl" for that of
    `acl.cl.default_queue()`. `precision="float16"` lets products and convolutions compute in half precision, on a CPU
    that has it; elsewhere it changes nothing.
    """
    with setting_up():
        return Model(read_network(source), threads, weights, device, precision)
