"""The networks that the model benchmark and the export tests use, in PyTorch."""

from __future__ import annotations

import math
from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional


def _unit(inputs: int, outputs: int, size: int, *after: nn.Module, stride: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    # With a momentum of 1, one training batch gives random weights real statistics.
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=1.0), *after)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = _unit(inputs, outputs, 3, stride=stride)
        self.conv2, self.bn2 = _unit(outputs, outputs, 3)
        self.downsample = _unit(inputs, outputs, 1, stride=stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        inner = functional.relu(self.bn1(self.conv1(x)))
        return functional.relu(self.bn2(self.conv2(inner)) + self.downsample(x))


def resnet18() -> nn.Module:
    """With timm's parameter names."""
    conv1, bn1 = _unit(3, 64, 7, stride=2)
    layers = OrderedDict(conv1=conv1, bn1=bn1, relu=nn.ReLU(), maxpool=nn.MaxPool2d(3, 2, 1))
    for stage, width in enumerate((64, 128, 256, 512), 1):
        layers[f"layer{stage}"] = nn.Sequential(_BasicBlock(max(width // 2, 64), width), _BasicBlock(width, width))
    layers.update(average=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    return nn.Sequential(layers)


def mobilenet_v2() -> nn.Module:
    widths = [16] + [24] * 2 + [32] * 3 + [64] * 4 + [96] * 3 + [160] * 3 + [320]
    layers = [_unit(3, 32, 3, nn.ReLU6(), stride=2)]
    for inputs, outputs in zip([32, *widths], widths, strict=False):
        inner = inputs if len(layers) == 1 else 6 * inputs
        stride = 2 if inputs != outputs and outputs in (24, 32, 64, 160) else 1
        block = [_unit(inputs, inner, 1, nn.ReLU6())] if inner != inputs else []
        block += [_unit(inner, inner, 3, nn.ReLU6(), stride=stride, groups=inner), _unit(inner, outputs, 1)]
        layers.append((Residual if inputs == outputs else nn.Sequential)(*block))
    head = _unit(320, 1280, 1, nn.ReLU6()), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)
    return nn.Sequential(*layers, *head)


class UNet(nn.Module):
    """A small segmentation network with many kinds of layer."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = _unit(3, 24, 3, nn.SiLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), _unit(24, 48, 3, nn.Hardswish()))
        self.coarse = nn.Sequential(nn.AvgPool2d(3, 2, 1), _unit(48, 96, 3, nn.LeakyReLU()))
        self.excite = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(96, 96, 1), nn.Hardsigmoid())
        self.widen = nn.ConvTranspose2d(96, 48, 2, 2)
        self.merge = nn.Sequential(_unit(96, 24, 3, nn.ReLU()), nn.Upsample(scale_factor=2, mode="bilinear"))
        self.classify = nn.Sequential(nn.Conv2d(48, 5, 1), nn.Softmax(1))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        merged = self.merge(torch.cat([self.widen(coarse * self.excite(coarse)), middle], 1))
        return self.classify(torch.cat([merged, fine], 1))


class _SelfAttention(nn.Module):
    """A causal one is written out with a mask, as GPT-2 is; the other calls PyTorch's own."""

    def __init__(self, width: int, heads: int, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.project, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = self.project(x).reshape(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind()
        if self.causal:
            future = torch.ones(length, length, dtype=torch.bool).triu(1)
            scores = q @ k.transpose(2, 3) / math.sqrt(self.mix.in_features // self.heads)
            heads = scores.masked_fill(future, -math.inf).softmax(-1) @ v
        else:
            heads = functional.scaled_dot_product_attention(q, k, v)
        return self.mix(heads.transpose(1, 2).reshape(batch, length, width))


def _feed_forward(width: int, gelu: str = "none") -> list[nn.Module]:
    return [nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(gelu), nn.Linear(4 * width, width)]


def _transformer(width: int, depth: int, causal: bool) -> nn.Sequential:
    layers = []
    for _ in range(depth):
        layers.append(Residual(nn.LayerNorm(width), _SelfAttention(width, width // 32, causal)))
        layers.append(Residual(*_feed_forward(width, "tanh" if causal else "none")))
    return nn.Sequential(*layers, nn.LayerNorm(width))


class ViT(nn.Module):
    def __init__(self, size: int, width: int, depth: int) -> None:
        super().__init__()
        self.patches, self.body = nn.Conv2d(3, width, 8, 8), _transformer(width, depth, causal=False)
        self.token = nn.Parameter(torch.randn(1, 1, width))
        self.positions = nn.Parameter(torch.randn(1, (size // 8) ** 2 + 1, width))
        self.head = nn.Linear(width, 10)

    def forward(self, x: Tensor) -> Tensor:
        tokens = torch.cat([self.token.expand(x.shape[0], -1, -1), self.patches(x).flatten(2).transpose(1, 2)], 1)
        return self.head(self.body(tokens + self.positions)[:, 0])


class GPT(nn.Module):
    def __init__(self, vocabulary: int, width: int, depth: int) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(128, width)
        self.body = _transformer(width, depth, causal=True)

    def forward(self, ids: Tensor) -> Tensor:
        return self.body(self.words(ids) + self.positions(torch.arange(ids.shape[1]))) @ self.words.weight.T


class _ChannelsLast(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def convnext(widths: tuple[int, ...]) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, width in zip((3, *widths), widths, strict=False):
        shrink = 2 if layers else 4
        layers += [nn.Conv2d(inputs, width, shrink, shrink), _ChannelsLast(nn.LayerNorm(width))]
        layers.append(
            Residual(nn.Conv2d(width, width, 7, padding=3, groups=width), _ChannelsLast(*_feed_forward(width)))
        )
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 10))


def _rotated(x: Tensor, angles: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()


def _rms_norm(x: Tensor, norm: nn.RMSNorm) -> Tensor:
    """Written out, since older opsets have no such operator."""
    return norm.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


class _LlamaLayer(nn.Module):
    def __init__(self, width: int, hidden: int, depth: int, key_heads: int) -> None:
        super().__init__()
        self.input_layernorm, self.post_attention_layernorm = nn.RMSNorm(width), nn.RMSNorm(width)
        widths = {"q": width, "k": key_heads * depth, "v": key_heads * depth, "o": width}
        self.self_attn = nn.ModuleDict({f"{name}_proj": nn.Linear(width, n, False) for name, n in widths.items()})
        shapes = {"gate": (width, hidden), "up": (width, hidden), "down": (hidden, width)}
        self.mlp = nn.ModuleDict({f"{name}_proj": nn.Linear(*shape, False) for name, shape in shapes.items()})
        self.depth, self.group = depth, width // depth // key_heads

    def forward(self, x: Tensor, angles: Tensor, bias: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        normed, (batch, length, width) = _rms_norm(x, self.input_layernorm), x.shape
        q, k, v = (
            self.self_attn[f"{name}_proj"](normed).view(batch, length, -1, self.depth).transpose(1, 2) for name in "qkv"
        )
        keys, values = torch.cat([keys, _rotated(k, angles)], 2), torch.cat([values, v], 2)
        k, v = (cache[:, :, None].expand(-1, -1, self.group, -1, -1).flatten(1, 2) for cache in (keys, values))
        heads = functional.scaled_dot_product_attention(_rotated(q, angles), k, v, bias, scale=self.depth**-0.5)
        x = x + self.self_attn["o_proj"](heads.transpose(1, 2).reshape(batch, length, width))
        normed = _rms_norm(x, self.post_attention_layernorm)
        gated = functional.silu(self.mlp["gate_proj"](normed)) * self.mlp["up_proj"](normed)
        return x + self.mlp["down_proj"](gated), keys, values


class Llama(nn.Module):
    """A decoder with a cache, which by default has the sizes and the weights' names of SmolLM2-135M."""

    def __init__(
        self,
        words: int = 49152,
        width: int = 576,
        hidden: int = 1536,
        layers: int = 30,
        depth: int = 64,
        key_heads: int = 3,
    ) -> None:
        super().__init__()
        self.embed_tokens, self.norm = nn.Embedding(words, width), nn.RMSNorm(width)
        self.layers = nn.ModuleList(_LlamaLayer(width, hidden, depth, key_heads) for _ in range(layers))
        self.frequencies = (1e5 ** -(torch.arange(0, depth, 2) / depth)).repeat(2)
        self.cache_shape = key_heads, depth

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, past: list[Tensor]) -> tuple[Tensor, ...]:
        """The logits, and then each layer's keys and values."""
        slots, before = torch.arange(mask.shape[1]), past[0].shape[2]
        seen = (slots <= before + torch.arange(ids.shape[1])[:, None]) & (mask[:, None, None] > 0)
        bias, angles = (
            torch.where(seen, 0.0, torch.finfo(torch.float32).min),
            positions[:, None, :, None] * self.frequencies,
        )
        x, present = self.embed_tokens(ids), []
        for layer, keys, values in zip(self.layers, past[::2], past[1::2], strict=True):
            x, *caches = layer(x, angles, bias, keys, values)
            present += caches
        return _rms_norm(x, self.norm) @ self.embed_tokens.weight.T, *present
