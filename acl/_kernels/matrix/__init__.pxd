"""GEMM: packing, register tiles and the output stage."""
