"""Reporting a failure as a layer's."""

from __future__ import annotations

from acl.core.errors import Error
from acl.graph.ir.symbols import Layer

# What a definition or NumPy raises when a node's inputs or attributes make no sense. It is caught only around those.
MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError)


class TooLarge(Error, MemoryError):
    """A model asks for more memory than there is, which a corrupt size is enough to do."""


def blamed(layer: Layer | None, cause: Exception) -> Error:
    kind = TooLarge if isinstance(cause, MemoryError) else Error
    return kind(f"{layer.op} node {layer.name!r}: {cause}" if layer else str(cause))
