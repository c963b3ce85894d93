import itertools

import numpy as np
import pytest

import acl
from support import assert_same, check_call, check_function, check_refused, exact_codes, quantized, real
from support.boxes import random_boxes, survivors


def moved(centres, sizes, deltas):
    centres, sizes = centres + deltas[..., :2] * sizes, sizes * np.exp(deltas[..., 2:])
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def transformed(boxes, deltas, info):
    boxes, deltas = boxes[:, None] / info.scale, deltas.reshape(len(boxes), -1, 4) / info.weights
    sizes = boxes[..., 2:] - boxes[..., :2] + 1
    deltas = np.minimum(deltas, [np.inf, np.inf, info.bbox_xform_clip, info.bbox_xform_clip])
    corners = moved(boxes[..., :2] + sizes / 2, sizes, deltas) - np.array([0, 0, 1, 1]) * info.correct_transform_coords
    highest = np.floor(np.array([info.img_width, info.img_height] * 2) / info.scale + 0.5) - 1
    return (corners.clip(0, highest) * (info.scale if info.apply_scale else 1)).reshape(len(boxes), -1)


TRANSFORMS = [
    acl.BoundingBoxTransformInfo(100, 70),
    acl.BoundingBoxTransformInfo(131, 150, 1.5, True, (10, 8, 2, 1), True, 0.5),
]


@pytest.mark.parametrize("info", TRANSFORMS)
@pytest.mark.parametrize(("count", "classes"), [(1, 1), (101, 3)])
def test_box_transform(info, count, classes):
    rng = np.random.default_rng(0)
    boxes, deltas = random_boxes(rng, count), rng.standard_normal((count, 4 * classes), "float32")
    got = check_call(acl.bounding_box_transform, boxes, deltas, info=info)
    np.testing.assert_allclose(got, transformed(real(boxes), real(deltas), info), atol=1e-4)
    boxes, deltas = quantized(boxes * 8, 1 / 8, 0, "uint16"), quantized(deltas * 25 + 128, 0.04, 128, "uint8")
    (function := acl.BoundingBoxTransform()).configure(boxes, out := acl.Tensor(), deltas, info)
    check_function(function, [boxes, deltas], [out])
    assert abs(out.numpy() - exact_codes(transformed(real(boxes), real(deltas), info), out)).max() <= 0.51


def all_anchors(anchors, rows, columns, step):
    return np.float32([each + np.array([x, y, x, y]) * step for y, x in np.ndindex(rows, columns) for each in anchors])


def test_all_anchors():
    anchors, function = np.float32([[-8, -4, 8, 4], [-3, -9, 3, 9], [0, 0, 1, 1]]), acl.ComputeAllAnchors()
    function.configure(anchors, out := acl.Tensor(), acl.ComputeAnchorsInfo(5, 9, 1 / 16))
    check_function(function, [anchors], [out])
    assert_same(out, all_anchors(anchors, 9, 5, 16))


@pytest.mark.parametrize("clip", [False, True])
def test_prior_boxes(clip):
    info = acl.PriorBoxLayerInfo([30, 60], [0.1, 0.1, 0.2, 0.2], 0.5, True, clip, [60, 90], [1, 4, 0.25, 4])
    sides = [
        each
        for m, top in ((30, 60), (60, 90))
        for each in [[m] * 2, [(m * top) ** 0.5] * 2, [2 * m, m / 2], [m / 2, 2 * m]]
    ]
    cells = itertools.product((np.arange(3) + 0.5) * 50, (np.arange(5) + 0.5) * 40, sides)
    corners = np.array([[x - w / 2, y - h / 2, x + w / 2, y + h / 2] for y, x, (w, h) in cells]) / [200, 150, 200, 150]
    got = check_call(acl.prior_boxes, np.zeros((1, 3, 5, 2), "int8"), np.zeros((150, 200, 3), "uint8"), info=info)
    np.testing.assert_allclose(got[0], (corners.clip(0, 1) if clip else corners).ravel(), atol=1e-6)
    assert_same(got[1], np.tile(np.float32(info.variances), len(corners)))


