"""Suppression and ROI align against ONNX Runtime."""

import numpy as np
import pytest

from acl.functions._call import call
from acl.operators.detection import NonMaxSuppression
from acl.operators.pooling.regions import RoiAlign
from support import assert_same
from support.boxes import random_boxes

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def in_onnxruntime(op, inputs, **attributes):
    helper, feeds = onnx.helper, {f"x{index}": np.asarray(each) for index, each in enumerate(inputs)}
    types = {name: helper.np_dtype_to_tensor_dtype(each.dtype) for name, each in feeds.items()}
    typed = [helper.make_tensor_value_info(name, types[name], each.shape) for name, each in feeds.items()]
    node = helper.make_node(op, feeds, ["y"], **attributes)
    graph = helper.make_graph([node], op, typed, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


@pytest.mark.parametrize("centred", [False, True])
def test_suppression(centred):
    rng = np.random.default_rng(0)
    boxes, scores = random_boxes(rng, 1400).reshape(2, 700, 4), rng.random((2, 3, 700), "float32").round(2)
    limits = np.int64([60]), np.float32([0.45]), np.float32([0.3])
    want = in_onnxruntime("NonMaxSuppression", [boxes, scores, *limits], center_point_box=int(centred))
    options = {"iou_threshold": 0.45, "score_threshold": 0.3, "max_count": 60, "centred": centred}
    rows, count = call("suppression", NonMaxSuppression, (boxes, scores), None, **options)
    assert_same(rows[:count], want)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("aligned", "ratio"), [(True, 0), (True, 2), (False, 0), (False, 3)])
def test_roi_align(mode, aligned, ratio):
    rng = np.random.default_rng(1)
    inputs = rng.standard_normal((2, 9, 14, 17), "float32") - 1, random_boxes(rng, 50) - 9, rng.integers(2, size=50)
    attributes = {"output_height": 3, "output_width": 2, "spatial_scale": 0.25}
    attributes["coordinate_transformation_mode"] = "half_pixel" if aligned else "output_half_pixel"
    want = in_onnxruntime("RoiAlign", inputs, mode=mode, sampling_ratio=ratio, **attributes)
    options = {"size": (3, 2), "scale": 0.25, "sampling_ratio": ratio, "aligned": aligned, "layout": "NCHW"}
    np.testing.assert_allclose(call("roi_align", RoiAlign, inputs, None, mode=mode, **options), want, atol=2e-5)
