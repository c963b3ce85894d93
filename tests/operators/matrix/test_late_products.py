"""New sizes and numbers are bound without planning again."""

import numpy as np
import pytest

import acl
from support import check_binds_late, quantized, random_array

Q = acl.QuantizationInfo


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_new_rows(dtype):
    weights = random_array(0, (24, 40), dtype)

    def draw(rng):
        return random_array(rng, (rng.integers(1, 4), rng.integers(1, 90), 40), dtype), weights

    check_binds_late(acl.fully_connected, draw, 40)
    check_binds_late(lambda x, weights: acl.matmul(x, weights.T), draw, 40)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_new_lengths_of_attention(dtype):
    def draw(rng):
        length = rng.integers(9, 60)
        return random_array(rng, (3, length, length), dtype), random_array(rng, (3, length, 16), dtype)

    check_binds_late(acl.matmul, draw, 40)
    check_binds_late(lambda _, keys: acl.matmul(keys, keys.swapaxes(1, 2)), draw, 40)


def test_a_large_b_of_new_sizes():
    a, b = random_array(0, (34, 300), "float32"), random_array(1, (300, 1100), "float32")
    check_binds_late(acl.matmul, lambda rng: (a, b[:, : rng.integers(700, 1100)]), 8, most_plannings=5)


def test_new_alpha_and_beta():
    a = random_array(0, (9, 9), "float32")
    check_binds_late(
        lambda alpha, beta: acl.gemm(a, a, a, alpha=alpha, beta=beta), lambda rng: rng.random(2).tolist(), 20, 4
    )


@pytest.mark.parametrize("rounding", ["nearest_even", "double"])
@pytest.mark.parametrize("scales", [0.01, np.linspace(0.01, 0.02, 20)])
def test_new_scales_and_offsets(rounding, scales):
    x, weights = random_array(0, (7, 30), "uint8"), quantized(random_array(1, (20, 30), "int8"), scales)

    def call(x, quantization):
        return acl.fully_connected(x, weights, quantization=quantization, rounding=rounding)

    def draw(rng):
        return acl.Tensor(x, Q(rng.uniform(0.1, 0.2), int(rng.integers(256)))), Q(
            rng.uniform(1, 2), int(rng.integers(256))
        )

    check_binds_late(call, draw, 20, 4)


def test_requantizing_new_sizes_by_new_multipliers():
    def draw(rng):
        sums = random_array(rng, (rng.integers(2, 30), rng.integers(2, 30)), "int16").astype("int32")
        return sums, rng.uniform(0.001, 0.01), int(rng.integers(-9, 9)), "int8"

    check_binds_late(acl.requantize, draw, 30, 6)
