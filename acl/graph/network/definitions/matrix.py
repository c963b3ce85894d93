"""Matrix products."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from acl.graph import primitives
from acl.graph.network.definitions.registry import define
from acl.graph.symbols import Symbol, through_numpy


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


@define("Einsum")
def einsum(*operands: Symbol, equation: str) -> Symbol:
    equation = equation.replace(" ", "")
    if len(operands) == 2 and "->" in equation and "." not in equation and primitives.has_kernels(operands[0]):
        terms, result = equation.split("->")
        left, right = terms.split(",")
        if product := _contract(operands[0], operands[1], left, right, result):
            return product
    return through_numpy(partial(np.einsum, equation, optimize=True), *operands)


@define("Det")
def determinant(x: Symbol) -> Symbol:
    return through_numpy(np.linalg.det, x.astype(np.float64)).astype(x.dtype)
