import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl.functions._call import call
from acl.operators.detection import NonMaxSuppression
from support import SEEDS, assert_same, check_binds_late, check_function, check_refused, quantized
from support.boxes import overlap, random_boxes, survivors
from support.memory import VIEWS


@given(
    SEEDS,
    st.sampled_from([0, 1, 7, 48, 49, 300]),
    st.sampled_from([0, 0.25, 0.5, 1]),
    st.none() | st.floats(-1, 1, width=32),
    st.none() | st.integers(0, 30),
    st.sampled_from(["float32", "float64", "int64", "float16"]),
)
def test_suppression(seed, count, threshold, least, most, dtype):
    rng = np.random.default_rng(seed)
    boxes, classes = random_boxes(rng, count).round().astype(dtype), rng.integers(3, size=count) << 40
    scores = (rng.standard_normal(count) * 4).round(rng.integers(3)).astype(dtype)
    options = {"score_threshold": least, "max_count": most}
    for groups in (None, classes):
        want = survivors(boxes, scores, threshold, -np.inf if least is None else least, groups=groups)[:most]
        assert_same(acl.non_max_suppression(boxes, scores, threshold, classes=groups, **options), want)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_view(view):
    rng = np.random.default_rng(0)
    boxes, scores, classes = random_boxes(rng, 601), rng.random(601, "float32"), rng.integers(2, size=601) * 1.0
    got = acl.non_max_suppression(view(boxes), view(scores), 0.3, classes=view(classes))
    assert_same(got, survivors(boxes, scores, 0.3, groups=classes))


def test_odd_boxes_and_scores():
    same = [[0, 0, 2, 2], [2, 2, 0, 0], [0, 2, 2, 0]]
    assert acl.non_max_suppression(same, [1, 2, 3], 0.5).tolist() == [2]
    assert acl.non_max_suppression([[1, 1, 1, 1]] * 2 + [[0, 0, np.nan, 2]] * 2, [4, 3, 2, 1], 0).size == 4
    assert acl.non_max_suppression(same, [np.nan, -np.inf, np.inf], 1).tolist() == [2, 1]
    assert acl.non_max_suppression(same, [1, 1 + 1e-12, 1], 1).tolist() == [1, 0, 2]
    assert acl.non_max_suppression(same, np.float32([0.3, 0.31, 0.29]), 1, score_threshold=0.3).tolist() == [1]
    assert acl.non_max_suppression([[0, 0, 2, 1], [0, 0, 1, 1]], [2, 1], 0.5).tolist() == [0, 1]
    assert_same(acl.non_max_suppression([], [], 0.5), np.int64([]))


@pytest.mark.parametrize("centred", [False, True])
def test_each_class_of_each_image(centred):
    rng = np.random.default_rng(1)
    boxes, scores = random_boxes(rng, 2 * 90).round().reshape(2, 90, 4), rng.random((2, 3, 90), "float32")
    near, far = boxes[..., :2], boxes[..., 2:]
    stored = np.concatenate([(near + far) / 2, far - near], -1) if centred else boxes
    options = {"iou_threshold": 0.2, "score_threshold": 0.75, "max_count": 12, "centred": centred}
    rows, count = call("suppression", NonMaxSuppression, (stored, scores), None, **options)
    want = [(i, c, box) for i, c in np.ndindex(2, 3) for box in survivors(boxes[i], scores[i, c], 0.2, 0.75)[:12]]
    assert_same(rows[:count], np.int64(want))


@pytest.mark.parametrize("capacity", [5, 200])
def test_the_class_fills_its_capacity(capacity):
    rng = np.random.default_rng(2)
    boxes, scores, function = random_boxes(rng, 99), rng.random(99, "float32"), acl.NonMaximumSuppression()
    function.configure(boxes, scores, indices := np.zeros(capacity, "int32"), 50, 0.1, 0.4, count := acl.Tensor())
    check_function(function, [boxes, scores], [indices, count])
    want = survivors(boxes, scores, 0.4, 0.1)[: min(capacity, 50)].tolist()
    assert (indices.tolist(), count.numpy()) == (want + [-1] * (capacity - len(want)), len(want))


