import numpy as np
import pytest

import acl
from support import assert_same, check_binds_late, check_call, check_refused, guarded, quantized, random_array


def image(rng, dtype="uint8"):
    return random_array(rng, (*rng.integers(9, 70, 2), 3), dtype)


def sizes(rng, low, high, count=None):
    return rng.integers(low, high, count).tolist()


def join_tensors(arrays, axis=0):
    """Plain arrays would need no plan at all."""
    return acl.concatenate([acl.Tensor(each) for each in arrays], axis)


CALLS = {
    "crop": (acl.copy, lambda rng: [image(rng)[1:, 2:]]),
    "permute": (acl.permute, lambda rng: [random_array(rng, rng.integers(1, 40, 4), "int16"), (2, 0, 3, 1)]),
    "flip": (acl.flip, lambda rng: [image(rng), 1]),
    "tile": (acl.tile, lambda rng: [image(rng), sizes(rng, 1, 4, 3)]),
    "reshape": (acl.reshape, lambda rng: [image(rng), (-1, 3)]),
    "slice": (acl.strided_slice, lambda rng: [image(rng), sizes(rng, -80, 9, 2), sizes(rng, -9, 80, 2), (2, 1)]),
    "concatenate": (
        join_tensors,
        lambda rng: [[random_array(rng, (n, 5), "float32") for n in sizes(rng, 1, 30, 3)]],
    ),
    "join many": (join_tensors, lambda rng: [[random_array(rng, (2, n), "int8") for n in sizes(rng, 0, 9, 20)], 1]),
    "stack": (acl.stack, lambda rng: [list(image(rng).transpose(2, 0, 1).copy()), -1]),
    "split": (acl.split, lambda rng: [acl.Tensor(image(rng)), sorted(sizes(rng, 1, 70, 5)), 1]),
    "pad": (acl.pad, lambda rng: [image(rng), [sizes(rng, 0, 5, 2), sizes(rng, 0, 5, 2), [0, 0]]]),
    "pad by a value": (
        lambda x, value: acl.pad(x, 1, constant_values=value),
        lambda rng: [image(rng, "f"), rng.random()],
    ),
    "reflect": (acl.pad, lambda rng: [image(rng), ((3, 3), (3, 3), (0, 0)), "reflect"]),
    "gather": (acl.gather, lambda rng: [image(rng), rng.integers(-9, 9, rng.integers(1, 50)), 1]),
    "scatter": (acl.scatter, lambda rng: [x := image(rng), np.int32([[4], [1]]), x[:2]]),
    "space_to_depth": (acl.space_to_depth, lambda rng: [image(rng).repeat(2, 0).repeat(2, 1), 2]),
    "full": (acl.full, lambda rng: [sizes(rng, 1, 30, 2), np.float32(rng.random())]),
    "arange": (acl.arange, lambda rng: [*sizes(rng, -99, 99, 2), 3]),
}


@pytest.mark.parametrize(("call", "draw"), CALLS.values(), ids=CALLS)
def test_new_sizes_need_no_planning(call, draw):
    check_binds_late(call, draw)


def test_indices_are_checked_against_the_new_size():
    for rows in range(30, 10, -1):
        assert acl.gather(np.arange(rows), np.int64([rows - 1])) == rows - 1
        check_refused(acl.gather, np.arange(rows), np.int64([rows]), match=f"from {-rows} to {rows - 1}")


def test_slices_follow_pythons_rules():
    x, bounds = np.arange(5), [None, -(2**63), -6, -5, -1, 0, 2, 4, 5, 2**63 - 1]
    for step in (1, 2, -1, -3, 2**63 - 1, -(2**63)):
        for start in bounds:
            for stop in bounds:
                assert_same(acl.strided_slice(x, [start], [stop], [step]), x[start:stop:step])


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("count", [2, 5, 100])
@pytest.mark.parametrize("wrap", [guarded, acl.Tensor])
def test_many_parts(axis, count, wrap):
    rng = np.random.default_rng(count)
    lengths = [*sizes(rng, 0, 4, count - 1), 20]
    parts = [random_array(rng, np.insert([67, 3], axis, length), "int16") for length in lengths]
    whole, cuts = np.concatenate(parts, axis), np.cumsum(lengths[:-1]).tolist()
    assert_same(acl.concatenate(list(map(wrap, parts)), axis), whole)
    for indices in (cuts, cuts[::-1], [-1, 999], whole.shape[axis]):
        for got, want in zip(acl.split(wrap(whole), indices, axis), np.split(whole, indices, axis), strict=True):
            assert_same(got, want)
    assert_same(acl.stack(acl.unstack(wrap(whole), axis), axis - 3), whole)
    check_refused(acl.concatenate, [*parts, parts[0].astype("uint16")], axis, match="must have the type and shape")
    check_refused(acl.stack, [parts[-1], parts[-1][1:]] * count, axis, match="must have the type and shape")
    check_refused(acl.unstack, whole, axis + 3, match="axis must be")


@pytest.mark.parametrize("shape", [(16,), (700, 3), (65, 32), (65, 33)])
def test_small_parts_are_independent(shape):
    x = random_array(np.random.default_rng(0), shape, "int64")
    want = x.copy()
    for parts in (acl.unstack(x), acl.split(x, len(x))):
        assert all(part.flags.carray for part in parts)
        for part in parts[::2]:
            part[...] = 0
        kept = parts[1::2]
        del parts, part
        assert_same(np.reshape(kept, want[1::2].shape), want[1::2])
    assert_same(x, want)


def test_each_channel_may_have_its_own_padding():
    x, rim = image(np.random.default_rng(0)), ((2, 40), (33, 1))
    want = np.stack([np.pad(x[..., c], rim, constant_values=value) for c, value in enumerate((7, 0, 255))], -1)
    for values in ((7, 0, 255), np.uint8([7, 0, 255])):
        assert_same(check_call(acl.pad, x, pad_width=(*rim, (0, 0)), constant_values=values), want)
    planes = acl.pad(x.transpose(2, 0, 1), ((0, 0), *rim), constant_values=[[[7]], [[0]], [[255]]])
    assert_same(planes, want.transpose(2, 0, 1))
    codes = acl.pad(quantized([[1, 2]], 0.5, 10, "uint8"), ((0, 1), (0, 0)), constant_values=(1, -2))
    assert codes.numpy().tolist() == [[1, 2], [12, 6]]
    assert_same(acl.pad(np.ones(1, "float16"), 1, constant_values=np.nan), np.float16([np.nan, 1, np.nan]))
    for widths, values in ((1, (1, 2, 3)), ((*rim, (0, 0)), (1, 2)), (0, [[1, 2, 3], [1]]), (0, (1, 2, 256))):
        check_refused(acl.pad, x, widths, constant_values=values, match="the constant must be")
