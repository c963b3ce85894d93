"""Matrix products."""

from __future__ import annotations

import math

import numpy as np

from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.primitives import through_numpy
from acl.graph.ir.shapes import Shape, broadcast_shape
from acl.graph.ir.symbols import Symbol, same_type
from acl.graph.network.definitions.registry import define


@define("MatMul")
def matmul(a: Symbol, b: Symbol) -> Symbol:
    return primitives.matmul(a, b)


def _scaled(x: Symbol, factor: float) -> Symbol:
    if factor == 1:
        return x
    return x * factor if x.dtype.kind == "f" else (x.astype(np.float64) * factor).astype(x.dtype)


@define("Gemm")
def gemm(
    a: Symbol,
    b: Symbol,
    c: Symbol | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Symbol:
    a = a.swapaxes(-1, -2) if transA and a.ndim > 1 else a
    product = _scaled(primitives.matmul(a, b.swapaxes(0, 1) if transB else b), alpha)
    return product if c is None or beta == 0 else product + _scaled(c, beta)


def _contract(a: Symbol, b: Symbol, left: str, right: str, result: str) -> Symbol | None:
    """An einsum of two operands as one batched product, if each label is a batch, row, column or depth."""
    sizes = dict(zip(left, a.shape, strict=True))
    if any(sizes.setdefault(label, size) != size for label, size in zip(right, b.shape, strict=True)):
        return None
    repeats = len(set(left)) < len(left) or len(set(right)) < len(right)
    if repeats or not set(left) ^ set(right) <= set(result):
        return None
    batch = [label for label in result if label in left and label in right]
    rows, columns = ([label for label in result if label not in other] for other in (right, left))
    depth = [label for label in left if label not in result]

    def matrices(x: Symbol, labels: str, first: list[str], second: list[str]) -> Symbol:
        merged = (math.prod(sizes[label] for label in group) for group in (first, second))
        return x.transpose(map(labels.index, batch + first + second)).reshape((*map(sizes.__getitem__, batch), *merged))

    product = primitives.matmul(matrices(a, left, rows, depth), matrices(b, right, depth, columns))
    order = batch + rows + columns
    return product.reshape(sizes[label] for label in order).transpose(map(order.index, result))


def _einsum_shape(equation: str, operands: tuple[Symbol, ...]) -> Shape:
    terms, arrow, result = equation.partition("->")
    sizes: dict[str, Shape] = {}
    leading: Shape = ()
    for term, x in zip(terms.split(","), operands, strict=True):
        before, dots, after = term.partition("...")
        spare = x.ndim - len(before) - len(after)
        if spare < 0 or (spare and not dots):
            raise Error(f"the term {term!r} doesn't suit {x}")
        leading = broadcast_shape(leading, x.shape[len(before) : len(before) + spare])
        for label, size in zip(before + after, x.shape[: len(before)] + x.shape[len(before) + spare :], strict=True):
            sizes[label] = broadcast_shape(sizes.get(label, ()), (size,))
    if not arrow:
        result = "..." + "".join(sorted(label for label in sizes if terms.count(label) == 1))
    before, dots, after = result.partition("...")
    return (*(sizes[label][0] for label in before), *(leading if dots else ()), *(sizes[label][0] for label in after))


def _einsum_in_numpy(*arrays: np.ndarray, equation: str) -> np.ndarray:
    """Floats are summed in float64, since NumPy adds these terms one by one."""
    wide = (x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays)
    return np.einsum(equation, *wide, optimize=True)


@define("Einsum")
def einsum(*operands: Symbol, equation: str) -> Symbol:
    equation = equation.replace(" ", "")
    if len(operands) == 2 and "->" in equation and "." not in equation and primitives.has_kernels(operands[0]):
        terms, result = equation.split("->")
        left, right = terms.split(",")
        if product := _contract(operands[0], operands[1], left, right, result):
            return product
    shape = _einsum_shape(equation, operands)
    return through_numpy(_einsum_in_numpy, operands, shape, same_type(*operands), equation=equation)


@define("Det")
def determinant(x: Symbol) -> Symbol:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise Error(f"the matrices must be square, got {x}")
    return through_numpy(np.linalg.det, [x.astype(np.float64)], x.shape[:-2], x.dtype)
