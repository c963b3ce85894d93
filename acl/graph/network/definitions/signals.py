"""Fourier transforms and mel filters. A last axis of two holds real and imaginary parts."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph.ir.primitives import arange, call, gather, has_kernels, through_numpy
from acl.graph.ir.shapes import replace
from acl.graph.ir.symbols import FLOAT32, Symbol, constant
from acl.graph.network.definitions.registry import define, number


def _as_complex(pairs: np.ndarray) -> np.ndarray:
    wide = pairs.astype(np.promote_types(pairs.dtype, FLOAT32))
    return wide[..., 0] if pairs.shape[-1] == 1 else wide[..., 0] + 1j * wide[..., 1]


def _as_pairs(values: np.ndarray) -> np.ndarray:
    return np.stack([values.real, values.imag] if np.iscomplexobj(values) else [values], -1)


def _transform(pairs: np.ndarray, count: int, axis: int, inverse: bool, onesided: bool) -> np.ndarray:
    forward, backward = (np.fft.rfft, np.fft.irfft) if onesided else (np.fft.fft, np.fft.ifft)
    return _as_pairs((backward if inverse else forward)(_as_complex(pairs), count, axis))


def fourier(x: Symbol, count: int | None, axis: int, inverse: bool, onesided: bool) -> Symbol:
    is_real = inverse and onesided
    if count is None:
        count = 2 * (x.shape[axis] - 1) if is_real else x.shape[axis]
    if axis == x.ndim - 1 or x.shape[-1] not in (1, 2) or count < 1:
        raise Error(f"can't transform axis {axis} of {x} at a length of {count}")
    shape = (*replace(x.shape[:-1], axis, count // 2 + 1 if onesided and not inverse else count), 1 if is_real else 2)
    if has_kernels(x) and not (x.is_empty or (is_real and x.shape[-1] == 1)):
        options = {"n": count, "axis": axis, "inverse": inverse, "onesided": onesided}
        return call("signal.fourier.Fourier", [x], [(shape, FLOAT32)], **options)[0]
    return through_numpy(_transform, [x], shape, x.dtype, count=count, axis=axis, inverse=inverse, onesided=onesided)


@define("DFT")
def dft(
    x: Symbol, length: Symbol | None = None, axis: Any = None, *, inverse: int = 0, onesided: int = 0, opset: int
) -> Symbol:
    axis = x.axis((1 if opset < 20 else -2) if axis is None else number(axis))
    return fourier(x, number(length), axis, bool(inverse), bool(onesided))


@define("STFT")
def stft(
    x: Symbol,
    frame_step: Symbol,
    window: Symbol | None = None,
    frame_length: Symbol | None = None,
    *,
    onesided: int = 1,
) -> Symbol:
    step, length = number(frame_step), number(frame_length) if window is None else window.size

    x = x.reshape((*x.shape, 1)[:3])
    if step < 1 or not 1 <= length <= x.shape[1]:
        raise Error(f"frames of {length} samples, {step} apart, don't suit {x}")
    count = (x.shape[1] - length) // step + 1
    frames = gather(x, arange(count, step=step).reshape((count, 1)) + arange(length), 1)
    tapered = frames * window.reshape((length, 1)) if window else frames
    spectra = fourier(tapered, length, 2, False, bool(onesided) and x.shape[2] == 1)
    return spectra.slice(2, 0, length // 2 + 1) if onesided else spectra


@define("MelWeightMatrix", own_types=True)
def mel_weight_matrix(*inputs: Symbol, output_datatype: Any = FLOAT32) -> Symbol:
    bands, length, rate, low, high = (x.value().item() for x in inputs)
    first, last = 2595 * np.log10(1 + np.array([low, high]) / 700)
    hertz = 700 * (10 ** (np.linspace(first, last, bands + 2, endpoint=False) / 2595) - 1)
    edges, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    slopes = np.where(bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre))
    return constant(np.where(bins == centre, 1, slopes.clip(0)), output_datatype)
