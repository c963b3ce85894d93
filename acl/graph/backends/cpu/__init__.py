"""The CPU: a schedule becomes native programs over an arena, with Python between them only around NumPy steps."""

from __future__ import annotations

from acl._kernels.scheduler.values import Arenas
from acl.graph.backends.cpu.binding import build
from acl.graph.backends.cpu.constants import Constants
from acl.graph.backends.cpu.executable import Executable
from acl.graph.backends.cpu.planning import Planners

__all__ = ["Arenas", "Constants", "Executable", "Planners", "build"]
