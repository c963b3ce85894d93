"""Real networks, wholly on the OpenCL device, against the CPU. Their inputs are small, since the device may be PoCL."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download

import acl
from benchmarks import make_models, networks
from support.checks import assert_same
from support.device import counting_compiles
from support.networks import normal

pytestmark = pytest.mark.filterwarnings("ignore")

IMAGES = normal(0, 4, 3, 64, 64)


def exported(make, path):
    torch.manual_seed(0)
    network, x = make(), torch.from_numpy(IMAGES)
    network(x)
    torch.onnx.export(network.eval(), (x[:1],), path, input_names=["x"], opset_version=17, dynamo=False)
    return path


def results(path, first, *others):
    """Pairs of the device's results and the CPU's. Only the first inputs may compile anything."""
    model, reference = acl.load(path, device="opencl"), acl.load(path)
    upload, *kernels, download = [row.kernel for row in model.profile(first)]
    assert (upload, download) == ("opencl_upload", "opencl_download")
    assert all(name.startswith("opencl_") and not name.endswith("load") for name in kernels)
    with counting_compiles() as compiled:
        runs = [(model.run(inputs), reference.run(inputs)) for inputs in (first, *others)]
    assert not compiled
    return [(got[name], wanted[name]) for got, wanted in runs for name in wanted]


def check_floats(path, *inputs):
    for got, wanted in results(path, *inputs):
        assert wanted.std() > 0.01
        np.testing.assert_allclose(got, wanted, rtol=0, atol=5e-4)


@pytest.mark.parametrize("make", [networks.resnet18, networks.mobilenet_v2, networks.UNet])
def test_floats(tmp_path, make):
    check_floats(exported(make, tmp_path / "model.onnx"), IMAGES[:1])


@pytest.mark.parametrize("make", [networks.resnet18, networks.mobilenet_v2])
def test_int8(tmp_path, make):
    make_models.quantize(exported(make, tmp_path / "float.onnx"), tmp_path / "int8.onnx", IMAGES)
    ((got, wanted),) = results(tmp_path / "int8.onnx", IMAGES[:1])
    assert len(np.unique(wanted)) > 50
    assert_same(got, wanted)


def sentences(count, length):
    ids = np.random.default_rng(0).integers(1000, 20000, (count, length))
    mask = np.arange(length) < length - np.arange(count)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def test_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    check_floats(path, sentences(2, 7), sentences(3, 4), sentences(2, 19))


def page(height, width):
    """Dark strokes in lines, on white."""
    ink = np.random.default_rng(0).random((height // 4, width // 2)).repeat(4, 0).repeat(2, 1) < 0.4
    ink &= (np.arange(height) % 32 > 15)[:, None]
    return np.broadcast_to(1 - 2 * ink, (1, 3, height, width)).astype(np.float32)


def test_the_detector_of_pp_ocr():
    (path,) = Path(importlib.util.find_spec("rapidocr_onnxruntime").origin).parent.glob("models/*_det_*.onnx")
    check_floats(path, page(64, 96), page(96, 160))


def test_the_command_takes_a_device(tmp_path):
    path = exported(lambda: torch.nn.MaxPool2d(2), tmp_path / "model.onnx")
    command = [sys.executable, "-m", "acl", "bench", path, "--device", "opencl"]
    assert "opencl_pooling" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
