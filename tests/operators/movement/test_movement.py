import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl.operators.movement import copy_plan
from acl.runtime.kernels import Program, Slot
from support import (
    SEEDS,
    assert_same,
    check_call,
    check_function,
    check_refused,
    guarded,
    quantized,
    random_array,
    real,
)

SIZES = ["uint8", "float16", "int32", "float64"]


def strided_view(rng, shape, dtype):
    """A guarded array, and a function that picks a view of `shape` with shuffled, stepped and reversed axes from it."""
    order = rng.permutation(len(shape)) if rng.random() < 0.6 else np.arange(len(shape))
    steps = rng.choice([1, 1, 1, 1, 1, -1, 2, 3], len(shape))
    extents = [(shape[axis] - 1) * abs(steps[axis]) + 1 + (rng.random() < 0.2) for axis in order]
    whole = guarded(rng.integers(0, 256, extents).astype(dtype), at_end=rng.random() < 0.5)
    stepped, cropped = tuple(slice(None, None, step) for step in steps), tuple(map(slice, shape))
    return whole, lambda array: array.transpose(np.argsort(order))[stepped][cropped]


@pytest.mark.parametrize("dtype", SIZES)
def test_the_strided_copy_writes_its_target_and_nothing_else(dtype):
    rng = np.random.default_rng(np.dtype(dtype).itemsize)
    for _ in range(300):
        shape = rng.choice([1, 2, 3, 4, 5, 9, 17, 40, 70, 300], rng.integers(1, 4)).tolist()
        if np.prod(shape) > 13000:
            continue
        whole, pick = strided_view(rng, shape, dtype)
        source = pick(whole)
        if rng.random() < 0.2:
            source = np.broadcast_to(source[(*[slice(None)] * rng.integers(len(shape)), slice(1))], shape)
        got, pick = (
            strided_view(rng, shape, dtype) if rng.random() < 0.5 else (guarded(np.ones(shape, dtype)), np.asarray)
        )
        want = got.copy()
        pick(want)[...] = source
        plan = copy_plan(shape, got.itemsize, source.strides, pick(got).strides)
        Program([(plan, [Slot(0), Slot(1)])]).run([source, pick(got)])
        assert np.array_equal(got, want), (shape, source.strides, pick(got).strides)


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("channels", [2, 3, 4, 5, 19, 70])
def test_images_change_layout(dtype, channels):
    image = random_array(0, (9, 31, channels), dtype)
    for x, axes in ((image, (2, 0, 1)), (image.transpose(2, 0, 1).copy(), (1, 2, 0))):
        function, out = acl.Permute(), acl.Tensor()
        function.configure(guarded(x), out, axes)
        check_function(function, [x], [out])
        assert_same(out, x.transpose(axes))


@pytest.mark.parametrize("dtype", SIZES)
def test_crowded_columns_and_many_short_axes(dtype):
    wide = guarded(random_array(0, (259, 512), dtype))
    for x in (wide, wide[:70, 3:134], wide[::-1, 67::-1]):
        assert_same(acl.transpose(x), x.T)
    x = guarded(random_array(1, (5, 7, 3, 2, 7), dtype))
    for axes in itertools.permutations(range(5)):
        assert_same(acl.permute(x, axes), x.transpose(axes))


def shuffled(x, groups):
    return x.reshape(*x.shape[:-1], groups, -1).swapaxes(-1, -2).reshape(x.shape)


def to_depth(x, order=(0, 1, 3, 2, 4, 5)):
    return x.reshape(2, 2, 2, 12, 3, 6).transpose(order).reshape(2, 2, 12, 36)


def from_depth(x):
    return x.reshape(2, 4, 36, 2, 3, 1).transpose(0, 1, 3, 2, 4, 5).reshape(2, 8, 108, 1)


def to_batch(x, block, padding):
    x = np.pad(x, [(0, 0), *padding, (0, 0)])
    return np.concatenate([x[:, i :: block[0], j :: block[1]] for i in range(block[0]) for j in range(block[1])])


