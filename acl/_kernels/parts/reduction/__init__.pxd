"""Folding and normalising along axes."""
