"""Write the ONNX files that benchmarks.models times: python -m benchmarks.make_models FOLDER.

ResNet-18 (timm/resnet18.a1_in1k) and MiniLM (Xenova/all-MiniLM-L6-v2) have their published weights. MobileNetV2 and the
U-Net have seeded random ones. The photographs are scikit-image's.
"""

from __future__ import annotations

import argparse
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnxruntime import quantization

from benchmarks import networks

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[np.ndarray]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> Any:
        return next(({"x": batch} for batch in self._batches), None)


def quantize(source: Path, target: Path, images: np.ndarray, **options: Any) -> None:
    """By default QDQ, with uint8 activations and int8 weights that have a scale per channel."""
    options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8} | options
    quantization.quantize_static(source, target, _Calibration(images[:, None]), **options)


def _photographs() -> np.ndarray:
    from skimage import data, transform

    images = [transform.resize(read(), (224, 224)) for read in (data.chelsea, data.coffee, data.rocket, data.astronaut)]
    return np.ascontiguousarray(((np.stack(images) - MEAN) / STD).transpose(0, 3, 1, 2), np.float32)


def write_models(folder: Path) -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    folder.mkdir(parents=True, exist_ok=True)
    photos = _photographs()
    np.save(folder / "photos.npy", photos)
    torch.manual_seed(0)
    made = {"resnet18": networks.resnet18(), "mobilenetv2": networks.mobilenet_v2(), "unet": networks.UNet()}
    for network in made.values():
        network(torch.from_numpy(photos))
    made["resnet18"].load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    for name, network in made.items():
        path, example = folder / f"{name}.onnx", (torch.from_numpy(photos[:1]),)
        torch.onnx.export(network.eval(), example, path, input_names=["x"], opset_version=17, dynamo=False)
        quantize(path, folder / f"{name}_int8.onnx", photos)
    for name, file in (("minilm", "onnx/model.onnx"), ("minilm_int8", "onnx/model_quantized.onnx")):
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), folder / f"{name}.onnx")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_models(parser.parse_args().folder)
