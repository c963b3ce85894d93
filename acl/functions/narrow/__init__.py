"""Weights that stay narrow in memory."""
