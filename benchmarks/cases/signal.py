from __future__ import annotations

import cv2
import numpy as np
import scipy.fft
import torch
from skimage import data

import acl
from benchmarks.race import Case, Runs, require_close, sample


def fourier(name: str, shape: tuple[int, ...]) -> Case:
    def build(threads: int) -> Runs:
        x = sample(shape, "float32") if name == "rfft" else sample((*shape, 2), "float32").view("complex64")[..., 0]
        tensor, ours, theirs = torch.from_numpy(x), getattr(acl, name), getattr(scipy.fft, name)
        require_close(abs(ours(x) - theirs(x)).max() / abs(theirs(x)).max(), 0, 1e-5)
        return {
            "acl": lambda: ours(x),
            "scipy": lambda: theirs(x, workers=threads),
            "torch": lambda: getattr(torch.fft, name)(tensor),
        }

    return Case(f"{name} {shape}", build)


def matching(side: int, method: str, channels: int = 1) -> Case:
    def build(threads: int) -> Runs:
        x = cv2.resize(data.coffee(), (1280, 720), interpolation=cv2.INTER_CUBIC)[..., :channels].copy()
        template, kind = x[300 : 300 + side, 500 : 500 + side].copy(), getattr(cv2, f"TM_{method.upper()}")
        want = cv2.matchTemplate(x, template, kind)
        require_close(np.median(abs(acl.match_template(x, template, method) - want)), 0, 1e-3 * abs(want).max())
        return {
            "acl": lambda: acl.match_template(x, template, method),
            "opencv": lambda: cv2.matchTemplate(x, template, kind),
        }

    return Case(f"match {method} of {side} in uint8 (720, 1280, {channels})", build)


def convolution(side: int, channels: int, size: int) -> Case:
    def build(threads: int) -> Runs:
        x, weights = sample((1, channels, side, side), "float32"), sample((channels, channels, size, size), "float32")
        out, layer, tensors = acl.Tensor(), acl.FFTConvolutionLayer(), [torch.from_numpy(x), torch.from_numpy(weights)]
        layer.configure(x, weights, None, out, acl.ConvolutionInfo(padding="same", layout="NCHW"))
        layer.run()
        require_close(out, torch.conv2d(*tensors, padding="same"), 1e-2)
        return {"acl": layer.run, "torch": lambda: torch.conv2d(*tensors, padding="same")}

    return Case(f"FFT convolution {size}x{size} float32 (1, {channels}, {side}, {side})", build)


CASES = [
    *(fourier("fft", shape) for shape in [(256, 256), (32, 1000), (64, 1009), (4096,), (1 << 18,), (100003,)]),
    *(fourier("rfft", shape) for shape in [(3000, 400), (100, 2048), (48000,)]),
    fourier("ifft", (128, 512)),
    fourier("irfft", (500, 257)),
    fourier("fft2", (256, 256)),
    fourier("ifft2", (720, 1280)),
    matching(5, "sqdiff"),
    matching(24, "ccoeff_normed"),
    matching(128, "ccorr_normed"),
    matching(48, "ccoeff_normed", 3),
    convolution(112, 16, 11),
]
