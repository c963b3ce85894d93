"""From a trace to kernels: layouts, operators, packed weights and the arena."""

from acl.graph.lowering.executable import Executable, LayerProfile
from acl.graph.lowering.memory import Arenas

__all__ = ["Arenas", "Executable", "LayerProfile"]
