"""Elementwise operators. Each describes its result as a tree of `stages`, which the `driver` runs in one pass."""

from acl.core.exports import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__)
