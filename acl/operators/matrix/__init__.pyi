# What the package offers. Each name is imported on first use.
from acl.operators.matrix.fully_connected import FullyConnected as FullyConnected
from acl.operators.matrix.products import Gemm as Gemm
from acl.operators.matrix.products import IntegerProduct as IntegerProduct
from acl.operators.matrix.products import MatrixProduct as MatrixProduct
from acl.operators.matrix.turns import in_turns as in_turns
