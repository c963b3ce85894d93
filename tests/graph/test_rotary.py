import numpy as np
import pytest

import acl
from support import onnx_files as files
from support import random_array


@pytest.mark.parametrize(
    ("cut", "negated", "table", "is_recognised"),
    [(4, "high", (5, 8), True), (3, "high", (5, 8), False), (4, "low", (5, 8), False), (4, "high", (5, 1), False)],
)
def test_only_a_true_rotation_is_recognised(cut, negated, table, is_recognised):
    nodes = [
        files.node("Slice", "x,start,cut,last", "low"),
        files.node("Slice", "x,cut,end,last", "high"),
        files.node("Neg", negated, "negated"),
        files.node("Concat", "negated,low" if negated == "high" else "high,negated", "turned", axis=-1),
        files.node("Mul", "x,cos", "kept"),
        files.node("Mul", "sin,turned", "mixed"),
        files.node("Add", "kept,mixed"),
    ]
    bounds = {"start": [0], "cut": [cut], "end": [2**63 - 1], "last": [-1]}
    x, (cos, sin) = random_array(0, (3, 5, 8), "float32"), random_array(1, (2, *table), "float32")
    inputs = {"x": x, "cos": cos, "sin": sin}
    specs = [files.value(name, "float32", each.shape) for name, each in inputs.items()]
    model = acl.load(files.model(files.graph(nodes, specs, constants=bounds)))
    turned = np.concatenate([-x[..., cut:], x[..., :cut]], -1) * (1 if negated == "high" else -1)
    np.testing.assert_allclose(model.run(inputs)["y"], x * cos + turned * sin, atol=1e-6)
    assert any("rotary" in row.kernel for row in model.profile(inputs)) == is_recognised