PADDING = ((1, 1), (4, 2))
# The class, the call, what both take after the tensors, and the result for an x of (2, 4, 36, 6).
UNARY = [
    (acl.Copy, acl.copy, (), np.copy),
    (acl.ReshapeLayer, acl.reshape, ((8, -1),), lambda x: x.reshape(8, -1)),
    (acl.FlattenLayer, acl.flatten, (1,), lambda x: x.reshape(2, -1)),
    (acl.Permute, acl.permute, ((0, 3, -3, 2),), lambda x: x.transpose(0, 3, 1, 2)),
    (acl.Transpose, lambda x, **k: acl.transpose(x, (0, 1, 3, 2), **k), (), lambda x: x.swapaxes(2, 3)),
    (acl.Reverse, acl.flip, (), np.flip),
    (acl.Reverse, acl.flip, ((0, 2),), lambda x: np.flip(x, (0, 2))),
    (acl.Tile, acl.tile, ((2, 1, 1, 2, 3),), lambda x: np.tile(x, (2, 1, 1, 2, 3))),
    (acl.Slice, acl.slice, ((1, None, -30), (99, -1)), lambda x: x[1:99, :-1, -30:]),
    (acl.StridedSlice, acl.strided_slice, ((0, 3, 1), None, (1, -2, 5)), lambda x: x[:, 3::-2, 1::5]),
    (acl.PadLayer, acl.pad, ((1, 2),), lambda x: np.pad(x, (1, 2))),
    (acl.ChannelExtract, acl.channel_extract, (-2,), lambda x: x[..., 4]),
    (acl.ChannelShuffleLayer, acl.channel_shuffle, (2,), lambda x: shuffled(x, 2)),
    (acl.SpaceToDepthLayer, acl.space_to_depth, ((2, 3),), to_depth),
    (acl.ReorgLayer, acl.reorg, ((2, 3),), to_depth),
    (acl.DepthToSpaceLayer, acl.depth_to_space, ((2, 3),), from_depth),
    (acl.SpaceToBatchLayer, acl.space_to_batch, ((2, 3), PADDING), lambda x: to_batch(x, (2, 3), PADDING)),
    (
        acl.BatchToSpaceLayer,
        acl.batch_to_space,
        ((2, 1), 1),
        lambda x: x.transpose(1, 0, 2, 3).reshape(1, 8, 36, 6)[:, 1:-1, 1:-1],
    ),
]


@pytest.mark.parametrize(("kind", "call", "options", "reference"), UNARY, ids=[row[0].__name__ for row in UNARY])
def test_each_function_matches_numpy(kind, call, options, reference):
    x = random_array(0, (2, 4, 36, 6), "uint8")
    assert_same(check_call(lambda x, **keywords: call(x, *options, **keywords), x), reference(x))
    for dtype in ("bool", "float32", "int64"):
        x, function, out = random_array(1, x.shape, dtype), kind(), acl.Tensor()
        function.configure(x, out, *options)
        check_function(function, [x], [out])
        assert_same(out, reference(x))
    codes = quantized(random_array(2, x.shape, "int8"), 0.5, 7)
    for quantization in (None, acl.QuantizationInfo(0.25, -3)):
        result = call(codes, *options, quantization=quantization)
        assert result.quantization == (quantization or codes.quantization)
        want = reference(real(codes)) / result.quantization.scale + result.quantization.offset
        assert_same(result, want.clip(-128, 127).astype("int8"))


