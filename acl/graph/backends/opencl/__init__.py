"""An OpenCL device: a schedule becomes kernels over one buffer, and the CPU runs the steps that have no kernel."""

from __future__ import annotations

from acl.graph.backends.opencl.binding import build
from acl.graph.backends.opencl.executable import Executable
from acl.graph.backends.opencl.memory import Memory

__all__ = ["Executable", "Memory", "build"]
