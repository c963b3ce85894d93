"""Elementwise operators. Each describes its result as a tree of `stages`, which the `driver` runs in one pass."""

from acl.operators.elementwise.addition import Addition, Subtraction
from acl.operators.elementwise.arithmetic import (
    AbsoluteDifference,
    Division,
    Maximum,
    Minimum,
    Power,
    PRelu,
    SquaredDifference,
)
from acl.operators.elementwise.base import Chain, Elementwise, looked_up
from acl.operators.elementwise.conversion import Cast, Dequantization, Quantization, converted
from acl.operators.elementwise.logic import (
    BitwiseAnd,
    BitwiseNot,
    BitwiseOr,
    BitwiseXor,
    Comparison,
    LogicalAnd,
    LogicalNot,
    LogicalOr,
    LogicalXor,
    Select,
)
from acl.operators.elementwise.multiplication import Multiplication
from acl.operators.elementwise.stages import Constant, Input, Stage, Value
from acl.operators.elementwise.unary import Activation, activation_bounds, unary_operator

__all__ = [
    "AbsoluteDifference",
    "Activation",
    "Addition",
    "BitwiseAnd",
    "BitwiseNot",
    "BitwiseOr",
    "BitwiseXor",
    "Cast",
    "Chain",
    "Comparison",
    "Constant",
    "Dequantization",
    "Division",
    "Elementwise",
    "Input",
    "LogicalAnd",
    "LogicalNot",
    "LogicalOr",
    "LogicalXor",
    "Maximum",
    "Minimum",
    "Multiplication",
    "PRelu",
    "Power",
    "Quantization",
    "Select",
    "SquaredDifference",
    "Stage",
    "Subtraction",
    "Value",
    "activation_bounds",
    "converted",
    "looked_up",
    "unary_operator",
]
