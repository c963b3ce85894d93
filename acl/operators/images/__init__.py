"""Operators on images: colour, resizing, warps and filters."""
