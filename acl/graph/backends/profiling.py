"""What `Model.profile` returns."""

from __future__ import annotations

from acl.core.records import NamedTuple
from acl.graph.ir.symbols import Layer


class LayerProfile(NamedTuple):
    """One step of a run. A layer may have several, and layers that were fused into it have none."""

    name: str
    operator: str
    kernel: str
    seconds: float
    through_numpy: bool


class Profile(list[LayerProfile]):
    """The steps of a run, and what it cost to get ready for these inputs, whenever that was done.

    `tracing_seconds` went into the schedule, which serves other sizes too, and `binding_seconds` into fitting it to
    these; the first binding also packs the weights. `first_run_seconds` is the whole of the model's first run.
    """

    tracing_seconds = binding_seconds = first_run_seconds = 0.0


def row(layer: Layer | None, kernel: str, seconds: float) -> LayerProfile:
    name, operator = layer or ("", "Identity")
    return LayerProfile(name, operator, kernel, seconds, kernel == "numpy")
