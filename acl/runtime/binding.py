"""Late binding, for whatever plans operators: see `_kernels/scheduler/binder.pyx`."""

from acl._kernels.scheduler.binder import Binder, detached

__all__ = ["Binder", "detached"]
