"""What every function class and one-shot call inherits."""

import gc
import inspect
import pickle
import weakref

import numpy as np
import pytest

import acl
from acl.functions._call import cache
from support import assert_same, check_call, check_refused, random_array

u8 = np.uint8


def subtraction(*tensors):
    function = acl.ArithmeticSubtraction()
    function.configure(*tensors)
    return function


def test_configure_writes_nothing_and_run_reads_the_present_values():
    a, b, out = u8([9, 9]), u8([1, 2]), u8([77, 77])
    function = subtraction(a, b, out)
    assert out.tolist() == [77, 77]
    a[:] = 5
    function.run()
    assert out.tolist() == [4, 3]


def test_run_with_tensors_takes_any_strides_and_does_not_rebind():
    out, other = u8([0, 0]), u8([0, 0, 0, 0])
    function = subtraction(u8([9, 9]), u8([1, 2]), out)
    function.run(u8([5, 6])[::-1], u8([1, 1]), other[::2])
    assert (out.tolist(), other.tolist()) == ([0, 0], [5, 0, 4, 0])
    function.run()
    assert out.tolist() == [8, 7]


def test_a_function_keeps_its_arrays_alive():
    a, out = np.full(100_000, 9, "uint8"), acl.Tensor()
    function, watched = subtraction(a, u8([2]), out), weakref.ref(a)
    a.shape = (1000, 100)
    del a
    gc.collect()
    function.run()
    assert watched() is not None
    assert_same(out, np.full(100_000, 7, "uint8"))


def test_misuse_is_refused():
    with pytest.raises(acl.Error, match="configure"):
        acl.ArithmeticSubtraction().run()
    function = subtraction(u8([1, 2]), u8([1, 2]), u8([0, 0]))
    for tensors in [(u8([1]), u8([1]), u8([0])), (np.int8([1, 2]),) * 3, (u8([1, 2]),) * 2, (None,) * 3]:
        with pytest.raises(acl.Error, match="ArithmeticSubtraction"):
            function.run(*tensors)
    with pytest.raises(acl.Error, match="window"):
        function.run_op(acl.TensorPack([u8([1, 2])] * 2, [u8([0, 0])]), acl.Window([1000] * len(function.window)))


def test_a_failed_configure_keeps_the_previous_one():
    out = u8([0])
    function = subtraction(u8([9]), u8([2]), out)
    with pytest.raises(acl.Error):
        function.configure(u8([1, 2]), u8([1, 2, 3]), out)
    function.run()
    assert out.tolist() == [7]


def test_validate_returns_the_text_that_configure_raises():
    a, b = u8([1, 2]), u8([1, 2, 3])
    with pytest.raises(acl.Error) as raised:
        subtraction(a, b, a)
    status = acl.ArithmeticSubtraction.validate(*(acl.Tensor(each).info for each in (a, b, a)))
    assert not status and status.error_description == str(raised.value)
    assert not acl.ArithmeticSubtraction.validate() and not acl.ArithmeticSubtraction.validate(1, "x", object())


def test_a_configured_function_pickles():
    function, out = pickle.loads(pickle.dumps(subtraction(u8([9]), u8([2]), u8([0])))), u8([0])
    function.run(u8([5]), u8([1]), out)
    assert out.tolist() == [4]


def test_outputs_must_be_writable_and_not_overlap_themselves():
    a = u8([1, 2, 3])
    acl.add(a, a, out=(out := np.empty_like(a)))
    out.flags.writeable = False
    check_refused(acl.add, a, a, out=out, match="writable")
    check_refused(acl.add, a, a, out=np.lib.stride_tricks.as_strided(u8([0]), (3,), (0,)), match="overlap")


def test_overlap_is_seen_on_a_cached_call():
    values = np.arange(300, dtype="int32")
    acl.add(values[:-1], values[1:], out=np.empty(299, "int32"))
    acl.add(values[:-1], values[1:], out=values[1:])
    assert_same(values[1:], np.arange(1, 599, 2, dtype="int32"))


def test_equal_options_of_other_types_are_not_confused():
    x = np.ones((4, 4), "float32")
    acl.max_pool2d(x, 1)
    check_refused(acl.max_pool2d, x, 1.0, match="size")
    check_refused(acl.max_pool2d, x, True, match="size")


@pytest.mark.parametrize("quantization", [0, "", np.ones(2)])
def test_a_quantization_of_another_type_is_refused(quantization):
    x = acl.Tensor(np.ones((4, 4), "uint8"), acl.QuantizationInfo(0.5))
    check_refused(acl.resize, x, (2, 2), quantization=quantization, match="resize: quantization")


def test_large_views_are_staged():
    x = random_array(0, (150, 161, 3), "uint8")
    check_call(acl.box_blur, x, 3)
    repeated = np.broadcast_to(x[:1, :, :1], x.shape)
    assert_same(acl.box_blur(repeated, 3), acl.box_blur(repeated.copy(), 3))


def test_large_results_start_on_a_cache_line():
    for size in (40_000, 40_000, 50_001):
        result = acl.add(np.ones(size, "int16"), 1)
        assert result.ctypes.data % 64 == 0 and result.flags.writeable and (result == 2).all()


