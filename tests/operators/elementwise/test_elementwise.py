"""The driver that all elementwise operators share: any strides, any broadcasting, and any split of the window."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl.operators.elementwise.binary import BinaryOperator
from support import SEEDS, assert_same, check_binds_late, check_function, guarded, random_array

TYPES = ["uint8", "int16", "float32", "int64"]


def difference(a, b, **options):
    return acl.subtract(a, b, policy="wrap", **options)


def strided(draw, shape, dtype, seed):
    """A view whose axes are in any order, and are stepped, reversed or cropped."""
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2, 3])) for _ in shape]
    order = draw(st.just(range(len(shape))) | st.permutations(range(len(shape))))
    extents = [(shape[axis] - 1) * abs(steps[axis]) + 1 + draw(st.integers(0, 1)) for axis in order]
    whole = guarded(random_array(seed, extents, dtype)).transpose(np.argsort(order))
    return whole[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]


@given(st.data(), st.sampled_from(TYPES), SEEDS)
def test_any_strides(data, dtype, seed):
    small = st.integers(1, 5)
    shape = data.draw(
        st.permutations([data.draw(each) for each in (small, small, st.integers(1, 20), st.integers(1, 150))])
    )
    a, b = (
        strided(data.draw, [data.draw(st.sampled_from([extent, extent, 1])) for extent in shape], dtype, seed + index)
        for index in range(2)
    )
    want = a - b
    assert_same(difference(a, b, out=strided(data.draw, want.shape, dtype, seed)), want)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(2, 1500, 7, 2), (3, 300, 3, 5), (2, 40, 19, 33), (2, 3, 900, 3), (2, 2, 3, 9001)])
def test_broadcasting_on_each_axis_in_parts(dtype, shape):
    a = random_array(0, shape, dtype)
    for axes in [(3,), (2,), (1,), (0, 2), (1, 3), (0, 1, 2, 3)]:
        b = random_array(1, [1 if axis in axes else extent for axis, extent in enumerate(shape)], dtype)
        function, out = acl.ArithmeticSubtraction(), np.empty_like(a)
        function.configure(b, a, out, "wrap")
        check_function(function, [b, a], [out])
        assert_same(out, b - a)


@pytest.mark.parametrize("dtype", TYPES)
def test_operands_that_lie_in_different_orders(dtype):
    for orders in itertools.product("CF", repeat=3):
        a, b, out = (np.array(random_array(seed, (37, 3, 41), dtype), order=order) for seed, order in enumerate(orders))
        assert_same(difference(a, b, out=out), a - b, orders)
        assert_same(difference(a[::-1], b[0], out=out), a[::-1] - b[0], orders)
        want = a - b
        assert_same(difference(a, b, out=a), want, orders)


def test_transposed_operands_bind_late():
    def draw(rng):
        a, b = random_array(0, (2, *rng.integers(2, 120, 2)), "float32")
        return a.T, b.T

    check_binds_late(acl.subtract, draw)


@pytest.mark.parametrize("dtype", TYPES)
def test_reversed_rows_of_every_length(dtype):
    for length in range(1, 140, 3):
        x = guarded(random_array(length, length, dtype))
        assert_same(difference(x[::-1], x), x[::-1] - x)


@pytest.mark.parametrize("start", [0, 1, 5, 63])
def test_long_rows_at_any_alignment(start):
    x = random_array(0, (2, 30_011), "float32")[:, start:]
    assert_same(acl.greater(x, 0.5), x > 0.5)
    want = np.maximum(x - 1, 0)
    assert_same(acl.subtract(x, 1, activation="relu", out=x), want)


def test_an_operator_refuses_the_types_that_its_kernel_lacks():
    class OfFloats(BinaryOperator, row="arithmetic.div", types=["fp32"]):
        pass

    with pytest.raises(acl.Error, match="a and b must be one of fp32, got uint8"):
        OfFloats(acl.TensorInfo((3,), "uint8"), 2)
