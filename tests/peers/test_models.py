"""Networks as PyTorch's two exporters and ONNX Runtime's quantizers write them."""

import numpy as np
import onnxruntime
import pytest
import torch

import acl
from benchmarks import make_models, networks
from support.networks import counting_traces, normal

nn, quantization = torch.nn, make_models.quantization

pytestmark = pytest.mark.filterwarnings("ignore")


class Listener(nn.Module):
    """An audio network's kinds of layer."""

    def __init__(self):
        super().__init__()
        front = nn.Conv1d(2, 16, 9, 4, 4, padding_mode="reflect"), nn.GroupNorm(4, 16), nn.PReLU(16), nn.MaxPool1d(2)
        self.front = nn.Sequential(*front, nn.InstanceNorm1d(16, affine=True))
        self.lstm, self.gru = nn.LSTM(16, 12, bidirectional=True), nn.GRU(24, 16)
        self.back = nn.Sequential(nn.GLU(1), nn.ConvTranspose1d(8, 2, 8, 4, 2), nn.Tanh())

    def forward(self, x):
        return self.back(self.gru(self.lstm(self.front(x).permute(2, 0, 1))[0])[0].permute(1, 2, 0))


class Warper(nn.Module):
    """Warps its features by a learnt transform, and keeps the strongest pixels, as detectors do."""

    def __init__(self):
        super().__init__()
        self.features, self.transform = nn.Conv2d(3, 8, 3), nn.Linear(8, 6)

    def forward(self, x):
        x = self.features(x)
        theta = self.transform(x.mean((2, 3))).view(-1, 2, 3) + torch.eye(2, 3)
        pixels = nn.functional.grid_sample(x, nn.functional.affine_grid(theta, x.shape)).flatten(2)
        return pixels.gather(2, pixels.sum(1, keepdim=True).topk(5).indices.expand(-1, 8, -1))


def volumes():
    layers = nn.Conv3d(2, 4, 3, padding=1), nn.ReLU(), nn.MaxPool3d(2), nn.ConvTranspose3d(4, 3, 2, 2)
    return nn.Sequential(*layers, nn.AvgPool3d(3, 2, 1))


def upscaler():
    layers = nn.Conv2d(3, 16, 3), nn.PixelShuffle(2), nn.Conv2d(4, 4, 3, groups=2), nn.Upsample(scale_factor=1.5)
    return nn.Sequential(*layers, nn.Upsample((31, 17), mode="bicubic"), nn.LocalResponseNorm(3))


def tokens(*shape):
    return np.random.default_rng(0).integers(0, 200, shape)


# A network, the input that it is exported with, and another whose differing sizes are to vary.
NETWORKS = {
    "resnet18": (networks.resnet18, normal(0, 2, 3, 64, 64), normal(1, 1, 3, 75, 50)),
    "mobilenet": (networks.mobilenet_v2, normal(0, 2, 3, 64, 64), normal(1, 3, 3, 64, 64)),
    "unet": (networks.UNet, normal(0, 2, 3, 32, 32), normal(1, 1, 3, 20, 44)),
    "vit": (lambda: networks.ViT(32, 64, 2), normal(0, 2, 3, 32, 32), normal(1, 3, 3, 32, 32)),
    "convnext": (lambda: networks.convnext((24, 48)), normal(0, 2, 3, 32, 32), normal(1, 3, 3, 48, 40)),
    "gpt": (lambda: networks.GPT(200, 64, 2), tokens(2, 9), tokens(3, 40)),
    "audio": (Listener, normal(0, 1, 2, 200), normal(1, 1, 2, 333)),
    "warper": (Warper, normal(0, 2, 3, 12, 14), normal(1, 1, 3, 12, 14)),
    "volumes": (volumes, normal(0, 2, 2, 6, 6, 6), normal(1, 1, 2, 4, 9, 7)),
    "upscaler": (upscaler, normal(0, 2, 3, 12, 12), normal(1, 2, 3, 12, 12)),
}


def export(name, path, dtype=torch.float32, **options):
    make, example, other = NETWORKS[name]
    torch.manual_seed(0)
    network, x = make(), torch.from_numpy(example)
    network(x)
    varying = {axis: f"size{axis}" for axis in range(x.ndim) if x.shape[axis] != other.shape[axis]}
    options |= {"dynamic_shapes": (varying,)} if options["dynamo"] else {"dynamic_axes": {"x": varying}}
    x = x.to(dtype) if x.is_floating_point() else x
    torch.onnx.export(network.eval().to(dtype), (x,), path, input_names=["x"], verbose=False, **options)
    return network.float()


