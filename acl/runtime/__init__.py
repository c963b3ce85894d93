"""Threads, CPU features and the choice of kernels."""
