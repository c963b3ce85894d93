"""Operators that move elements without computing. Other operators nest `copy_plan` and `Permute` in their programs."""

from acl.core.exports import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__)
