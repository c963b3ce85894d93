"""Components and contours, against flood fills."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from support import SEEDS, VIEWS, assert_same, check_function, check_refused, using_threads

SIDES = [(0, 1), (0, -1), (1, 0), (-1, 0)]
AROUND = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]  # Anticlockwise, as (y, x).


@st.composite
def masks(draw):
    shape = draw(st.sampled_from([(1, 1), (1, 70), (70, 3), (5, 63), (6, 64), (7, 65), (35, 20), (4, 129), (13, 13)]))
    rng, grain = np.random.default_rng(draw(SEEDS)), draw(st.sampled_from([1, 1, 2, 5]))
    coarse = rng.random(shape) < draw(st.sampled_from([0.1, 0.4, 0.6, 0.9]))
    mask = coarse.repeat(grain, 0).repeat(grain, 1)[: shape[0], : shape[1]]
    return mask.copy() if draw(st.booleans()) else (mask * rng.integers(1, 256, shape)).astype("uint8")


def flooded(mask, steps):
    labels, count = np.zeros(mask.shape, "int32"), 0
    for first in map(tuple, np.argwhere(mask)):
        if not labels[first]:
            count, waiting = count + 1, [first]
            while waiting:
                y, x = waiting.pop()
                if 0 <= y < mask.shape[0] and 0 <= x < mask.shape[1] and mask[y, x] and not labels[y, x]:
                    labels[y, x] = count
                    waiting += [(y + down, x + across) for down, across in steps]
    return labels


def components(mask, connectivity):
    labels = flooded(mask, SIDES if connectivity == 4 else AROUND)
    pixels = [np.argwhere(labels == label)[:, ::-1] for label in range(1, labels.max(initial=0) + 1)]
    boxes = np.int32([[*each.min(0), *each.max(0) + 1] for each in pixels]).reshape(-1, 4)
    return labels, boxes, np.int32([len(each) for each in pixels])


def drawn(contour):
    """The (y, x) of every pixel along a contour, whose sides must be straight or diagonal."""
    pixels = set()
    for start, end in zip(contour, np.roll(contour, -1, 0), strict=True):
        steps = abs(end - start).max()
        assert set(abs(end - start)) <= {0, steps}
        pixels |= {tuple((start + np.sign(end - start) * step)[::-1]) for step in range(steps + 1)}
    return pixels


def borders(mask, holes):
    """For each object and each piece of background that it touches, its pixels beside that piece."""
    padded = np.pad(mask != 0, 1)
    objects, grounds, found = flooded(padded, AROUND), flooded(~padded, SIDES), {}
    for y, x in np.argwhere(padded):
        for ground in {grounds[y + down, x + across] for down, across in SIDES} - {0}:
            if holes or ground == 1:
                found.setdefault((objects[y, x], ground), set()).add((y - 1, x - 1))
    return sorted(map(sorted, found.values()))


def spiral(side):
    """One line, a pixel wide, that winds to the centre."""
    y, x = np.indices((side, side))
    ring = np.minimum(np.minimum(y, x), side - 1 - np.maximum(y, x))
    return (ring % 2 == 0) ^ ((y == x + 1) & (2 * y < side))


@given(masks(), st.sampled_from([4, 8]))
def test_components(mask, connectivity):
    wanted = components(mask, connectivity)
    for name, view in VIEWS.items():
        for got, want in zip(acl.connected_components(view(mask), connectivity), wanted, strict=True):
            assert_same(got, want, name)


@given(masks(), st.booleans())
def test_contours_run_along_the_borders(mask, holes):
    contours = acl.find_contours(mask, holes=holes)
    assert sorted(sorted(drawn(each)) for each in contours) == borders(mask, holes)
    for name, view in VIEWS.items():
        for got, want in zip(acl.find_contours(view(mask), holes=holes), contours, strict=True):
            assert_same(got, want, name)


def test_contours_hold_only_turns_in_opencvs_order():
    mask = np.zeros((8, 9), bool)
    mask[:5, :6] = mask[7, 8] = True
    mask[2, 2] = False
    outer, hole, dot = [[0, 0], [0, 4], [5, 4], [5, 0]], [[1, 2], [2, 1], [3, 2], [2, 3]], [[8, 7]]
    assert [each.tolist() for each in acl.find_contours(mask)] == [dot, outer]
    assert [each.tolist() for each in acl.find_contours(mask, holes=True)] == [dot, hole, outer]
    assert acl.find_contours(mask)[0].dtype == "int32"


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0), (40, 70)])
def test_an_empty_mask_has_no_objects(shape):
    labels, boxes, areas = acl.connected_components(np.zeros(shape, bool))
    assert (labels.shape, labels.any(), boxes.shape, areas.shape) == (shape, False, (0, 4), (0,))
    assert acl.find_contours(np.zeros(shape, bool), holes=True) == []


def test_more_objects_than_a_call_first_has_room_for():
    checks = np.indices((101, 131)).sum(0) % 2 == 0
    with using_threads(3):
        labels, boxes, areas = acl.connected_components(checks, 4)
        assert acl.connected_components(checks)[2].tolist() == [checks.sum()]
        assert len(acl.find_contours(checks, holes=True)) == 1 + (~checks[1:-1, 1:-1]).sum()
    assert_same(labels[checks], np.arange(1, checks.sum() + 1, dtype="int32"))
    assert np.array_equal(boxes[:, 1::-1], np.argwhere(checks)) and (areas == 1).all()


def test_a_spiral_is_one_object():
    mask = spiral(201)
    assert acl.connected_components(mask, 4)[2].tolist() == [mask.sum()]
    (contour,) = acl.find_contours(mask, holes=True)
    assert len(drawn(contour)) == mask.sum()


@pytest.mark.parametrize("capacity", [0, 3, 500])
def test_classes_fill_their_capacity_and_count_all(capacity):
    mask = np.random.default_rng(0).random((70, 40)) < 0.15
    labels, boxes, areas = acl.connected_components(mask)
    outputs, function = [acl.Tensor() for _ in range(4)], acl.ConnectedComponents()
    function.configure(mask, *outputs, capacity=capacity)
    check_function(function, [mask], outputs)
    assert_same(outputs[0], labels)
    assert outputs[3].numpy() == len(areas)
    for got, want in zip(outputs[1:3], (boxes, areas), strict=True):
        assert_same(got, np.concatenate([want, 0 * want, 0 * want])[:capacity])

    contours = acl.find_contours(mask)[::-1]
    outputs, function = [np.ones((capacity, 2), "int32"), np.ones(5, "int32"), np.ones(2, "int32")], acl.FindContours()
    function.configure(mask, *outputs)
    check_function(function, [mask], outputs)
    points = np.concatenate(contours)
    assert_same(outputs[0], np.concatenate([points, 0 * points])[:capacity])
    assert outputs[1].tolist() == np.cumsum([len(each) for each in contours[:5]]).tolist()
    assert outputs[2].tolist() == [len(points), len(contours)]


def test_refusals():
    mask = np.zeros((4, 4), "uint8")
    check_refused(acl.connected_components, mask, 6, match="connectivity must be 4 or 8")
    check_refused(acl.connected_components, np.zeros((4, 4, 3), "uint8"), match=r"mask must be a plane \(HW\)")
    check_refused(acl.find_contours, mask.astype("float32"), match="find_contours: mask must be bool or")
    check_refused(acl.find_contours, np.broadcast_to(True, (2**16, 2**16)), match="at most 2147483647 pixels")
    status = acl.ConnectedComponents.validate(acl.Tensor(mask).info, None, None, None, None)
    assert "capacity must be given" in status.error_description
