import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acl.functions._call import call
from acl.operators.elementwise.dynamic_quantization import DynamicCodes, DynamicScaling
from support import SEEDS, assert_same, check_binds_late, check_call, random_array, using_threads


def scaling_of(x, out=None):
    return call("scaling", DynamicScaling, (x,), out)


def codes_of(x, scaling, out=None):
    return call("codes", DynamicCodes, (x, scaling), out)


def check(x):
    """ONNX's DynamicQuantizeLinear, in float32 as it is defined."""
    low, high = np.nanmin(x, initial=0), np.nanmax(x, initial=0)
    scale = (high - low) / np.float32(255) or np.float32(1)
    offset = np.clip(np.rint(-low / scale), 0, 255)
    scaling = check_call(scaling_of, x)
    assert_same(scaling, np.float32([scale, offset]))
    want = np.nan_to_num(np.clip(np.rint(x / scale) + offset, 0, 255)).astype("uint8")
    assert_same(check_call(codes_of, x, scaling), want)


@given(SEEDS, st.sampled_from([0, 1, 7, 33, 100, 4096, 4097]), st.sampled_from([-9, 0, 9]))
def test_codes_span_zero_and_the_values(seed, count, shift):
    check(random_array(seed, count, "float32") + np.float32(shift))


@pytest.mark.parametrize("scale", [1, 0.1, 3])
def test_ties_go_to_even(scale):
    check(np.arange(-200, 311, dtype="float32") / 2 * np.float32(scale))


def test_zeros_and_nan():
    check(np.zeros(40, "float32"))
    check(np.float32([1, np.nan, -3] * 30))


def test_threads_agree_on_the_range():
    with using_threads(3):
        check(random_array(0, 200_000, "float32"))


def test_new_sizes_are_bound_late():
    def draw(rng):
        return (rng.standard_normal((int(rng.integers(1, 500)), 24), "float32"),)

    check_binds_late(lambda x: codes_of(x, scaling_of(x)), draw)
