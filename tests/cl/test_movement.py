"""Copies, permutations, joining, padding and gathering, against the CPU."""

import numpy as np
import pytest

from acl import cl
from support import check_refused, random_array, random_tensor
from support.device import assert_like_cpu, compare, counting_compiles, on_device

X = random_array(0, (2, 4, 6, 8), "int16")


@pytest.mark.parametrize(
    "function, view",
    [
        (lambda m, x: m.permute(x, (3, 0, 2, 1)), "cropped"),
        (lambda m, x: m.reshape(x, (-1, 16)), "transposed"),
        (lambda m, x: m.tile(m.flip(x, 1), (2, 1, 3)), "dense"),
        (lambda m, x: m.strided_slice(x, (1, None, 5), (2, None, 0), (1, 2, -2)), "dense"),
        (lambda m, x: m.concatenate([x, m.add(x, 1), x], 3), "dense"),
        (lambda m, x: m.split(x, [0, 3], 2), "dense"),
        (lambda m, x: m.depth_to_space(x, 2), "reversed"),
    ],
)
def test_moves(function, view):
    compare(function, X, view=view)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    x = random_array(0, (3, 5), "float16")
    compare(
        lambda m, x: m.pad(x, ((0, 0), (2, 11)), mode, **({"constant_values": 2.5} if mode == "constant" else {})), x
    )


def test_codes_are_requantized():
    a, b = random_tensor(0, (3, 40), "uint8", 0.1), random_tensor(1, (2, 40), "uint8", 0.37)
    compare(lambda m, a, b: m.concatenate([a, b]), a, b)


def test_moves_do_not_share_a_kernel_with_what_follows():
    compare(lambda m, x: [m.add(x, 2), m.add(m.copy(x), 1)], X)


def test_results_may_be_views_and_may_overlap_the_input():
    out = on_device(np.zeros((16, 24), "int16"), "transposed")
    assert_like_cpu(cl.reshape(X, (16, 24), out=out), X.reshape(16, 24))
    square = cl.Tensor(X[0, 0, :, :6])
    assert_like_cpu(cl.transpose(square, out=square), X[0, 0, :, :6].T)


@pytest.mark.parametrize("axis, dtype, view", [(0, "float32", "dense"), (1, "int8", "transposed")])
def test_gather(axis, dtype, view):
    x, indices = random_array(0, (6, 5, 8), dtype), np.int64([[0, -1, 4], [2, 2, -5]])
    assert_like_cpu(cl.gather(on_device(x, view), on_device(indices, view), axis=axis), np.take(x, indices, axis))


def test_indices_are_checked_wherever_they_are():
    for indices in [0, 2], cl.Tensor(np.int64([0, 2])):
        check_refused(cl.gather, X, indices, match="indices must be from -2 to 1")


def test_new_sizes_compile_nothing():
    def check(n):
        a, b = random_array(n, (n, 3), "float32"), random_array(n, (2 * n + 1, 3), "float32")
        compare(lambda m, a, b: m.concatenate([a, b]), a, b)
        compare(lambda m, b: m.pad(b, ((0, 40 - n), (0, 0))), b)
        compare(lambda m, b: m.slice(b, n, 2 * n), b)
        compare(lambda m, b: m.transpose(b), b)

    check(2)
    check(3)
    with counting_compiles() as compiled:
        for n in 1, 4, 17:
            check(n)
    assert not compiled
