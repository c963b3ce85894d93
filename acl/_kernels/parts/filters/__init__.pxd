"""Loops over a pixel's neighbourhood, and histograms."""
