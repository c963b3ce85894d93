"""Fourier transforms, and the correlations that go through them."""
