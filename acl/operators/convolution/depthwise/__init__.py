"""Convolutions in which each filter reads one channel."""

from acl.core.exports import lazy_exports

__all__, __getattr__ = lazy_exports(__name__)