def test_prior_boxes_with_given_steps():
    info = acl.PriorBoxLayerInfo([2], [0.5], 0, img_size=(4, 8), steps=(4, 1), layout="NCHW")
    (function := acl.PriorBoxLayer()).configure(np.zeros((1, 7, 2, 2)), np.zeros((1, 1)), out := acl.Tensor(), info)
    function.run()
    want = np.float32([[x - 1, y - 1, x + 1, y + 1] for y in (0, 1) for x in (0, 4)]) / np.float32([8, 4, 8, 4])
    assert_same(out, np.float32([want.ravel(), [0.5] * 16]))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_proposals(layout):
    rng, anchors = np.random.default_rng(1), np.float32([[-12, -6, 12, 6], [-5, -10, 5, 10], [-3, -3, 3, 3]])
    scores, deltas = rng.random((2, 6, 7, 3), "float32"), rng.standard_normal((2, 6, 7, 12), "float32") / 3
    wanted = []
    for image in range(2):
        boxes = transformed(all_anchors(anchors, 6, 7, 8), deltas[image], acl.BoundingBoxTransformInfo(56, 48))
        best = np.argsort(-scores[image].ravel())[:80]
        best = best[(boxes[best, 2:] - boxes[best, :2] + 1).min(1) >= 8]
        kept = best[survivors(boxes[best], scores[image].ravel()[best], 0.4, margin=1)][:25]
        wanted += [[image, *boxes[each], scores[image].flat[each]] for each in kept]
    if layout == "NCHW":
        scores, deltas = (each.transpose(0, 3, 1, 2).copy() for each in (scores, deltas))
    info = acl.GenerateProposalsInfo(56, 48, 2, 1 / 8, 80, 25, 0.4, 4, layout=layout)
    got = acl.generate_proposals(scores, deltas, anchors, info)
    np.testing.assert_allclose(np.c_[got], wanted, atol=1e-4)

    outputs, function = [np.ones((60, 5), "float32"), acl.Tensor(), acl.Tensor()], acl.GenerateProposalsLayer()
    function.configure(scores, deltas, anchors, *outputs, info)
    check_function(function, [scores, deltas, anchors], outputs)
    assert outputs[2].numpy() == len(wanted)
    assert_same(outputs[0], np.pad(got[0], ((0, 60 - len(wanted)), (0, 0))))
    codes = acl.generate_proposals(scores, deltas, quantized(anchors * 8, 1 / 8, 0, "int16"), info)[0]
    assert abs(real(codes) - got[0]).max() <= 1 / 16


@pytest.mark.parametrize("coding", ["corner", "center_size", "corner_size"])
@pytest.mark.parametrize(("shares", "eta"), [(True, 1), (False, 0.9)])
def test_detection_output(coding, shares, eta):
    rng = np.random.default_rng(2)
    priors, variances = random_boxes(rng, 70) / 90 + np.float32([0, 0, 0.2, 0.2]), rng.random((70, 4), "float32") / 20
    locations = rng.standard_normal((2, 70, 1 if shares else 4, 4), "float32")
    confidences, offsets = rng.random((2, 70, 4), "float32"), locations * variances[:, None]
    sizes = (priors[:, 2:] - priors[:, :2])[:, None]
    boxes = {
        "corner": priors[:, None] + offsets,
        "corner_size": priors[:, None] + offsets * np.tile(sizes, 2),
        "center_size": moved(priors[:, None, :2] + sizes / 2, sizes, offsets),
    }[coding].repeat(4 if shares else 1, 2)
    wanted = []
    for image, scores in enumerate(confidences):
        kept = {c: survivors(boxes[image, :, c], scores[:, c], 0.7, 0.3, top=30, eta=eta) for c in (0, 2, 3)}
        rows = [[image, c, scores[each, c], *boxes[image, each, c]] for c in kept for each in kept[c]]
        wanted += [row for row in rows if sum(other[2] > row[2] for other in rows) < 40]
    inputs = [locations.reshape(2, -1), confidences.reshape(2, -1), np.stack([priors.ravel(), variances.ravel()])]
    got = acl.detection_output(*inputs, acl.DetectionOutputLayerInfo(4, shares, coding, 40, 0.7, 30, 1, 0.3, eta=eta))
    np.testing.assert_allclose(got, wanted, atol=1e-5)

    info, inputs[0] = acl.DetectionOutputLayerInfo(4, shares, coding, 40, 0.7, 30, 1, 0.3, True, eta), offsets
    (function := acl.DetectionOutputLayer()).configure(*inputs, out := np.zeros((90, 7), "float32"), info)
    check_function(function, inputs, [out])
    assert_same(out, np.pad(got, ((0, 90 - len(got)), (0, 0)), constant_values=-1))