@given(SEEDS, st.sampled_from(["constant", "edge", "reflect", "symmetric", "wrap"]), st.sampled_from(SIZES))
def test_padding_of_any_width(seed, mode, dtype):
    rng = np.random.default_rng(seed)
    x = random_array(seed, rng.integers(1, 6, rng.integers(1, 4)), dtype)
    widths = rng.integers(0, 14, (x.ndim, 2))
    want = x
    for axis, (before, after) in enumerate(widths):  # By indices, since np.pad's wide rims have changed with versions.
        n, at = x.shape[axis], np.arange(-before, x.shape[axis] + after)
        period = {"reflect": max(2 * n - 2, 1), "symmetric": 2 * n}.get(mode, n)
        mirrored = np.minimum(at % period, period - at % period - (mode == "symmetric"))
        want = want.take({"wrap": at % n, "edge": at.clip(0, n - 1)}.get(mode, mirrored), axis)
    want = np.pad(x, widths, constant_values=9) if mode == "constant" else want
    assert_same(acl.pad(x, widths, mode, constant_values=9), want)


@pytest.mark.parametrize("mode", ["constant", "replicate", "reflect"])
def test_the_rim_is_filled_in_place(mode):
    x = random_array(0, (9, 50, 3), "uint8")
    want = np.pad(x[1:-3, 4:-2], ((1, 3), (4, 2), (0, 0)), {"replicate": "edge"}.get(mode, mode))
    assert_same(check_call(acl.fill_border, x, border_size=(1, 2, 3, 4), border_mode=mode), want)
    planes, function = x.transpose(2, 0, 1).copy(), acl.FillBorder()
    other = planes.copy()
    function.configure(planes, acl.BorderSize(1, 2, 3, 4), mode, layout="NCHW")
    function.run()
    function.run(other)
    assert_same(planes, want.transpose(2, 0, 1))
    assert_same(other, planes)


@given(SEEDS)
def test_blocks_go_to_the_batch_and_back(seed):
    rng = np.random.default_rng(seed)
    x, block = random_array(seed, rng.integers(1, 8, 4), "int16"), rng.integers(1, 5, 2)
    before = rng.integers(0, 6, 2)
    padding = np.stack([before, -(before + x.shape[1:3]) % block + block * rng.integers(0, 2, 2)], 1)
    batches = acl.space_to_batch(x, block, padding)
    assert_same(batches, to_batch(x, block, padding))
    assert_same(
        acl.batch_to_space(batches.transpose(0, 3, 1, 2), block, padding, layout="NCHW"), x.transpose(0, 3, 1, 2)
    )


def test_depth_in_pytorchs_order():
    x = random_array(0, (2, 4, 36, 6), "float32")
    deep = acl.space_to_depth(x, (2, 3), order="crd")
    assert_same(deep, to_depth(x, (0, 1, 3, 5, 2, 4)))
    assert_same(
        acl.depth_to_space(deep[0].transpose(2, 0, 1), (2, 3), order="CRD", layout="nchw"), x[0].transpose(2, 0, 1)
    )


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_planes_are_joined_and_parted(dtype, count):
    planes = [random_array(seed, (3, 67), dtype) for seed in range(count)]
    image, function = acl.Tensor(), acl.ChannelCombine()
    function.configure(planes, image)
    check_function(function, planes, [image])
    assert_same(image, np.stack(planes, -1))
    assert_same(acl.channel_combine([plane[:, :3] for plane in planes]), np.stack(planes, -1)[:, :3])
    assert_same(acl.channel_combine(planes, layout="NCHW"), np.stack(planes))
    assert_same(acl.unstack(guarded(image.numpy()), -1), planes)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_splitting_and_concatenating(axis):
    x = random_array(0, (6, 9, 12), "int16")
    parts = check_call(acl.split, x, indices_or_sections=[1, 1, 5], axis=axis)
    for got, want in zip(parts, np.split(x, [1, 1, 5], axis), strict=True):
        assert_same(got, want)
    assert_same(check_call(lambda *each, **keywords: acl.concatenate(each, axis, **keywords), *parts), x)
    assert_same(check_call(lambda *each, **keywords: acl.stack(each, axis, **keywords), x, -x), np.stack([x, -x], axis))
    for outputs, sections in (([np.empty_like(part) for part in parts], [1, 1, 5]), ([acl.Tensor() for _ in "abc"], 3)):
        function = acl.Split()
        function.configure(x, outputs, axis)
        check_function(function, [x], outputs)
        for got, want in zip(outputs, np.split(x, sections, axis), strict=True):
            assert_same(got, want)


