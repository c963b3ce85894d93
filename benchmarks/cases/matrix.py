from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import acl
from benchmarks.peers import litert_op, ort_codes, ort_op, ort_quantization, tfl_options
from benchmarks.race import Case, Runs, nbytes, require_close, sample

Shape = tuple[int, ...]
X_CODES, WEIGHT_CODES = (0.031, 3), (0.004, 0)


def dense(dtype: str, rows: int, depth: int, columns: int, headline: str = "") -> Case:
    is_integer, out_codes = dtype == "q8", (X_CODES[0] * math.sqrt(depth) / 2, 0)
    storage = "int8" if is_integer else dtype

    def build(threads: int) -> Runs:
        x, weights = sample((rows, depth), storage), np.maximum(sample((columns, depth), storage, 1), -127)
        bias, out = np.zeros(columns, "int32" if is_integer else dtype), np.empty((rows, columns), storage)
        codes = [X_CODES, WEIGHT_CODES, (X_CODES[0] * WEIGHT_CODES[0], 0), out_codes] if is_integer else [None] * 4
        operands = list(zip((x, weights, bias, out), codes, strict=True))
        layer, matrix = acl.FullyConnectedLayer(), weights.T.copy()
        layer.configure(*(acl.Tensor(array, acl.QuantizationInfo(*each) if each else None) for array, each in operands))
        layer.run()
        runs: Runs = {
            "acl": layer.run,
            "xnnpack": litert_op(
                "FULLY_CONNECTED", tfl_options("FullyConnected"), operands[:1], operands[1:3], operands[3], threads
            ),
        }
        if not is_integer:
            require_close(out, x @ matrix, 1e-2)
            return runs | float_peers(x, matrix, out) | {"ort": ort_op("MatMul", [x, (matrix,)], threads)}
        want = (np.float32(x) - X_CODES[1]) @ np.float32(matrix) * (X_CODES[0] * WEIGHT_CODES[0] / out_codes[0])
        require_close(out, want.clip(-128, 127), 0.51)
        # Without a dot-product instruction, ONNX Runtime's sums saturate on x86.
        if acl.cpu_info().available[-1] not in ("scalar", "sse41", "avx2", "avx512"):
            constants = [(matrix,), (np.float32(WEIGHT_CODES[0]),), (np.int8(0),), *ort_quantization(out_codes)]
            runs["ort"] = ort_op("QLinearMatMul", [*ort_codes(x, X_CODES), *constants], threads)
        return runs

    moved = sum(nbytes(shape, storage) for shape in [(rows, depth), (depth, columns), (rows, columns)])
    return Case(f"dense {dtype} {rows}x{depth}x{columns}", build, moved, rows * depth * columns, is_integer, headline)


def float_peers(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Runs:
    first, second, result = map(torch.from_numpy, (a, b, out))
    return {"numpy": lambda: np.matmul(a, b, out=out), "torch": lambda: torch.matmul(first, second, out=result)}


def product(title: str, call: Callable[..., Any], shapes: tuple[Shape, Shape], types: str = "float32 float32") -> Case:
    """`call(a, b, out=...)` must give `a @ b`."""
    (a_type, b_type), (a_shape, b_shape) = types.split(), shapes

    def build(threads: int) -> Runs:
        a, b = sample(a_shape, a_type), sample(b_shape, b_type, 1)
        out = call(a, b)
        require_close(out, np.float64(a) @ np.float64(b), 0.1)
        runs: Runs = {"acl": lambda: call(a, b, out=out)}
        if a_type == "float32":
            return runs | float_peers(a, b, out)
        return runs | {"ort": ort_op("MatMul" if a_type == "float16" else "MatMulInteger", [a, b], threads)}

    moved, multiplies = nbytes(a_shape, a_type) + nbytes(b_shape, b_type), math.prod(a_shape) * b_shape[-1]
    return Case(f"{title}, {a_type} {a_shape} by {b_type} {b_shape}", build, moved, multiplies, "int" in a_type)


def requantization(rounding: str, shape: Shape = (1024, 1024)) -> Case:
    def build(threads: int) -> Runs:
        sums, out = sample(shape, "int16").astype("int32"), np.empty(shape, "int8")
        runs: Runs = {
            "acl": lambda: acl.requantize(sums, 0.003, 5, "int8", rounding=rounding, out=out),
            "numpy": lambda: (np.rint(np.float32(sums) * 0.003) + 5).clip(-128, 127).astype("int8"),
        }
        require_close(runs["acl"](), runs["numpy"](), 1)
        return runs

    return Case(f"requantize {rounding} {shape}", build, 5 * math.prod(shape))


CASES = [
    *(dense(dtype, *shape, "matrix") for dtype in ("float32", "q8") for shape in [(512, 512, 512), (1, 2048, 1000)]),
    *(dense(dtype, *shape) for dtype in ("float32", "q8") for shape in [(128, 384, 1536), (8, 2048, 1000)]),
    product("matmul", acl.matmul, ((1024, 1024), (1024, 1024))),
    product("matmul", acl.matmul, ((12, 128, 32), (12, 32, 128))),
    product("matmul", acl.matmul, ((8, 2048), (2048, 1000))),
    product("matmul", acl.matmul, ((32, 768), (768, 3072))),
    product("matmul", acl.matmul, ((1000, 2048), (2048, 1))),
    product("matmul", acl.matmul, ((5000, 1, 64), (5000, 64, 1))),
    product("matmul", acl.matmul, ((100000, 3), (3, 3))),
    product("matmul", acl.matmul, ((256, 256), (256, 256)), "float16 float16"),
    product("matmul", acl.matmul, ((512, 512), (512, 512)), "uint8 uint8"),
    product("gemm", acl.gemm, ((257, 509), (509, 311))),
    product("fully_connected", lambda a, b, out=None: acl.fully_connected(a, b.T, out=out), ((256, 512), (512, 512))),
    *map(requantization, ("nearest_even", "double")),
]
