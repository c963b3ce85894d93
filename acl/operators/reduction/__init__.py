"""Reductions over any axes, the statistics that are made of them, and top-k."""

from acl.core.exports import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__)
