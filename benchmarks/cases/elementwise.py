"""Each elementwise call on a million elements, beside NumPy making the same new array, and the models' hot ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import acl
from benchmarks.peers import litert_op, ort_codes, ort_op, ort_quantization, tfl_options
from benchmarks.race import Case, Runs, nbytes, require_close, sample

Call = Callable[..., Any]
MILLION, FEATURES, TOKENS = (1000, 1000), (1, 56, 56, 64), (128, 1536)
CODES, GATE = (0.031, 3), (1 / 256, -128)
TABLE = sample((256,), "uint8")


def against_numpy(name: str, types: str, numpy: Call, ours: Call | None = None, tolerance: float = 0) -> Case:
    """`types` has a word per operand, and last the result's. "+" marks positive operands."""
    *given, result = types.split()

    def operand(seed: int, word: str) -> np.ndarray:
        if word == "bool":
            return sample(MILLION, "int8", seed) > 0
        x = sample(MILLION, word.lstrip("+"), seed)
        return abs(x) + 0.1 if word.startswith("+") else x

    def build(threads: int) -> Runs:
        call, operands = ours or getattr(acl, name), [operand(*each) for each in enumerate(given)]
        require_close(call(*operands), numpy(*operands), tolerance)
        return {"acl": lambda: call(*operands), "numpy": lambda: numpy(*operands)}

    moved = sum(nbytes(MILLION, word.lstrip("+")) for word in (*given, result))
    return Case(f"{name} {given[-1].lstrip('+')} {MILLION}", build, moved)


def activation(name: str, numpy: Call) -> Case:
    return against_numpy(name, "float32 float32", numpy, lambda x: acl.activation(x, name), 1e-5)


def tensor(codes: np.ndarray, quantization: tuple[float, int] = CODES) -> acl.Tensor:
    return acl.Tensor(codes, acl.QuantizationInfo(*quantization))


def saturated(x: np.ndarray, dtype: str) -> np.ndarray:
    return x.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def as_pairs(call: Call) -> Call:
    return lambda *operands: call(*(x.reshape(-1, 2) for x in operands)).reshape(MILLION)


def gelu(threads: int) -> Runs:
    x = sample(TOKENS, "float32")
    out, in_torch = acl.activation(x, "gelu"), functools.partial(torch.nn.functional.gelu, torch.from_numpy(x))
    require_close(out, in_torch(), 1e-5)
    return {
        "acl": lambda: acl.activation(x, "gelu", out=out),
        "torch": in_torch,
        "ort": ort_op("Gelu", [x], threads, "com.microsoft"),
        "xnnpack": litert_op("GELU", tfl_options("Gelu"), [(x, None)], [], (x, None), threads),
    }


def quantize(threads: int) -> Runs:
    x, quantization = sample(FEATURES, "float32"), acl.QuantizationInfo(*CODES)
    out = acl.quantize(x, quantization, "int8")
    in_torch = functools.partial(torch.quantize_per_tensor, torch.from_numpy(x), *CODES, torch.qint8)
    require_close(out, in_torch().int_repr(), 1)
    return {
        "acl": lambda: acl.quantize(x, quantization, "int8", out=out),
        "torch": in_torch,
        "xnnpack": litert_op("QUANTIZE", tfl_options("Quantize"), [(x, None)], [], (out.numpy(), CODES), threads),
    }


def gate_channels(threads: int) -> Runs:
    """The product in a squeeze-and-excitation block."""
    x, gate = sample(FEATURES, "int8"), sample(FEATURES[-1:], "int8", 1)
    a, b = tensor(x), tensor(gate, GATE)
    out = acl.multiply(a, b)
    require_close(out, a.dequantize() * b.dequantize() / CODES[0] + CODES[1], 0.6)
    ort_inputs = [*ort_codes(x, CODES), *ort_codes(gate, GATE), *ort_quantization(CODES)]
    return {
        "acl": lambda: acl.multiply(a, b, out=out),
        "ort": ort_op("QLinearMul", ort_inputs, threads, "com.microsoft"),
        "xnnpack": litert_op("MUL", tfl_options("Mul"), [(x, CODES), (gate, GATE)], [], (x, CODES), threads),
    }


def logistic_of_codes(threads: int) -> Runs:
    x = sample(FEATURES, "int8")
    codes = tensor(x)
    out = acl.activation(codes, "logistic")
    require_close(out.dequantize(), 1 / (1 + np.exp(-codes.dequantize())), GATE[0])
    return {
        "acl": lambda: acl.activation(codes, "logistic", out=out),
        "ort": ort_op("QLinearSigmoid", [*ort_codes(x, CODES), *ort_quantization(GATE)], threads, "com.microsoft"),
    }


