"""The operators: which types each takes, and how one row of it is spelled."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from acl.ckw._types import DataType, type_name
from acl.core.errors import Error


class UnaryOp(enum.Enum):
    LOGICAL_NOT = "!"
    BITWISE_NOT = "~"
    NEGATE = "-"
    EXP = "exp"
    EXPM1 = "expm1"
    LOG = "log"
    LOG1P = "log1p"
    SIN = "sin"
    COS = "cos"
    TANH = "tanh"
    SQRT = "sqrt"
    ERF = "erf"
    ERFC = "erfc"
    FABS = "fabs"
    ROUND = "round"
    RINT = "rint"
    FLOOR = "floor"


class BinaryOp(enum.Enum):
    ADD = "+"
    SUB = "-"
    MUL = "*"
    DIV = "/"
    MOD = "%"
    EQUAL = "=="
    NOT_EQUAL = "!="
    LESS = "<"
    LESS_EQUAL = "<="
    GREATER = ">"
    GREATER_EQUAL = ">="
    LOGICAL_AND = "&&"
    LOGICAL_OR = "||"
    BITWISE_AND = "&"
    BITWISE_OR = "|"
    BITWISE_XOR = "^"
    SHIFT_LEFT = "<<"
    SHIFT_RIGHT = ">>"
    MIN = "min"
    MAX = "max"
    ADD_SAT = "add_sat"
    SUB_SAT = "sub_sat"
    MUL_HI = "mul_hi"
    COPYSIGN = "copysign"
    POW = "pow"
    MATMUL_NT_NT = "matmul_nt_nt"
    MATMUL_NT_T = "matmul_nt_t"
    MATMUL_T_NT = "matmul_t_nt"
    MATMUL_T_T = "matmul_t_t"


class TernaryOp(enum.Enum):
    SELECT = "select"
    CLAMP = "clamp"
    FMA = "fma"


class AssignmentOp(enum.Enum):
    INCREMENT = "+="
    DECREMENT = "-="


class ConvertPolicy(enum.Enum):
    NONE = "none"
    SATURATE = "saturate"


Operator = UnaryOp | BinaryOp | TernaryOp

COMPARISONS = frozenset(map(BinaryOp, ("==", "!=", "<", "<=", ">", ">=")))
MATMULS = frozenset(op for op in BinaryOp if op.name.startswith("MATMUL"))
_LOGICAL = frozenset({UnaryOp.LOGICAL_NOT, BinaryOp.LOGICAL_AND, BinaryOp.LOGICAL_OR})
_ON_INTEGERS = frozenset(
    {UnaryOp.BITWISE_NOT, *map(BinaryOp, ("&", "|", "^", "<<", ">>", "add_sat", "sub_sat", "mul_hi"))}
)
_ON_FLOATS = frozenset({BinaryOp.COPYSIGN, BinaryOp.POW, TernaryOp.FMA, *(op for op in UnaryOp if op.value.isalnum())})
_ON_ANYTHING = frozenset({TernaryOp.SELECT, BinaryOp.EQUAL, BinaryOp.NOT_EQUAL})
_FLOAT_SPELLINGS: dict[Operator, str] = {BinaryOp.MIN: "fmin", BinaryOp.MAX: "fmax", BinaryOp.MOD: "fmod"}
_MASKS = {1: DataType.INT8, 2: DataType.INT16, 4: DataType.INT32, 8: DataType.INT64}


def result_type(op: Operator, types: Sequence[DataType], what: str) -> DataType:
    """The type that `op` gives for operands of `types`, if it takes them."""
    if op is TernaryOp.SELECT:
        *types, condition = types
        if condition is not DataType.BOOL:
            raise Error(f"{what}: the condition of SELECT is {condition.name}; it takes BOOL, as a comparison gives")
    shared = types[0]
    if any(other is not shared for other in types):
        names = " and ".join(data_type.name for data_type in types)
        raise Error(f"{what}: the operands of {op.name} are {names}; they must share a type, so cast one")
    if op in _LOGICAL:
        is_taken, taken = shared is DataType.BOOL, "BOOL"
    elif op in _ON_INTEGERS:
        is_taken, taken = shared.is_integer, "integers"
    elif op in _ON_FLOATS:
        is_taken, taken = shared.is_float, "floats"
    else:
        is_taken, taken = shared is not DataType.BOOL or op in _ON_ANYTHING, "numbers"
    if not is_taken:
        raise Error(f"{what}: {op.name} got {shared.name}; it takes {taken}")
    return DataType.BOOL if op in COMPARISONS else shared


def spell(op: Operator, data_type: DataType, width: int, operands: Sequence[str]) -> str:
    """`op` on rows of `width` elements of `data_type`."""
    if op is TernaryOp.SELECT:
        return _select(data_type, width, *operands)
    symbol = _FLOAT_SPELLINGS.get(op, op.value) if data_type.is_float else op.value
    if symbol[0].isalpha():
        return f"{symbol}({', '.join(operands)})"
    if width > 1 and op in (BinaryOp.LOGICAL_AND, BinaryOp.LOGICAL_OR):
        return f" {symbol[0]} ".join(operands)  # The lanes hold 0 or 1 already.
    if isinstance(op, UnaryOp):
        text = symbol + operands[0]
    elif width == 1 and op in (BinaryOp.SHIFT_LEFT, BinaryOp.SHIFT_RIGHT) and data_type.size < 4:
        # A narrow scalar is promoted to int, and would count its shift modulo 32, unlike a vector's element.
        text = f"{operands[0]} {symbol} ({operands[1]} & {data_type.size * 8 - 1})"
    else:
        text = f" {symbol} ".join(operands)
    return _truth(text, width) if op in COMPARISONS or op in _LOGICAL else text


def spell_cast(source: DataType, target: DataType, width: int, suffix: str, operand: str) -> str:
    if source is target:
        return operand
    if target is DataType.BOOL:
        return _truth(f"{operand} != ({type_name(source, width)})(0)", width)
    if source is DataType.BOOL and width == 1:
        operand = f"(int){operand}"
    return f"convert_{type_name(target, width)}{suffix}({operand})"


def _truth(test: str, width: int) -> str:
    """A test on vectors gives -1 in lanes of the operands' size; a BOOL tile holds 1 in lanes of int."""
    return test if width == 1 else f"-convert_int{width}({test})"


def _select(data_type: DataType, width: int, otherwise: str, chosen: str, condition: str) -> str:
    if width == 1:
        return f"{condition} ? {chosen} : {otherwise}"
    mask = DataType.INT32 if data_type is DataType.BOOL else _MASKS[data_type.size]
    return f"select({otherwise}, {chosen}, convert_{type_name(mask, width)}(-{condition}))"
