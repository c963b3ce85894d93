from __future__ import annotations

import cv2
import numpy as np
import torch

import acl
from benchmarks.peers import litert_op, ort_codes, ort_op, ort_quantization, tfl_options
from benchmarks.race import Case, Runs, nbytes, require_close, sample

Shape = tuple[int, ...]
A, B, RESULT = (0.031, 3), (0.047, -11), (0.066, 5)


def configured(a: object, b: object, out: object) -> acl.ArithmeticSubtraction:
    function = acl.ArithmeticSubtraction()
    function.configure(a, b, out)
    function.run()
    return function


def plain(dtype: str, shape: Shape, other: Shape) -> Case:
    def build(threads: int) -> Runs:
        a, b, out = sample(shape, dtype), sample(other, dtype, 1), np.empty(shape, dtype)
        runs: Runs = {"acl": configured(a, b, out).run}
        limits = np.finfo(dtype) if a.dtype.kind == "f" else np.iinfo(dtype)
        require_close(out, (a.astype("float64") - b).clip(limits.min, limits.max).astype(dtype), 0)
        if a.dtype.kind == "f":
            tensors = [torch.from_numpy(each) for each in (a, b, out)]
            runs["numpy"] = lambda: np.subtract(a, b, out=out)
            runs["torch"] = lambda: torch.sub(*tensors[:2], out=tensors[2])
            runs["ort"] = ort_op("Sub", [a, b], threads)
        if dtype == "float32":
            runs["xnnpack"] = litert_op("SUB", tfl_options("Sub"), [(a, None), (b, None)], [], (out, None), threads)
        if dtype != "float16" and other == shape:
            planes = [each.reshape(shape[0] * shape[1], -1) for each in (a, b, out)]
            runs["opencv"] = lambda: cv2.subtract(*planes)
        return runs

    return Case(
        f"subtract {dtype} {shape} - {other}", build, 2 * nbytes(shape, dtype) + nbytes(other, dtype), headline="core"
    )


def quantized(shape: Shape, other: Shape) -> Case:
    def build(threads: int) -> Runs:
        a, b, out = sample(shape, "int8"), sample(other, "int8", 1), np.empty(shape, "int8")
        function = configured(*(acl.Tensor(x, acl.QuantizationInfo(*q)) for x, q in ((a, A), (b, B), (out, RESULT))))
        exact = (a - float(A[1])) * A[0] - (b - float(B[1])) * B[0]
        require_close(out, (exact / RESULT[0] + RESULT[1]).clip(-128, 127), 0.6)
        # ONNX Runtime has no quantized subtraction; its addition does the same work.
        ort_inputs = [*ort_codes(a, A), *ort_codes(b, B), *ort_quantization(RESULT)]
        return {
            "acl": function.run,
            "xnnpack": litert_op("SUB", tfl_options("Sub"), [(a, A), (b, B)], [], (out, RESULT), threads),
            "ort": ort_op("QLinearAdd", ort_inputs, threads, "com.microsoft"),
        }

    return Case(
        f"subtract q8 {shape} - {other}", build, 2 * nbytes(shape, "int8") + nbytes(other, "int8"), headline="core"
    )


FRAME, FEATURES = (1, 1080, 1920, 3), (1, 56, 56, 64)
CASES = [
    plain("uint8", FRAME, FRAME),
    *(plain(dtype, FEATURES, FEATURES) for dtype in ("int16", "float32", "float16")),
    plain("float32", (1, 224, 224, 3), (3,)),
    *(quantized(FEATURES, other) for other in (FEATURES, (64,), (1, 56, 56, 1))),
]
