"""Colour, resizing and warps."""
