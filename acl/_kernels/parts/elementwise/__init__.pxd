"""Row kernels, their tiles, and vector maths."""
