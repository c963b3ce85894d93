"""Copies, transpositions and gathers."""
