"""Whole models on the GPU beside eager PyTorch, from host array to host array. `benchmarks.gpu` runs them.

The weights are seeded random ones, which take the same time as trained ones.
"""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import acl
from benchmarks import networks

BATCHES = 1, 64
TOKENS = 128

Feed = dict[str, np.ndarray]


class MiniLM(nn.Module):
    """Transformers' BERT, with the sizes of all-MiniLM-L6-v2."""

    def __init__(self) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
        self.bert = BertModel(BertConfig(**sizes), add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        return self.bert(input_ids, attention_mask, token_type_ids).last_hidden_state


def images(batch: int) -> Feed:
    return {"x": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)}


def sentences(batch: int) -> Feed:
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, TOKENS))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


MODELS: dict[str, tuple[Callable[[], nn.Module], Callable[[int], Feed]]] = {
    "ResNet-18": (networks.resnet18, images),
    "MobileNetV2": (networks.mobilenet_v2, images),
    "MiniLM": (MiniLM, sentences),
}


def export(name: str, path: Path) -> nn.Module:
    """One file for every batch size, and for MiniLM every length."""
    torch.manual_seed(0)
    make, feed = MODELS[name]
    network, example = make(), {key: torch.from_numpy(array) for key, array in feed(2).items()}
    with torch.no_grad():
        network(*example.values())  # For the batch norms' statistics.
    axes = {key: {0: "batch"} | ({1: "tokens"} if feed is sentences else {}) for key in example}
    options = {"input_names": list(example), "output_names": ["y"], "dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(network.eval(), tuple(example.values()), path, dynamo=False, **options)
    return network


def race(runs: list[Callable[[], np.ndarray]]) -> list[float]:
    """The median seconds of each, over five turns of 20 runs."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(5):
        for run, own in zip(runs, times, strict=True):
            for _ in range(20):
                start = time.perf_counter()
                run()
                own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def measure(title: str, model: acl.Model, network: nn.Module, feed: Feed) -> str:
    def ours() -> np.ndarray:
        return model.run(feed)["y"]

    @torch.inference_mode()
    def theirs() -> np.ndarray:
        return network(*(torch.from_numpy(array).cuda() for array in feed.values())).cpu().numpy()

    start = time.perf_counter()
    got = ours()
    first, want = time.perf_counter() - start, theirs()
    error = np.abs(got - want).max() / np.abs(want).max()
    if got.shape != want.shape or not error <= 5e-4:
        raise AssertionError(f"acl's result is wrong for {title}")
    own, peer = race([ours, theirs])
    return f"| {title} | {own * 1e3:.2f} | {peer * 1e3:.2f} | x{peer / own:.2f} | {error:.0e} | {first:.1f} |"


def table(only: str) -> Iterator[str]:
    yield "| model | acl, ms | PyTorch, ms | against PyTorch | difference | first run, s |\n|---|---|---|---|---|---|"
    for name, (_, feed) in MODELS.items():
        if only in f"model {name}":
            with tempfile.TemporaryDirectory() as folder:
                network = export(name, path := Path(folder) / "model.onnx").cuda()
                model = acl.load(path, device="opencl")
                for batch in BATCHES:
                    yield measure(f"{name}, batch of {batch}", model, network, feed(batch))
