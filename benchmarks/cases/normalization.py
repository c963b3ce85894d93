from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import acl
from benchmarks.peers import litert_op, ort_codes, ort_op, ort_quantization, tfl_options
from benchmarks.race import Case, Runs, nbytes, require_close, sample
from benchmarks.tensor_calls import Ours, Shape, tensor_case

SCORES, TOKENS, FEATURES = (12, 128, 128), (128, 1536), (1, 56, 56, 64)


def softmax(name: str, shape: Shape, axis: int = -1, headline: str = "") -> Case:
    def peers(x: Any, t: Any, threads: int) -> Runs:
        runs: Runs = {"torch": lambda: getattr(t, name)(axis)}
        runs["ort"] = ort_op(name.title().replace("_", ""), [x], threads, axis=axis)
        if (name, axis) == ("softmax", -1):
            runs["xnnpack"] = litert_op(
                "SOFTMAX", tfl_options("Softmax", beta=1.0), [(x, None)], [], (x, None), threads
            )
        return runs

    call, title = getattr(acl, name), f"{name} over {axis}"
    return tensor_case(
        title, shape, "float32", lambda x, out: call(x, axis, out=out), peers, tolerance=1e-4, headline=headline
    )


def quantized_softmax(shape: Shape) -> Case:
    def build(threads: int) -> Runs:
        codes, given, wanted = sample(shape, "int8"), (0.05, 3), (1 / 256, -128)
        x = acl.Tensor(codes, acl.QuantizationInfo(*given))
        out = acl.softmax(x)
        require_close(out.dequantize(), torch.from_numpy(x.dequantize()).softmax(-1), 1 / 256)
        inputs, options = [*ort_codes(codes, given), *ort_quantization(wanted)], tfl_options("Softmax", beta=1.0)
        return {
            "acl": lambda: acl.softmax(x, out=out),
            "ort": ort_op("QLinearSoftmax", inputs, threads, "com.microsoft", axis=-1, opset=13),
            "xnnpack": litert_op("SOFTMAX", options, [(codes, given)], [], (codes, wanted), threads),
        }

    return Case(f"softmax q8 {shape}", build, 2 * nbytes(shape, "int8"))


def layer_norm(shape: Shape, headline: str = "") -> Case:
    gamma, beta = sample((2, shape[-1]), "float32", 1)

    def peers(x: Any, t: Any, threads: int) -> Runs:
        weights = torch.from_numpy(gamma), torch.from_numpy(beta)
        return {
            "torch": lambda: functional.layer_norm(t, gamma.shape, *weights),
            "ort": ort_op("LayerNormalization", [x, (gamma,), (beta,)], threads),
        }

    return tensor_case(
        "layer_norm",
        shape,
        "float32",
        lambda x, out: acl.layer_norm(x, gamma, beta, out=out),
        peers,
        tolerance=1e-4,
        headline=headline,
    )


def beside_torch(title: str, shape: Shape, ours: Ours, theirs: Callable[[Any], Any]) -> Case:
    return tensor_case(
        title, shape, "float32", ours, lambda x, t, threads: {"torch": lambda: theirs(t)}, tolerance=1e-3
    )


def on_channels(name: str, layout: str, theirs: Callable[[Any], Any], *arguments: Any, **options: Any) -> Case:
    call, is_last = getattr(acl, name), layout == "NHWC"
    return beside_torch(
        f"{name} {layout}",
        FEATURES if is_last else (1, 64, 56, 56),
        lambda x, out: call(x, *arguments, layout=layout, out=out, **options),
        lambda t: theirs(t.permute(0, 3, 1, 2)).permute(0, 2, 3, 1) if is_last else theirs(t),
    )


def fused_in_numpy(weights: Any) -> Any:
    scale = 1 / np.sqrt(POSITIVE + 1e-3)
    return weights * scale[:, None, None, None], -POSITIVE * scale


POSITIVE, GAMMA = abs(sample((64,), "float32")) + 1, sample(TOKENS[1:], "float32")
TORCH_POSITIVE, TORCH_GAMMA = torch.from_numpy(POSITIVE), torch.from_numpy(GAMMA)
CASES = [
    softmax("softmax", SCORES, headline="functions"),
    layer_norm(TOKENS, headline="functions"),
    *(softmax("softmax", shape) for shape in ((6, 197, 197), (8, 50257), (32768, 5))),
    softmax("softmax", (1, 21, 128, 128), 1),
    softmax("log_softmax", (256, 1000)),
    quantized_softmax(SCORES),
    layer_norm((3136, 96)),
    beside_torch(
        "rms_norm",
        TOKENS,
        lambda x, out: acl.rms_norm(x, GAMMA, out=out),
        lambda t: functional.rms_norm(t, GAMMA.shape, TORCH_GAMMA, 1e-5),
    ),
    beside_torch("l2_normalize", TOKENS, lambda x, out: acl.l2_normalize(x, out=out), functional.normalize),
    beside_torch(
        "mean_std_dev_normalization",
        TOKENS,
        lambda x, out: acl.mean_std_dev_normalization(x, out=out),
        lambda t: functional.layer_norm(t, TOKENS[1:], eps=1e-8),
    ),
    tensor_case(
        "fuse_batch_normalization",
        (64, 3, 3, 512),
        "float32",
        lambda x, out: acl.fuse_batch_normalization(x, POSITIVE, POSITIVE, out=out),
        lambda x, t, threads: {"numpy": lambda: fused_in_numpy(x)},
        tolerance=1e-5,
    ),
]
for each in ("NHWC", "NCHW"):
    CASES += [
        on_channels(
            "batch_normalization",
            each,
            lambda t: functional.batch_norm(t, *[TORCH_POSITIVE] * 4, eps=1e-3),
            *[POSITIVE] * 4,
        ),
        on_channels(
            "instance_normalization",
            each,
            lambda t: functional.instance_norm(t, weight=TORCH_POSITIVE, bias=TORCH_POSITIVE),
            *[POSITIVE] * 2,
        ),
        on_channels("normalization", each, lambda t: functional.local_response_norm(t, 5), beta=0.75),
    ]
