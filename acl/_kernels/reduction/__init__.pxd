"""Reductions and top-k."""
