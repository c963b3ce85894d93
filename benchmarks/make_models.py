"""Write the ONNX files that benchmarks.models and benchmarks.jobs time: python -m benchmarks.make_models FOLDER.

ResNet-18 (timm/resnet18.a1_in1k), MiniLM (Xenova/all-MiniLM-L6-v2) and SmolLM2 (HuggingFaceTB/SmolLM2-135M-Instruct)
have their published weights. MobileNetV2, ConvNeXt and the U-Net have seeded random ones. The photographs are
scikit-image's.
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


def export_decoder(network: networks.Llama, path: Path, dynamo: bool = False) -> None:
    """With the names that Optimum gives."""
    caches = [f"{layer}.{part}" for layer in range(len(network.layers)) for part in ("key", "value")]
    (heads, depth), ones = network.cache_shape, torch.ones((2, 8), dtype=torch.int64)
    past = [torch.zeros(2, heads, 5, depth) for _ in caches]
    axes = {"input_ids": {1: "new"}, "attention_mask": {1: "total"}, "position_ids": {1: "new"}}
    axes |= {f"past_key_values.{name}": {2: "past"} for name in caches}
    axes = {name: {0: "batch"} | sizes for name, sizes in axes.items()}
    shapes = list(axes.values())
    varying: dict[str, Any] = {"dynamic_shapes": (*shapes[:3], shapes[3:])} if dynamo else {"dynamic_axes": axes}
    names: dict[str, Any] = {
        "input_names": list(axes),
        "output_names": ["logits", *(f"present.{name}" for name in caches)],
    }
    example = ones[:, :3].clone(), ones, ones[:, :3].clone(), past
    torch.onnx.export(network.eval(), example, path, opset_version=18, dynamo=dynamo, verbose=False, **names, **varying)


def _write_decoders(folder: Path, weights: dict[str, torch.Tensor]) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    network, path = networks.Llama(), folder / "smollm2.onnx"
    network.load_state_dict({name.removeprefix("model."): values for name, values in weights.items()})
    export_decoder(network, path)
    # Seven bits keep ONNX Runtime's int8 sums from saturating on x86 without VNNI.
    options = {"per_channel": True, "reduce_range": True, "op_types_to_quantize": ["MatMul", "Gather"]}
    quantization.quantize_dynamic(
        path, folder / "smollm2_int8.onnx", extra_options={"MatMulConstBOnly": True}, **options
    )
    quantizer = MatMulNBitsQuantizer(str(path), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(folder / "smollm2_q4.onnx"))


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
    convnext, axes = networks.convnext((96, 192, 384, 768)).eval(), {"x": {2: "height", 3: "width"}}
    torch.onnx.export(convnext, example, folder / "convnext.onnx", input_names=["x"], dynamic_axes=axes, dynamo=False)
    _write_decoders(folder, load_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_models(parser.parse_args().folder)