def add_transposed(threads: int) -> Runs:
    """NumPy's result is transposed too, where acl's is contiguous."""
    a, b = (sample(MILLION, "float32", seed).T for seed in range(2))
    require_close(acl.add(a, b), a + b, 0)
    return {"acl": lambda: acl.add(a, b), "numpy": lambda: a + b}


FLOATS, BYTES = "float32 float32 float32", "uint8 uint8 uint8"
CASES = [
    Case(f"gelu float32 {TOKENS}", gelu, 2 * nbytes(TOKENS, "float32"), headline="functions"),
    Case(f"quantize float32 {FEATURES}", quantize, 5 * nbytes(FEATURES, "int8"), headline="functions"),
    Case(f"multiply q8 {FEATURES} * {FEATURES[-1:]}", gate_channels, 2 * nbytes(FEATURES, "int8")),
    Case(f"logistic q8 {FEATURES}", logistic_of_codes, 2 * nbytes(FEATURES, "int8")),
    *(against_numpy(name, FLOATS, getattr(np, name)) for name in ("add", "multiply", "divide", "minimum", "maximum")),
    Case(f"add transposed views float32 {MILLION}", add_transposed, 3 * nbytes(MILLION, "float32")),
    against_numpy("sin", "float64 float64", np.sin, tolerance=1e-15),
    against_numpy("multiply", BYTES, lambda a, b: saturated(a.astype("uint16") * b, "uint8")),
    against_numpy("absdiff", BYTES, lambda a, b: np.maximum(a, b) - np.minimum(a, b)),
    against_numpy("squared_difference", FLOATS, lambda a, b: (a - b) ** 2),
    against_numpy("power", "+float32 float32 float32", np.power, tolerance=0.01),
    against_numpy("prelu", FLOATS, lambda a, b: np.where(a > 0, a, a * b)),
    against_numpy("add_mul_add", f"float32 float32 {FLOATS}", lambda a, b, c, d: (a + b) * c + d),
    against_numpy(
        "complex_pixel_wise_multiplication",
        FLOATS,
        lambda a, b: (a.view("complex64") * b.view("complex64")).view("float32"),
        as_pairs(acl.complex_pixel_wise_multiplication),
        1e-5,
    ),
    *(
        against_numpy(name, "float32 float32 bool", getattr(np, name))
        for name in ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")
    ),
    *(against_numpy(f"logical_{op}", "bool bool bool", getattr(np, f"logical_{op}")) for op in ("and", "or", "xor")),
    *(against_numpy(f"bitwise_{op}", BYTES, getattr(np, f"bitwise_{op}")) for op in ("and", "or", "xor")),
    against_numpy("logical_not", "bool bool", np.logical_not),
    against_numpy("bitwise_not", "uint8 uint8", np.bitwise_not),
    against_numpy("where", f"bool {FLOATS}", np.where),
    *(
        against_numpy(name, "float32 float32", getattr(np, name), tolerance=1e-4)
        for name in ("abs", "negative", "round", "floor", "exp", "sin")
    ),
    against_numpy("log", "+float32 float32", np.log, tolerance=1e-6),
    against_numpy("rsqrt", "+float32 float32", lambda x: 1 / np.sqrt(x)),
    activation("relu", lambda x: np.maximum(x, 0)),
    activation("tanh", np.tanh),
    activation("silu", lambda x: x / (1 + np.exp(-x))),
    activation("hard_swish", lambda x: x * (x + 3).clip(0, 6) / 6),
    against_numpy("cast to float32", "uint8 float32", lambda x: x.astype("float32"), lambda x: acl.cast(x, "float32")),
    against_numpy("cast to uint8", "int16 uint8", lambda x: saturated(x, "uint8"), lambda x: acl.cast(x, "uint8")),
    against_numpy(
        "dequantize",
        "int8 float32",
        lambda x: (x - np.float32(CODES[1])) * np.float32(CODES[0]),
        lambda x: acl.dequantize(tensor(x)),
    ),
    against_numpy("threshold", "uint8 uint8", lambda x: (x > 99) * np.uint8(255), lambda x: acl.threshold(x, 99)),
    against_numpy("table_lookup", "uint8 uint8", TABLE.take, lambda x: acl.table_lookup(x, TABLE)),
    against_numpy("accumulate", "uint8 float32 float32", np.add),
    against_numpy("accumulate_squared", FLOATS, lambda x, total: total + x * x),
    against_numpy(
        "accumulate_weighted",
        FLOATS,
        lambda x, mean: 0.75 * mean + 0.25 * x,
        lambda x, mean: acl.accumulate_weighted(x, mean, 0.25),
    ),
    against_numpy("magnitude", FLOATS, lambda x, y: np.sqrt(x * x + y * y), tolerance=1e-5),
    against_numpy("phase", FLOATS, lambda x, y: np.arctan2(-y, -x) + np.float32(np.pi), tolerance=1e-5),
]
