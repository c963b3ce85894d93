import numpy as np
import pytest

import acl
from acl import cl
from support import assert_same, random_array, random_tensor
from support.device import compare

X, Y = (random_array(seed, (4, 8), "float32") for seed in (1, 2))
CODES = acl.QuantizationInfo(0.4, 3)


def five_steps(m, x, y):
    return m.subtract(m.multiply(m.activation(m.add(m.multiply(x, 3), y), "relu"), y), 100)


@pytest.mark.parametrize("dtype", ["float16", "float32", "qint8"])
def test_each_step_rounds_and_saturates_as_it_does_alone(dtype):
    x, y = (random_tensor(n, 4099, "int8") if dtype == "qint8" else random_array(n, 4099, dtype) for n in (1, 2))
    if dtype == "float16":
        x[:4], y[:4] = [30000, 21840, 1e-7, 2e-5], [-65504, 0, 3e-7, 0.3]
    assert len(compare(five_steps, x, y)) == 1


@pytest.mark.parametrize(
    "first",
    [
        lambda m, x, w: m.avg_pool2d(x, 3, 1, 1),
        lambda m, x, w: m.softmax(x),
        lambda m, x, w: m.conv2d(x, w, quantization=CODES),
        lambda m, x, w: m.matmul(x, w, quantization=CODES),
    ],
    ids=["pooling", "softmax", "conv2d", "matmul"],
)
def test_a_chain_joins_the_operator_before_it(first, request):
    def function(m, x, w, row):
        result = first(m, x, w)
        return result, m.multiply(m.dequantize(m.add(result, x)), row)

    w = random_tensor(2, (8, 8) if "matmul" in request.node.name else (8, 1, 1, 8), "int8")
    assert len(compare(function, random_tensor(1, (2, 5, 9, 8), "int8"), w, Y[0])) == 1


def test_a_step_that_needs_whole_tensors_starts_another_kernel():
    def function(m, x, y):
        total = m.add(x, y)
        m.multiply(total, 7)  # Nothing reads this.
        return m.subtract(total, m.global_max_pool2d(total))

    assert len(compare(function, X, Y)) == 3


def test_a_long_chain_is_cut():
    def function(m, x):
        for step in range(40):
            x = m.add(x, step)
        return x

    assert len(compare(function, X)) == 2


def test_writes_and_downloads_keep_their_order():
    @cl.fuse
    def function(x, y):
        before = cl.add(x, y)
        cl.add(y, y, out=x)
        after = cl.add(x, y)
        return before, after.numpy(), cl.add(after, y)

    x = cl.Tensor(X)
    for got, want in zip((*function(x, cl.Tensor(Y)), x), (X + Y, Y + Y + Y, Y + Y + Y + Y, Y + Y), strict=True):
        assert_same(got, want)


def test_a_failure_writes_nothing_and_leaves_no_trace():
    x, kept = cl.Tensor(X), []

    @cl.fuse
    def function():
        kept.append(cl.add(x, x))
        cl.add(kept[0], x, out=x)
        cl.add(kept[0], Y[:3])

    with pytest.raises(acl.Error, match=r"add: .*don't broadcast"):
        function()
    assert_same(cl.add(x, x), X + X)
    with pytest.raises(acl.Error, match="has failed"):
        kept[0].numpy()


def test_methods_and_nested_functions():
    class Block:
        inner = staticmethod(cl.fuse(lambda x: cl.add(x, x)))

        @cl.fuse
        def outer(self, x):
            return self.inner(self.inner(x))

    assert_same(Block().outer(X), np.float32(4) * X)
    assert len(Block.outer.sources) == 1
    with pytest.raises(acl.Error, match="must be callable"):
        cl.fuse(3)