@pytest.mark.parametrize(("is_regular", "ranks"), [(False, 1), (False, 2), (True, 1)])
@pytest.mark.parametrize("is_quantized", [False, True])
def test_post_processing(is_regular, ranks, is_quantized):
    rng = np.random.default_rng(3)
    anchors, encodings = random_boxes(rng, 90) / 90, rng.standard_normal((2, 90, 6), "float32")
    scores = rng.random((2, 90, 5), "float32") * np.float32([[[1]], [[0.505]]])
    if is_quantized:
        scores, encodings = quantized(scores * 256, 1 / 256, 0, "uint8"), quantized(encodings * 20, 0.05, 0, "int8")
    boxes = moved(anchors[:, :2], anchors[:, 2:], real(encodings)[..., :4] / [10, 8, 5, 4])
    info = acl.DetectionPostProcessLayerInfo(12, ranks, 0.5, 0.4, 4, (10, 8, 5, 4), is_regular, 5)
    results, above = acl.detection_post_process(encodings, scores, anchors, info), np.nextafter(0.5, 0)
    for own, values, got in zip(boxes, real(scores)[..., 1:], results, strict=True):
        if is_regular:
            pairs = [(each, c) for c in range(4) for each in survivors(own, values[:, c], 0.4, above)[:5]]
            pairs = sorted(pairs, key=lambda pair: -values[pair])[:12]
        else:
            best = survivors(own, values.max(1), 0.4, above)[:12]
            pairs = [(each, c) for each in best for c in np.argsort(-values[each], kind="stable")[:ranks]]
        np.testing.assert_allclose(np.c_[got], [[*own[each], c, values[each, c]] for each, c in pairs], atol=1e-5)

    outputs, function = [acl.Tensor() for _ in range(4)], acl.DetectionPostProcessLayer()
    function.configure(encodings, scores, anchors, *outputs, info)
    check_function(function, [encodings, scores, anchors], outputs)
    rows = len(results[1][2])
    assert rows < 12 * ranks
    assert_same(outputs[2].numpy()[1], np.pad(results[1][2], (0, 12 * ranks - rows)))


def test_no_boxes():
    none, info = np.zeros((0, 4), "float32"), acl.DetectionPostProcessLayerInfo(3, 1, 0.5, 0.5, 4, (1, 1, 1, 1))
    assert acl.bounding_box_transform(none, none, TRANSFORMS[0]).shape == (0, 4)
    assert [each.shape for each in acl.detection_post_process(none[None], none[None], none, info)[0]] == [
        (0, 4),
        (0,),
        (0,),
    ]
    assert acl.box_nms_limit(none[:, :1], none, acl.BoxNMSLimitInfo())[1].shape == (0, 4)
    empty = np.zeros((2, 0), "float32")
    assert acl.detection_output(empty, empty, empty, acl.DetectionOutputLayerInfo(2, True, "corner", 5, 0.5)).shape == (
        0,
        7,
    )


def test_refusals():
    boxes = np.zeros((3, 4), "float32")
    check_refused(acl.bounding_box_transform, boxes, boxes[:, :3], TRANSFORMS[0], match="four numbers for each class")
    check_refused(acl.bounding_box_transform, boxes.astype(int), boxes, TRANSFORMS[0], match="floats or quantized")
    check_refused(acl.generate_proposals, boxes, boxes, boxes, acl.GenerateProposalsInfo(9, 9), match="anchors must")
    check_refused(acl.PriorBoxLayerInfo, [1], [1, 2], match="variances must be 1 or 4 positive numbers")
    check_refused(acl.DetectionPostProcessLayerInfo, 9, 3, 0, 0, 2, [1] * 4, match="must be at most 2")
