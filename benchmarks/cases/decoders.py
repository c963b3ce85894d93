from __future__ import annotations

import numpy as np
import torch

import acl
from benchmarks.peers import ort_op
from benchmarks.race import Case, Runs, nbytes, require_close, sample


def narrow_codes(bits: int, rows: int, depth: int, columns: int, quantize_input: bool = True) -> Case:
    def build(threads: int) -> Runs:
        x, weights, out = sample((rows, depth), "float32"), sample((columns, depth), "float32", 1), acl.Tensor()
        (codes, scales), layer = acl.quantize_blocks(weights, bits), acl.NarrowMatMul()
        layer.configure(x, codes, out, scales=scales, bits=bits, quantize_input=quantize_input)
        layer.run()
        want = x @ acl.gather_blocks(codes, np.arange(columns), scales, bits=bits).T
        require_close(out, want, 0.02 * abs(want).max())
        form = {"K": depth, "N": columns, "bits": bits, "block_size": 32, "accuracy_level": 4 * quantize_input}
        return {
            "acl": layer.run,
            "ort": ort_op("MatMulNBits", [x, (codes,), (scales,)], threads, "com.microsoft", **form),
        }

    title = f"narrow {'q8' if quantize_input else 'float32'} by {bits}-bit {rows}x{depth}x{columns}"
    return Case(title, build, depth * columns * (bits + 1) // 8, rows * depth * columns, quantize_input)


def narrow_floats(rows: int, depth: int, columns: int) -> Case:
    """The peers widen such weights, as they must for a float32 input."""

    def build(threads: int) -> Runs:
        x, weights, out = sample((rows, depth), "float32"), sample((columns, depth), "float16", 1), acl.Tensor()
        layer, matrix = acl.NarrowMatMul(), weights.T.astype("float32", order="C")
        layer.configure(x, weights, out)
        layer.run()
        require_close(out, x @ matrix, 1e-2)
        return {"acl": layer.run, "ort": ort_op("MatMul", [x, (matrix,)], threads), "numpy": lambda: x @ matrix}

    return Case(
        f"narrow float32 by float16 {rows}x{depth}x{columns}", build, 2 * depth * columns, rows * depth * columns
    )


def attention(heads: int, key_heads: int, queries: int, keys: int, causal: bool = False) -> Case:
    def build(threads: int) -> Runs:
        q = sample((1, heads, queries, 64), "float32")
        k, v = sample((2, 1, key_heads, keys, 64), "float32", 1)
        out, tensors = np.empty_like(q), [torch.from_numpy(each) for each in (q, k, v)]
        runs: Runs = {
            "acl": lambda: acl.attention(q, k, v, causal=causal, out=out),
            "torch": lambda: torch.nn.functional.scaled_dot_product_attention(
                *tensors, is_causal=causal, enable_gqa=True
            ),
        }
        require_close(runs["acl"](), runs["torch"](), 1e-4)
        return runs

    title = f"attention{' causal' * causal} {heads}/{key_heads} heads {queries}x{keys}"
    multiplies = heads * queries * keys * (64 if causal else 128)
    return Case(title, build, nbytes((2, key_heads, keys, 64), "float32"), multiplies)


CASES = [
    *(narrow_codes(bits, *shape) for bits in (4, 8) for shape in [(1, 576, 49152), (1, 1536, 576), (128, 576, 1536)]),
    *(narrow_codes(4, rows, 576, 1536, quantize_input=False) for rows in (1, 128)),
    *(narrow_floats(*shape) for shape in [(1, 576, 49152), (128, 576, 1536)]),
    attention(9, 3, 1, 1024),
    attention(6, 6, 1, 1500),
    attention(12, 12, 128, 128),
    attention(9, 3, 512, 512, causal=True),
]
