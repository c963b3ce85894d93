"""State that a session carries from one run to the next."""

from acl._kernels.scheduler.relay import Cache

__all__ = ["Cache"]
