"""Arrays past 2^31 elements. Their inputs are untouched zero pages, which take no memory."""

import numpy as np

import acl

HEIGHT, WIDTH = 2**15 + 2, 2**16


def test_elementwise():
    x = np.zeros(HEIGHT * WIDTH, "uint8")
    x[-1] = 9
    acl.add(x, 1, out=x)
    assert (x[0], x[2**31 - 1], x[2**31], x[-2], x[-1]) == (1, 1, 1, 1, 10)


def test_pooling():
    x = np.zeros((HEIGHT, WIDTH), "uint8")
    x[-1, -3] = 9
    values = acl.max_pool2d(x, (2, 256))
    assert values[-1, -1] == values.sum() == 9
    _, indices = acl.max_pool2d(x, 4, (HEIGHT - 4, WIDTH - 4), return_indices=True)
    assert indices[-1, -1] == x.size - 3


def test_reduction():
    x = np.zeros(HEIGHT * WIDTH, "uint8")
    x[-3] = 9
    assert (acl.reduce(x, "argmax"), acl.reduce(x, "sum")) == (x.size - 3, 9)