def test_concatenation_brings_codes_to_one_quantization():
    result = acl.concatenate([quantized([1, 2], 1.0, 0, "uint8"), quantized([10, 13, 255], 2.0, 10, "uint8")])
    assert_same(result, np.uint8([1, 2, 0, 6, 255]))


def test_scales_follow_their_axis():
    x = acl.Tensor(random_array(0, (2, 3, 4), "int8"), acl.QuantizationInfo([1, 2, 4], axis=1))
    assert_same(real(acl.permute(x, (1, 2, 0))), real(x).transpose(1, 2, 0))
    check_refused(acl.flip, x, match="one scale")


@pytest.mark.parametrize("index_type", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize(("axis", "dtype"), [(0, "float32"), (1, "uint8"), (2, "int16"), (None, "float64")])
def test_gathering(index_type, axis, dtype):
    x = random_array(0, (5, 7, 6), dtype)
    indices = np.random.default_rng(0).integers(0 if "u" in index_type else -5, 5, (2, 270)).astype(index_type)
    run = check_call if index_type == "int32" else lambda call, *inputs, **options: call(*inputs, **options)
    assert_same(run(acl.take, x, indices, axis=axis), np.take(x, indices.astype("int64"), axis))


@pytest.mark.parametrize(
    "dtype", ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "f2", "f4", "f8"]
)
def test_scattering_applies_repeated_indices_in_order(dtype):
    rng = np.random.default_rng(0)
    x, updates = rng.integers(60, 80, (3, 4, 67)).astype(dtype), rng.integers(0, 9, (2, 5, 67)).astype(dtype)
    indices = rng.integers(-3, 3, (2, 5, 2))
    steps = {"update": lambda _, new: new, "add": np.add, "sub": np.subtract, "max": np.maximum, "min": np.minimum}
    for name, step in steps.items():
        want = x.copy()
        for at, update in zip(indices.reshape(-1, 2), updates.reshape(-1, 67), strict=True):
            want[tuple(at)] = step(want[tuple(at)], update)
        run = check_call if dtype == "int16" else lambda call, *inputs, **options: call(*inputs, **options)
        assert_same(run(acl.scatter, x, indices, updates, function=name), want)


def test_scattering_from_zero_saturates():
    result = acl.scatter(np.uint8([9, 9, 9]), [[1], [1]], np.uint8([200, 100]), "add", from_zero=True)
    assert_same(result, np.uint8([0, 255, 0]))


@pytest.mark.parametrize("index", [np.int64(4), np.int64(-5), np.uint64(2**64 - 1), np.int64(-(2**63))])
def test_an_index_out_of_range_writes_nothing(index):
    x, indices = np.arange(4.0), np.array([0, index], index.dtype)
    check_refused(acl.gather, x, indices, out=np.ones(2), match="indices must be from -4 to 3")
    check_refused(acl.scatter, x, indices[:, None], np.ones(2), out=np.ones(4), match="indices must be from -4 to 3")
    function, out, later = acl.Gather(), np.ones(2), np.zeros_like(indices)
    function.configure(x, later, out)
    function.run()
    later[:] = indices
    check_refused(function.run, match="indices must be")
    assert_same(out, np.zeros(2))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "uint64", "float16", "float32", "float64"])
def test_constants_and_ranges(dtype):
    assert_same(check_call(acl.full, shape=(3, 50), value=7, dtype=dtype), np.full((3, 50), 7, dtype))
    assert_same(check_call(acl.arange, start=250, stop=3, step=-3, dtype=dtype), np.arange(250, 3, -3).astype(dtype))
    function, out = acl.Range(), np.empty(99, dtype)
    function.configure(out, 1, 100)
    check_function(function, [], [out])
    assert_same(out, np.arange(1, 100).astype(dtype))


