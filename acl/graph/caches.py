"""State that a session carries from one run to the next."""

from acl._kernels.scheduler.values import Cache

__all__ = ["Cache"]