def ours(model, x):
    return next(iter(model.run(x).values()))


def theirs(path, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})[0]


def distance(got, wanted):
    assert got.shape == wanted.shape
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def check_float(name, path):
    model = acl.load(path)
    for x in NETWORKS[name][1:]:
        assert distance(ours(model, x), theirs(path, x)) < 2e-4
    rows = model.profile(x)
    assert not any(row.through_numpy for row in rows)
    return {row.operator for row in rows}


@pytest.mark.parametrize(
    ("name", "opset"), [*((name, 20) for name in NETWORKS), ("resnet18", 9), ("convnext", 11), ("gpt", 14), ("vit", 14)]
)
def test_the_torchscript_exporter(tmp_path, name, opset):
    export(name, tmp_path / "model.onnx", dynamo=False, opset_version=opset)
    operators = check_float(name, tmp_path / "model.onnx")
    if name in ("vit", "gpt"):
        assert {"Attention", "LayerNormalization"} <= operators
        assert not {"Erf", "Tanh", "Softmax", "ReduceMean"} & operators


@pytest.mark.parametrize(("name", "opset"), [("vit", 23), ("convnext", None), ("gpt", None)])
def test_the_dynamo_exporter(tmp_path, name, opset):
    export(name, tmp_path / "model.onnx", dynamo=True, opset_version=opset, external_data=True)
    check_float(name, tmp_path / "model.onnx")


@pytest.mark.parametrize("name", ["unet", "vit"])
def test_float16(tmp_path, name):
    network, x = export(name, tmp_path / "model.onnx", torch.float16, dynamo=False, opset_version=17), NETWORKS[name][2]
    y = ours(acl.load(tmp_path / "model.onnx"), x.astype("float16"))
    assert y.dtype == np.float16
    assert distance(y, network(torch.from_numpy(x)).detach().numpy()) < 5e-3


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_decoder_with_a_cache(tmp_path, dynamo):
    torch.manual_seed(0)
    network, path, ids = networks.Llama(200, 64, 96, 2, 16, 2), tmp_path / "model.onnx", tokens(1, 30)
    make_models.export_decoder(network, path, dynamo)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.arange(30)[None]}
    wanted = network(*map(torch.from_numpy, feed.values()), [torch.zeros(1, 2, 0, 16)] * 4)[0].detach().numpy()
    model = acl.load(path)
    with counting_traces() as traces:
        for prompt in (2, 16, 7):
            session = model.session()
            for start, stop in zip([0, *range(prompt, 30)], range(prompt, 31), strict=True):
                step = {name: x[:, 0 if name == "attention_mask" else start : stop] for name, x in feed.items()}
                assert distance(session.run(step)["logits"], wanted[:, start:stop]) < 1e-4
    assert len(traces) == 2
    past = {spec.name: normal(0, 1, 2, 29, 16) for spec in model.inputs[3:]}
    rows = model.profile(step | past)
    assert len({row.name for row in rows if "attention" in row.kernel}) == 2
    assert not {"Softmax", "Expand"} & {row.operator for row in rows}
    assert not any(row.through_numpy for row in rows)


def check_quantized(name, source, target):
    x = NETWORKS[name][1]
    model, exact = acl.load(target), theirs(source, x)
    assert distance(ours(model, x), exact) < 1.15 * distance(theirs(target, x), exact)
    return model.profile(x)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resnet18", {}),
        ("unet", {}),
        ("unet", {"activation_type": quantization.QuantType.QInt8, "per_channel": False}),
        ("unet", {"quant_format": quantization.QuantFormat.QOperator, "reduce_range": True}),
        ("resnet18", {"quant_format": quantization.QuantFormat.QOperator, "reduce_range": True}),
        ("vit", {"per_channel": False}),
    ],
)
def test_static_quantization(tmp_path, name, options):
    source, target = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    export(name, source, dynamo=False, opset_version=17)
    make_models.quantize(source, target, NETWORKS[name][1], **options)
    rows = check_quantized(name, source, target)
    assert not any(row.through_numpy for row in rows)
    assert not any("fp32" in row.kernel for row in rows if row.operator in ("Conv", "QLinearConv"))


@pytest.mark.parametrize("name", ["gpt", "convnext"])
def test_dynamic_quantization(tmp_path, name):
    source, target = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    export(name, source, dynamo=False, opset_version=17)
    quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8)
    check_quantized(name, source, target)
