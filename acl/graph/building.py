"""A model from Python calls."""

from __future__ import annotations

from acl.graph.frontends.builder import Builder
from acl.graph.model import Model


class Graph(Builder):
    """A network under construction. `layout` is that of its images and convolution weights.

    Wherever a `Value` goes, an array or a number goes too, and is copied as a constant. Every layer takes `name=`,
    for the profile.
    """

    def build(self, *, device: str = "cpu", precision: str = "float32") -> Model:
        """Optimize the graph into a model, with options as in `load`. It can go on growing, and be built again."""
        return Model(self._network(), device=device, precision=precision)
