"""Fused attention, and what a decoder does to its queries and keys before it."""