def soft_survivors(boxes, scores, weight):
    left, kept = {index: score for index, score in enumerate(scores.astype(float)) if score > 0.05}, []
    while left:
        best = max(left, key=left.get)
        kept.append((best, left.pop(best)))
        left = {index: score * weight(overlap(boxes[best], boxes[index], 1)) for index, score in left.items()}
        left = {index: score for index, score in left.items() if score >= 0.1}
    return kept


WEIGHTS = {
    "original": lambda iou: iou <= 0.3,
    "linear": lambda iou: 1 - iou if iou > 0.3 else 1,
    "gaussian": lambda iou: np.exp(-(iou**2) / 0.5),
}


@pytest.mark.parametrize("method", WEIGHTS)
@pytest.mark.parametrize("limit", [10, 1000])
def test_the_best_of_all_classes(method, limit):
    rng = np.random.default_rng(3)
    boxes, scores = random_boxes(rng, 37 * 4).reshape(37, 4, 4), rng.random((37, 4), "float32") * 0.8 + 0.2
    found = [(c, *each) for c in (1, 2, 3) for each in soft_survivors(boxes[:, c], scores[:, c], WEIGHTS[method])]
    cut = sorted(score for *_, score in found)[-limit:][0]
    classes, regions, kept = zip(*(each for each in found if each[2] >= cut), strict=True)
    info = acl.BoxNMSLimitInfo(0.05, 0.3, limit, method != "original", method, 0.5, 0.1)
    got = acl.box_nms_limit(scores, boxes.reshape(37, 16), info)
    np.testing.assert_allclose(got[0], kept, 1e-5)
    assert_same(got[1], boxes[regions, classes])
    assert_same(got[2], np.int64(classes))


def test_ties_pass_the_limit_but_not_the_capacity():
    boxes = quantized(np.arange(6)[:, None] * 80 + [0, 0, 16, 16], 1 / 8, 0, "uint16")
    scores, info = (
        quantized([[9], [200], [100], [100], [100], [50]], 1 / 256, 0, "uint8"),
        acl.BoxNMSLimitInfo(0, 0.3, 2),
    )
    got = acl.box_nms_limit(scores, boxes, info)
    assert (got[0].numpy().tolist(), got[1].quantization) == ([200, 100, 100, 100], boxes.quantization)
    assert_same(got[1], boxes.numpy()[1:5])
    outputs = [quantized([0] * 3, 1 / 256, 0, "uint8"), acl.Tensor(), acl.Tensor(), acl.Tensor()]
    (function := acl.BoxWithNonMaximaSuppressionLimit()).configure(scores, boxes, *outputs, info)
    check_function(function, [scores, boxes], outputs)
    assert (outputs[0].numpy().tolist(), outputs[3].numpy()) == ([200, 100, 100], 3)


def test_new_counts_and_thresholds_need_no_planning():
    def draw(rng):
        count = rng.integers(1, 200)
        return random_boxes(rng, count), rng.random(count), rng.random()

    check_binds_late(acl.non_max_suppression, draw)


def test_refusals():
    boxes, scores = np.zeros((3, 4)), np.zeros(3)
    check_refused(acl.non_max_suppression, boxes[:, :3], scores, 0.5, match=r"boxes must have the shape \(boxes, 4\)")
    check_refused(acl.non_max_suppression, boxes, scores[:2], 0.5, match="scores must have the shape")
    check_refused(acl.non_max_suppression, boxes, scores, 0.5, classes=[1], match="classes must have the shape")
    check_refused(acl.non_max_suppression, boxes, scores, 45, match="iou_threshold must be a number from 0 to 1")
    check_refused(acl.non_max_suppression, boxes, scores, 0.5, max_count=-1, match="max_count must be")
    check_refused(acl.box_nms_limit, boxes, boxes, None, match="info must be a BoxNMSLimitInfo")