def test_values_are_inspected_on_a_cached_call():
    table, out = np.arange(4, dtype="int32"), np.int32([7])
    acl.take(table, np.int32([3]), out=out)
    check_refused(acl.take, table, np.int32([4]), out=out, match="take")


def test_the_plan_cache_is_bounded():
    for size in range(1, 600):
        assert acl.add(np.ones(size, "uint8"), 1).sum() == 2 * size
    assert len(cache) <= 256


def test_a_result_too_large_to_allocate_raises_at_once():
    column = np.broadcast_to(u8(1), (2**31, 1))
    with pytest.raises(MemoryError):
        acl.add(column, column.T)


@pytest.mark.parametrize("configured", [np.ascontiguousarray, np.asfortranarray, lambda x: np.flip(x.copy())])
def test_a_part_is_the_same_elements_whatever_the_strides(configured):
    ones = np.ones((90, 700), "uint8")
    a, out = configured(ones * 3), configured(ones * 0)
    function = subtraction(a, configured(ones), out)
    part = function.window.split(function.split_dimension, 1, 3)
    function.run_op(acl.TensorPack([a, configured(ones)], [out]), part)
    assert 0 < np.count_nonzero(out) < out.size
    for other in (np.zeros((90, 800), "uint8")[:, :700], np.zeros((700, 90), "uint8").T):
        function.run_op(acl.TensorPack([ones * 3, ones], [other]), part)
        assert_same(other, out)


def test_a_part_refuses_elements_that_the_configured_plan_takes_to_be_equal():
    x, out = np.arange(600, dtype="int32").reshape(20, 30), np.zeros((20, 30), "int32")
    function = subtraction(x, np.broadcast_to(x[0], x.shape), out)
    with pytest.raises(acl.Error, match="repeats"):
        function.run_op(acl.TensorPack([x, x], [out]), function.window)


def test_a_pickle_has_the_weights_that_were_prepared():
    x, weights, bias, y = np.ones((1, 4), "f"), np.ones((2, 4), "f"), np.ones(2, "f"), np.empty((1, 2), "f")
    layer = acl.FullyConnectedLayer()
    layer.configure(x, weights, bias, y)
    layer.prepare()
    weights[:], bias[:] = 0, 0
    pickle.loads(pickle.dumps(layer)).run(x, y)
    assert y.tolist() == [[5, 5]]


def test_a_pickle_has_the_options_that_were_configured():
    matrix, x, y = np.float32([[1, 0, 1], [0, 1, 0]]), u8([[1, 2, 3]]), u8([[0, 0, 0]])
    warp = acl.WarpAffine()
    warp.configure(x, y, matrix)
    matrix[0, 2] = 0
    pickle.loads(pickle.dumps(warp)).run(x, y)
    assert y.tolist() == [[2, 3, 0]]


def test_the_cache_keeps_no_options_array():
    for _ in range(3):  # Planned plainly, traced, and bound late.
        frame = np.random.default_rng().standard_normal((50, 50), "float32")
        alive = weakref.ref(frame)
        acl.correlate(np.ones((9, 9), "float32"), frame[:5, :5])
        acl.warp_affine(np.ones((9, 9), "float32"), frame[:2, :3], (4, 4))
        del frame
        gc.collect()
        assert alive() is None


def test_an_options_array_may_be_changed_between_calls():
    matrix, x = np.float32([[1, 0, 0], [0, 1, 0]]), np.arange(9, dtype="uint8")[None]
    for shift in (0, 1, 2, 3, 1, 0):
        matrix[0, 2] = shift
        assert acl.warp_affine(x, matrix, (1, 1)).item() == shift


def test_masked_elements_are_refused():
    x = np.float32([1, 100])
    assert acl.add(np.ma.array(x), x).tolist() == acl.add(x, x).tolist()
    masked = np.ma.array(x, mask=[False, True])
    check_refused(acl.add, masked, x, match="masked")
    check_refused(acl.add, [masked], x, match="masked")
    check_refused(acl.add, x, x, out=masked, match="masked")
    check_refused(acl.Tensor, masked, match="masked")


def test_a_list_of_quantized_tensors_is_refused():
    x = acl.Tensor(u8([1, 2]), acl.QuantizationInfo(0.5))
    check_refused(acl.add, [x, x], 1, match="quantized")


class Foreign:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


@pytest.mark.parametrize("wrap", [Foreign, memoryview])
def test_other_libraries_tensors_take_the_compiled_way(wrap):
    x, out = np.arange(9, dtype="float32"), np.empty(9, "float32")
    acl.add(wrap(x), wrap(x), out=wrap(out))
    before, out[:] = cache.slow_calls, 0
    acl.add(wrap(x), wrap(x), out=wrap(out))
    assert_same(out, x + x)
    assert cache.slow_calls == before


def test_long_lists_take_the_compiled_way():
    parts = [np.full(3, index, "int16") for index in range(1000)]
    acl.concatenate(parts)
    before = cache.slow_calls
    assert_same(acl.concatenate(parts), np.concatenate(parts))
    assert cache.slow_calls == before


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    add, warp = inspect.unwrap(acl.add), inspect.unwrap(acl.warp_affine)  # The recorder of results would follow it.
    check_refused(add, endless, 1, match="dimensions")
    check_refused(warp, u8([[1]]), endless, (1, 1), match="matrix")
