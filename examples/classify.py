"""Classifies a photograph with ResNet-18, built layer by layer from its published weights. It needs no PyTorch.

The weights are timm/resnet18.a1_in1k (Wightman et al., 2021), and the class names come from microsoft/resnet-50. With
no photograph named, it classifies the cat that scikit-image ships.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
from difference import read
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from skimage import data

import acl
from acl.graph import Graph, Model, Value

SIZE = 224, 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def resnet18(weights: dict[str, np.ndarray], precision: str = "float32") -> Model:
    graph = Graph(layout="NCHW")  # As PyTorch stores its weights.

    def convolution(x: Value, name: str, norm: str, stride: int = 1, activation: str | None = None) -> Value:
        kernel = weights[f"{name}.weight"]
        statistics = (weights[f"{norm}.{each}"] for each in ("running_mean", "running_var", "weight", "bias"))
        y = graph.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2, name=name)
        return graph.batch_norm(y, *statistics, activation=activation)

    def block(x: Value, name: str, stride: int) -> Value:
        y = convolution(x, f"{name}.conv1", f"{name}.bn1", stride, "relu")
        y = convolution(y, f"{name}.conv2", f"{name}.bn2")
        shortcut = x if stride == 1 else convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return graph.add(y, shortcut, activation="relu")

    x = graph.input("image", (1, 3, *SIZE), "float32")
    x = graph.max_pool2d(convolution(x, "conv1", "bn1", 2, "relu"), 3, 2, 1)
    for stage, stride in enumerate((1, 2, 2, 2), start=1):
        x = block(block(x, f"layer{stage}.0", stride), f"layer{stage}.1", 1)
    x = graph.fully_connected(graph.flatten(graph.global_avg_pool2d(x)), weights["fc.weight"], weights["fc.bias"])
    graph.output("logits", x)
    graph.output("probabilities", graph.softmax(x))
    return graph.build(precision=precision)


def as_input(photograph: np.ndarray) -> np.ndarray:
    """The central square, as the network saw its own photographs."""
    side = min(photograph.shape[:2])
    top, left = ((extent - side) // 2 for extent in photograph.shape[:2])
    square = acl.resize(photograph[top : top + side, left : left + side], SIZE, "bicubic", antialias=True)
    return acl.preprocess(square, SIZE, mean=MEAN, std=STD, layout="NCHW")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", nargs="?", type=Path)
    path = parser.parse_args().photograph
    try:
        photograph = read(path) if path else data.chelsea()
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    model = resnet18(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())["id2label"]
    probabilities, classes = acl.top_k(model.run(as_input(photograph))["probabilities"][0], 5)
    for probability, index in zip(probabilities, classes, strict=True):
        print(f"{probability:6.1%}  {index:3}  {names[str(index)]}")


if __name__ == "__main__":
    main()
