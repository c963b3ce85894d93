"""Late binding, for whatever plans operators: see `_kernels/scheduler/binder.pyx`."""

from acl._kernels.scheduler.binder import Binder
from acl._kernels.scheduler.keys import detached

__all__ = ["Binder", "detached"]
