"""Matrix products. Convolutions use their packing and plans too."""

from acl.operators.matrix.fully_connected import FullyConnected
from acl.operators.matrix.products import Gemm, IntegerProduct, MatrixProduct

__all__ = ["FullyConnected", "Gemm", "IntegerProduct", "MatrixProduct"]
