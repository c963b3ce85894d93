"""acl.cl beside CuPy and PyTorch, on an NVIDIA GPU: `python -m benchmarks.gpu [--only TEXT]`.

A time is the wall clock over a run of one-shot calls, so Python and allocation count. Each result is first compared
with PyTorch's.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np
import pyopencl
import torch
from torch.nn import functional

import acl
from acl import cl
from benchmarks import gpu_models
from benchmarks.race import sample

BYTES = 256 << 20
CODES = acl.QuantizationInfo(0.05, 120)

Operand = tuple[tuple[int, ...], str]  # A shape and a type; "codes" is uint8 with the quantization above.


class Case(NamedTuple):
    title: str
    operands: list[Operand]
    ours: Callable[..., Any]
    torch: Callable[..., Any]
    cupy: Callable[..., Any] | None = None
    multiplies: int = 0  # For each element of the result.


def large(kind: str, *inner: int) -> Operand:
    """256 MB, or as near as the inner extents allow."""
    size = 1 if kind == "codes" else np.dtype(kind).itemsize
    return (BYTES // size // math.prod(inner), *inner), kind


def real(codes: Any) -> Any:
    return (codes.float() - CODES.offset) * CODES.scale


def coded(values: Any) -> Any:
    return ((values / CODES.scale).round() + CODES.offset).clamp(0, 255).byte()


def channels_last(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return lambda *tensors: function(*(each.permute(0, 3, 1, 2) for each in tensors), **options).permute(0, 2, 3, 1)


def elementwise_cases() -> Iterator[Case]:
    floats, halves, pixels, codes = map(large, ("float32", "float16", "uint8", "codes"))
    for each in floats, halves:
        yield Case(f"add {each[1]}", [each] * 2, cl.add, torch.add, cupy.add)
    yield Case("add a row, float32", [large("float32", 1024), ((1024,), "float32")], cl.add, torch.add, cupy.add)
    yield Case("add uint8, wrapping", [pixels] * 2, functools.partial(cl.add, policy="wrap"), torch.add, cupy.add)
    yield Case("subtract uint8, saturating", [pixels] * 2, cl.subtract, lambda a, b: a - torch.minimum(a, b))
    yield Case("add quantized", [codes] * 2, cl.add, lambda a, b: coded(real(a) + real(b)))
    yield Case("multiply float32", [floats] * 2, cl.multiply, torch.mul, cupy.multiply)
    yield Case("multiply uint8, saturating", [pixels] * 2, cl.multiply, lambda a, b: (a.int() * b).clamp(0, 255).byte())
    yield Case("multiply quantized", [codes] * 2, cl.multiply, lambda a, b: coded(real(a) * real(b)))
    curves = {"relu": torch.relu, "logistic": torch.sigmoid, "tanh": torch.tanh, "gelu": functional.gelu}
    for (name, peer), each in itertools.product(curves.items(), (floats, halves)):
        yield Case(f"{name} {each[1]}", [each], functools.partial(cl.activation, name=name), peer)
    swish = functools.partial(cl.activation, name="swish")
    yield Case("swish quantized", [codes], swish, lambda x: coded(functional.silu(real(x))))
    narrow = functools.partial(cl.cast, dtype="float16")
    yield Case("cast float32 to float16", [floats], narrow, torch.Tensor.half, lambda x: x.astype("float16"))
    yield Case("quantize", [floats], lambda x: cl.quantize(x, CODES, "uint8"), coded)
    yield Case("dequantize", [codes], cl.dequantize, real)
    for row in 1000, 32768:
        yield Case(f"softmax float32, rows of {row}", [large("float32", row)], cl.softmax, lambda x: x.softmax(-1))


def pooling_cases() -> Iterator[Case]:
    peers = {"max": functional.max_pool2d, "avg": functional.avg_pool2d}
    for kind, dtype, layout, (size, stride, padding) in [
        ("max", "float32", "NHWC", (2, 2, 0)),
        ("max", "float32", "NHWC", (3, 2, 1)),
        ("avg", "float32", "NHWC", (3, 1, 1)),
        ("max", "float32", "NCHW", (2, 2, 0)),
        ("max", "float32", "NCHW", (3, 2, 1)),
        ("avg", "float32", "NCHW", (3, 1, 1)),
        ("max", "float16", "NHWC", (3, 2, 1)),
        ("max", "uint8", "NHWC", (2, 2, 0)),
        ("max", "uint8", "NHWC", (3, 2, 1)),
        ("avg", "uint8", "NHWC", (2, 2, 0)),
        ("avg", "uint8", "NHWC", (3, 1, 1)),
    ]:
        options = {"stride": stride, "padding": padding}
        ours = functools.partial(getattr(cl, f"{kind}_pool2d"), size=size, layout=layout, **options)
        peer = (channels_last if layout == "NHWC" else functools.partial)(peers[kind], kernel_size=size, **options)
        x = large(dtype, 128, 128, 64) if layout == "NHWC" else large(dtype, 64, 128, 128)
        title = f"{kind} pool {size}x{size}/{stride} {dtype} {layout}"
        yield Case(title, [x], ours, peer if dtype != "uint8" else lambda x, peer=peer: peer(x.half()).round().byte())
    for layout, inner, axes in ("NHWC", (32, 32, 256), (1, 2)), ("NCHW", (256, 32, 32), (2, 3)):
        ours = functools.partial(cl.global_avg_pool2d, layout=layout)
        means = [functools.partial(each.mean, axis=axes, keepdims=True) for each in (torch, cupy)]
        yield Case(f"global avg pool float32 {layout}", [large("float32", *inner)], ours, *means)


def fused_cases() -> Iterator[Case]:
    def ours(x: Any, y: Any = 0.25) -> Any:
        return cl.subtract(cl.multiply(cl.activation(cl.add(cl.multiply(x, 1.5), y), "relu"), 0.5), 1.0)

    def unfused(relu: Callable[[Any], Any]) -> Callable[..., Any]:
        return lambda x, y=0.25: relu(x * 1.5 + y) * 0.5 - 1.0

    peers = unfused(torch.relu), unfused(lambda x: cupy.maximum(x, 0))
    yield Case("five fused steps, one tensor", [large("float32")], cl.fuse(ours), *peers)
    yield Case("five fused steps, two tensors", [large("float32")] * 2, cl.fuse(ours), *peers)


def matrix_cases() -> Iterator[Case]:
    for n in 2048, 4096, 4095, 8192:
        yield Case(f"matmul float32 {n}", [((n, n), "float32")] * 2, cl.matmul, torch.matmul, cupy.matmul, n)
    for side, channels, size, stride in (
        (56, 64, 3, 1),
        (28, 256, 3, 1),
        (14, 512, 3, 1),
        (56, 128, 3, 2),
        (28, 512, 1, 1),
    ):
        options = {"stride": stride, "padding": size // 2}
        for layout, order in ("NHWC", (0, 1, 2, 3)), ("NCHW", (0, 3, 1, 2)):
            shapes = (64, side, side, channels), (channels, size, size, channels)
            yield Case(
                f"conv2d float32 {size}x{size}/{stride}, 64x{side}x{side}x{channels} {layout}",
                [(tuple(shape[axis] for axis in order), "float32") for shape in shapes],
                functools.partial(cl.conv2d, layout=layout, **options),
                (channels_last if layout == "NHWC" else functools.partial)(functional.conv2d, **options),
                multiplies=size * size * channels,
            )


@functools.cache
def elements(dtype: str, seed: int) -> np.ndarray:
    return sample(large(dtype)[0], dtype, seed)


def seconds(run: Callable[[], Any]) -> float:
    """For one call: the median of five runs of about 40 ms."""

    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            run()
        cl.default_queue().finish()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    timed(3)
    calls = math.ceil(0.04 / timed(3))
    return statistics.median(timed(calls) for _ in range(5))


def copy_bandwidth() -> float:
    """Bytes read and written in a second, by the faster of OpenCL's and PyTorch's copy of 1 GB."""
    size = 4 * BYTES
    source = torch.randint(256, (size,), dtype=torch.uint8, device="cuda")
    buffers = [cl.Tensor(source.cpu().numpy()).array.data for _ in range(2)]
    copies = source.clone, lambda: pyopencl.enqueue_copy(cl.default_queue(), *buffers, byte_count=size)
    return 2 * size / min(map(seconds, copies))


def measure(case: Case, bandwidth: float) -> str:
    arrays, tensors = [], []
    for seed, (shape, kind) in enumerate(case.operands):
        arrays.append(elements(kind.replace("codes", "uint8"), seed)[: math.prod(shape)].reshape(shape))
        tensors.append(cl.Tensor(arrays[-1], CODES if kind == "codes" else None))
    peers = [torch.from_numpy(array).cuda() for array in arrays]
    got, want = torch.from_numpy(case.ours(*tensors).numpy()).cuda(), case.torch(*peers)
    tolerance = (1e-4 if want.dtype == torch.float32 else 2e-3) * want.abs().max() if want.is_floating_point() else 1
    if got.shape != want.shape or not (got.float() - want.float()).abs().max() <= tolerance:
        raise AssertionError(f"acl's result is wrong for {case.title}")

    ours = seconds(lambda: case.ours(*tensors))
    times = [ours, seconds(lambda: case.torch(*peers))]
    if case.cupy:
        times.append(seconds(functools.partial(case.cupy, *map(cupy.asarray, peers))))
    if case.multiplies:
        rate = f"{2 * case.multiplies * got.numel() / ours / 1e12:.1f} TFLOP/s"
    else:
        rate = f"{(sum(array.nbytes for array in arrays) + got.nbytes) / ours / bandwidth:.0%} of copy"
    columns = [*(f"{each * 1e3:.3f}" for each in times), ""][:3]
    return f"| {case.title} | {' | '.join(columns)} | x{min(times[1:]) / ours:.2f} | {rate} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose titles hold this text")
    only = parser.parse_args().only
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    device, bandwidth = cl.default_queue().device, copy_bandwidth()
    print(f"{device.name}, driver {device.driver_version}; PyTorch {torch.__version__}, CuPy {cupy.__version__}")
    print(f"Copy bandwidth: {bandwidth / 1e9:.0f} GB/s\n")
    print("| case | acl.cl, ms | PyTorch, ms | CuPy, ms | against the faster | rate |\n|---|---|---|---|---|---|")
    for case in (*elementwise_cases(), *pooling_cases(), *fused_cases(), *matrix_cases()):
        if only in case.title:
            print(measure(case, bandwidth), flush=True)
    print()
    for row in gpu_models.table(only):
        print(row, flush=True)


if __name__ == "__main__":
    main()
