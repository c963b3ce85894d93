"""Colour conversion, resizing and warps."""
