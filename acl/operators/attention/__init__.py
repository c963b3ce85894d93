"""Fused attention, and what a decoder does to its queries and keys before it."""

from acl.operators.attention.dot_product import Attention
from acl.operators.attention.positions import Rotary, WriteRows

__all__ = ["Attention", "Rotary", "WriteRows"]
