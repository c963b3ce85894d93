"""Fused attention, and what a decoder does to its queries and keys before it."""

from acl.core.exports import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__)
