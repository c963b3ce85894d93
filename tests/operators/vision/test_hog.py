"""HOG, against its definition in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import acl
from support import SEEDS, assert_same, check_call, check_function, check_refused, random_array

SMALL = acl.HOGInfo((2, 3), (4, 6), (8, 9), (2, 3), 5)
WIDE = acl.HOGInfo(4, (4, 8), (4, 24), (4, 8), 9, "l2")


def polar(x, phase_type):
    padded = np.pad(x.astype("int16"), 1, "edge")
    dx, dy = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    return acl.magnitude(dx, dy), acl.phase(dx, dy, phase_type)


def described(x, info):
    magnitude, phase = polar(x, info.phase_type)
    place = phase / (255 if info.phase_type.name == "SIGNED" else 180) * info.bins + 0.5
    lower, bins = np.floor(place)[..., None], np.arange(info.bins)
    share = place[..., None] - lower
    votes = magnitude[..., None] * (
        (lower % info.bins == bins) * (1 - share) + ((lower + 1) % info.bins == bins) * share
    )
    (height, width), (down, across) = info.cell_size, info.block_stride
    blocks = sliding_window_view(votes, info.block_size, (0, 1))[::down, ::across]
    cells = blocks.reshape(*blocks.shape[:3], -1, height, info.block_size[1] // width, width).sum((4, 6))
    values = np.moveaxis(cells, 2, -1).reshape(*cells.shape[:2], -1)
    power = 1 if info.normalization is acl.HOGNormType.L1 else 2
    values = values / (np.sqrt((values**power).sum(-1, keepdims=True)) + 0.1 * values.shape[-1])
    if info.normalization is acl.HOGNormType.L2HYS:
        values = np.minimum(values, info.clip)
        values /= np.linalg.norm(values, axis=-1, keepdims=True) + 0.001
    return values


def detected(descriptor, weights, info, stride, threshold):
    blocks = np.subtract(info.window_size, info.block_size) // info.block_stride + 1
    down, across = np.floor_divide(stride, info.block_stride)
    windows = np.moveaxis(sliding_window_view(descriptor, blocks, (0, 1))[::down, ::across], 2, -1)
    scores = windows.reshape(*windows.shape[:2], -1) @ weights[:-1].astype(float) + weights[-1]
    corners = np.argwhere(scores > threshold) * stride
    return np.int32(np.c_[corners[:, ::-1], (corners + info.window_size)[:, ::-1]]), scores[scores > threshold]


@given(
    SEEDS,
    st.tuples(st.integers(16, 30), st.integers(16, 50)),
    st.sampled_from([(8, 16, 16, 8), ((2, 3), (4, 9), (4, 9), (4, 3)), (1, 1, 1, 5)]),
    st.sampled_from([1, 4, 9]),
    st.sampled_from(["l1", "l2", "l2hys"]),
    st.sampled_from(["signed", "unsigned"]),
)
def test_descriptor(seed, shape, sizes, bins, normalization, phase_type):
    x, info = random_array(seed, shape, "uint8"), acl.HOGInfo(*sizes, bins, normalization, 0.3, phase_type)
    got = check_call(acl.hog_descriptor, x, info=info)
    assert got.dtype == "float32"
    np.testing.assert_allclose(got, described(x, info), 1e-4, 1e-4)


@pytest.mark.parametrize("info, stride", [(SMALL, (2, 3)), (SMALL, (4, 9)), (WIDE, (4, 8)), (acl.HOGInfo(), (8, 8))])
def test_detector(info, stride):
    descriptor = acl.hog_descriptor(random_array(0, (150, 170), "uint8"), info)
    weights = random_array(1, info.window_values + 1, "float32")
    scores = np.sort(detected(descriptor, weights, info, stride, -np.inf)[1])
    threshold = scores[len(scores) // 2 :][:2].mean()
    boxes, scores = acl.hog_detect(descriptor, weights, info, stride=stride, threshold=threshold)
    want_boxes, want_scores = detected(descriptor, weights, info, stride, threshold)
    assert_same(boxes, want_boxes)
    np.testing.assert_allclose(scores, want_scores, atol=1e-4)


def test_an_image_too_small_has_no_blocks_and_no_windows():
    assert acl.hog_descriptor(np.zeros((15, 40), "uint8")).shape == (0, 4, 36)
    boxes, scores = acl.hog_detect(acl.hog_descriptor(np.zeros((100, 100), "uint8")), np.ones(3781, "float32"))
    assert (boxes.shape, scores.shape) == ((0, 4), (0,))


def configured(kind, inputs, count, *options, **keywords):
    outputs, function = [acl.Tensor() for _ in range(count)], kind()
    function.configure(*inputs, *outputs, *options, **keywords)
    check_function(
        function, [each for given in inputs for each in (given if type(given) is list else [given])], outputs
    )
    return [each.numpy() for each in outputs]


def test_classes():
    x, infos = random_array(0, (60, 90), "uint8"), [SMALL, WIDE]
    weights = [random_array(1, info.window_values + 1, "float32") for info in infos]
    for got, want in zip(configured(acl.HOGGradient, [x], 2, "signed"), polar(x, "signed"), strict=True):
        assert_same(got, want)
    found = []
    for info, each in zip(infos, weights, strict=True):
        (descriptor,) = configured(acl.HOGDescriptor, [x], 1, info)
        assert_same(descriptor, acl.hog_descriptor(x, info))
        found.append(acl.hog_detect(descriptor, each, info, threshold=-1))
        boxes, _, count = configured(acl.HOGDetector, [descriptor, each], 3, info, threshold=-1, capacity=2)
        assert_same(boxes, found[-1][0][:2])
        assert count == len(found[-1][0])
    *results, count = configured(acl.HOGMultiDetection, [x, weights], 4, infos, threshold=-1, capacity=2000)
    models = [np.full(len(boxes), index, "int32") for index, (boxes, _) in enumerate(found)]
    for got, want in zip(results, [*zip(*found, strict=True), models], strict=True):
        assert_same(got[:count], np.concatenate(want))
        assert not got[count:].any()


def test_refusals():
    check_refused(acl.HOGInfo, 8, 12, match="multiples of cell_size")
    check_refused(acl.HOGInfo, window_size=60, match="window_size must be block_size plus")
    descriptor = np.zeros((20, 20, 36), "float32")
    check_refused(acl.hog_detect, descriptor, np.zeros(3780, "float32"), match=r"\(3781,\), the last being the bias")
    check_refused(
        acl.hog_detect, descriptor, np.zeros(3781, "float32"), stride=12, match="multiple of the block stride"
    )