def test_numbers_choose_their_type():
    assert_same(acl.arange(5), np.arange(5))
    assert_same(acl.arange(1, 2, 0.25), np.arange(1, 2, 0.25))
    assert_same(acl.arange(2**62 + 1, 2**62 + 3), np.int64([2**62 + 1, 2**62 + 2]))
    assert_same(acl.full(2, True), np.full(2, True))
    out, function = quantized([0, 0], 0.5, 3, "uint8"), acl.Fill()
    function.configure(out, 2.0)
    function.run()
    assert_same(out, np.uint8([7, 7]))


def test_empty_and_dimensionless_tensors():
    empty = np.zeros((0, 3), "float32")
    assert_same(acl.pad(empty, 1, constant_values=2), np.full((2, 5), 2, "float32"))
    assert_same(acl.concatenate([empty, np.ones((1, 3), "float32")]), np.ones((1, 3), "float32"))
    assert_same(acl.take(empty, np.zeros(0, int), 0), empty)
    assert_same(acl.scatter(np.ones(2), np.zeros((0, 1), int), np.zeros(0)), np.ones(2))
    assert_same(acl.take(np.arange(3), 2), np.array(2))
    assert_same(acl.strided_slice(np.arange(3), -1, None, drop=0), np.array(2))
    assert_same(acl.transpose(np.array(2.0)), np.array(2.0))


def test_out_may_overlap_the_input():
    x = np.arange(64.0).reshape(8, 8)
    assert_same(acl.transpose(x, out=x), np.arange(64.0).reshape(8, 8).T)


X = np.zeros((4, 6, 3), "uint8")


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        (acl.permute, (X, (0, 1)), "order of the 3 axes"),
        (acl.permute, (X, (0, 1, -2)), "axes that differ"),
        (acl.reshape, (X, (5, -1)), "72 elements"),
        (acl.tile, (X, range(10**12)), "at most"),
        (acl.strided_slice, (X, 0, 2, 0), "other than 0"),
        (acl.pad, (X, -1), "pad_width"),
        (acl.pad, (X[:0], 1, "edge"), "must have elements"),
        (acl.fill_border, (X, 2, "replicate"), "leave a pixel"),
        (acl.concatenate, ([X, X[:, 1:]],), r"tensors\[1\] must have"),
        (acl.concatenate, ([],), "at least one"),
        (acl.stack, (3,), "list of tensors"),
        (acl.split, (X, 3), "divisor"),
        (acl.channel_extract, (X, 3), "channel must"),
        (acl.space_to_depth, (X, 4), "width must be a multiple of 4"),
        (acl.batch_to_space, (X[None], 1, 3), "crop must fit"),
        (acl.take, (X, [0.5]), "plain integers"),
        (acl.scatter, (X, [[0]], X), "updates must be"),
        (acl.full, (3, 256, "uint8"), "from 0 to 255"),
        (acl.arange, (0, 300, 1, "uint8"), "last element"),
        (acl.arange, (0, 1, 0), "other than 0"),
        (acl.arange, (0, 1e300, 1e-300), "at most"),
    ],
)
def test_bad_arguments_are_refused(call, arguments, message):
    check_refused(call, *arguments, match=message)


@pytest.mark.parametrize("shape", [(2, 2), (5, 9), (4, 33), (129, 7), (261, 40)])
def test_transposing_pixels_of_three_bytes_stays_within_both_images(shape):
    image = guarded(random_array(0, (*shape, 3), "uint8"))
    canvas = np.zeros((shape[1], shape[0] + 1, 3), "uint8")
    for view in (image, image[::-1], image[:, ::-1], image[::-1, ::-1]):
        acl.permute(view, (1, 0, 2), out=canvas[:, :-1])
        assert_same(canvas[:, :-1], view.transpose(1, 0, 2))
        assert not canvas[:, -1].any()
