"""Fourier transforms and mel filters, in NumPy. A last axis of two holds real and imaginary parts."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.graph.network.definitions.registry import define, number
from acl.graph.symbols import FLOAT32, Symbol, constant, through_numpy


def _as_complex(pairs: np.ndarray) -> np.ndarray:
    wide = pairs.astype(np.promote_types(pairs.dtype, FLOAT32))
    return wide[..., 0] if pairs.shape[-1] == 1 else wide[..., 0] + 1j * wide[..., 1]


def _as_pairs(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.stack([values.real, values.imag] if np.iscomplexobj(values) else [values], -1).astype(dtype)


@define("DFT")
def dft(
    x: Symbol, length: Symbol | None = None, axis: Any = None, *, inverse: int = 0, onesided: int = 0, opset: int
) -> Symbol:
    along, count = x.axis((1 if opset < 20 else -2) if axis is None else number(axis)), number(length)
    transform = getattr(np.fft, "i" * bool(inverse) + "r" * bool(onesided) + "fft")
    return through_numpy(lambda pairs: _as_pairs(transform(_as_complex(pairs), count, along), pairs.dtype), x)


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

    def transform(pairs: np.ndarray, taper: np.ndarray) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(_as_complex(pairs), length, 1)[:, ::step] * taper
        return _as_pairs(np.fft.fft(frames)[..., : length // 2 + 1 if onesided else None], pairs.dtype)

    return through_numpy(transform, x.reshape((*x.shape, 1)[:3]), window or constant(1.0))


@define("MelWeightMatrix")
def mel_weight_matrix(*inputs: Symbol, output_datatype: Any = FLOAT32) -> Symbol:
    bands, length, rate, low, high = map(number, inputs)
    first, last = 2595 * np.log10(1 + np.array([low, high]) / 700)
    hertz = 700 * (10 ** (np.linspace(first, last, bands + 2, endpoint=False) / 2595) - 1)
    edges, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    slopes = np.where(bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre))
    return constant(np.where(bins == centre, 1, slopes.clip(0)), output_datatype)
