"""For the tests of acl.cl, whose reference is the CPU. A program takes long to compile, so they keep to few."""

import contextlib
import os
from unittest import mock

import numpy as np
import pyopencl.array

import acl
from acl import cl
from support.checks import assert_same

# Each random case compiles a program or two, so there are a tenth as many as of Hypothesis's examples.
RANDOM_CASES = range(max(int(os.environ.get("ACL_TEST_EXAMPLES", "40")) // 10, 1))

# Ways for the same values to lie in a buffer: its shape, and the part of it that holds them.
VIEWS = {
    "dense": lambda shape: (shape, lambda whole: whole),
    "cropped": lambda shape: ([n + 1 for n in shape], lambda whole: whole[(*[slice(1, None)] * len(shape), ...)]),
    "shifted": lambda shape: (np.prod(shape, dtype=int) + 1, lambda whole: whole[1:].reshape(shape)),
    "every other": lambda shape: ((*shape, 2), lambda whole: whole[..., 1]),
    "reversed": lambda shape: (shape, lambda whole: whole[(*[slice(None, None, -1)] * len(shape), ...)]),
    "transposed": lambda shape: (shape[::-1], lambda whole: whole.T),
}


def on_device(value, view="dense"):
    """An array or an acl.Tensor as that view of a buffer whose other elements are spoilt. Anything else stays."""
    if not isinstance(value, (np.ndarray, acl.Tensor)):
        return value
    array = np.asarray(value)
    shape, part_of = VIEWS[view](array.shape)
    whole = np.full(shape, np.nan if array.dtype.kind == "f" else 77, array.dtype)
    part = part_of(whole)
    part[...] = array
    offset, buffer = part.ctypes.data - whole.ctypes.data, cl.Tensor(whole).array.base_data
    shared = pyopencl.array.Array(
        cl.default_queue(), part.shape, part.dtype, data=buffer, offset=offset, strides=part.strides
    )
    return cl.Tensor(shared, getattr(value, "quantization", None))


def assert_like_cpu(got, want, tolerance=0, note=""):
    """Only floats get the tolerance, which is both relative and absolute."""
    assert isinstance(got, cl.Tensor), note
    assert got.quantization == getattr(want, "quantization", None), note
    got, want = got.numpy(), np.asarray(want)
    if tolerance and want.dtype.kind == "f":
        assert (got.shape, got.dtype) == (want.shape, want.dtype), note
        tolerance = max(tolerance, 2 * np.finfo(want.dtype).eps)
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=note)
    else:
        assert_same(got, want, note)


def compare(function, *inputs, tolerance=0, view="dense"):
    """`function(module, *inputs)` must give the same with `acl.cl` as with `acl`. It is fused, to share programs."""
    fused = cl.fuse(function)
    results = fused(cl, *(on_device(each, view) for each in inputs)), function(acl, *inputs)
    listed = (each if isinstance(each, (list, tuple)) else [each] for each in results)
    for index, (got, want) in enumerate(zip(*listed, strict=True)):
        assert_like_cpu(got, want, tolerance, f"result {index}")
    return fused.sources


@contextlib.contextmanager
def counting_compiles():
    """Gives a list, which gets the source of each program that is built."""
    sources, build = [], pyopencl.Program.build

    def counted(program, *arguments, **options):
        built = build(program, *arguments, **options)
        sources.append(built.get_info(pyopencl.program_info.SOURCE))
        return built

    with mock.patch.object(pyopencl.Program, "build", counted):
        yield sources


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]
