"""Attention, fused into one kernel."""
