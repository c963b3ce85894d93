"""Softmax and the normalisations."""

from acl.core.exports import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__)
