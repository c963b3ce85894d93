"""Convolution: direct, shallow, Winograd and depthwise. The general method is the GEMM of `matrix/`."""
