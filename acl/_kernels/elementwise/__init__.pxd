"""The elementwise driver and its row kernels."""
