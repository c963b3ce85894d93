"""ResNet-18 with its published weights, in half precision. tools/test_cross.sh runs it in two steps.

As a program, with examples/ on the path, it saves the model, a photograph and the float32 logits. As a test on an
emulated Arm CPU, which has only NumPy, it runs that model.
"""

import pickle
from pathlib import Path

from support.halves import relative_error

SAVED = Path("resnet18.pickle")


def save():
    from classify import as_input, resnet18
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from skimage import data

    weights, cat = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")), as_input(data.chelsea())
    SAVED.write_bytes(pickle.dumps((resnet18(weights, "float16"), cat, resnet18(weights).run(cat)["logits"])))


def test_the_cat_is_an_egyptian_one():
    model, cat, want = pickle.loads(SAVED.read_bytes())
    got = model.run(cat)["logits"]
    assert got.argmax() == 285
    assert 1e-4 < relative_error(got, want) < 0.01  # In float32, tiers differ by about 1e-6.


if __name__ == "__main__":
    save()
