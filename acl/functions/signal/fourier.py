"""Fourier transforms of any length."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.core.errors import Error, named
from acl.core.tensor import Tensor, as_array
from acl.functions._call import TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.base import Operator
from acl.operators.signal.fourier import LineFourier, PlaneFourier

__all__ = ["FFT1D", "FFT2D", "fft", "fft2", "ifft", "ifft2", "irfft", "rfft"]

_FLOAT32, _COMPLEX64 = np.dtype(np.float32), np.dtype(np.complex64)


class _Transforming(Function):
    def run(self, *tensors: TensorLike) -> None:
        """Run on the configured tensors, or on another `x` and `out` like them."""
        super().run(*map(_as_pairs, tensors))


class FFT1D(_Transforming):
    """A Fourier transform along one axis, as `fft` and its relatives compute it."""

    _operator = LineFourier

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        *,
        n: int | None = None,
        axis: int = -1,
        inverse: bool = False,
        onesided: bool = False,
    ) -> None:
        """A tensor is complex64, or float32 with a last axis of 1 (real) or 2 (complex), which `axis` doesn't count.

        A real `out` gets the real part. `onesided` makes it `rfft`, or with `inverse`, `irfft`.
        """
        options = {"n": n, "axis": axis, "inverse": inverse, "onesided": onesided}
        self._bind((_as_pairs(x),), (_as_pairs(out),), shape=FROM_OUTPUT, **options)


class FFT2D(_Transforming):
    """A Fourier transform along the last two axes, as `fft2` and `ifft2` compute it."""

    _operator = PlaneFourier

    def configure(self, x: TensorLike, out: TensorLike, *, inverse: bool = False) -> None:
        """The tensors are as `FFT1D`'s."""
        self._bind((_as_pairs(x),), (_as_pairs(out),), inverse=inverse, shape=FROM_OUTPUT)


def fft(x: TensorLike, n: int | None = None, axis: int = -1, *, out: np.ndarray | None = None) -> np.ndarray:
    """NumPy's `fft`, from float32 or complex64 to complex64. `x` is cut, or padded with zeros, to any length `n`."""
    return _transform("fft", LineFourier, _read("fft", x), out, n=n, axis=axis)


def ifft(x: TensorLike, n: int | None = None, axis: int = -1, *, out: np.ndarray | None = None) -> np.ndarray:
    """The inverse of `fft`, which divides by the length."""
    return _transform("ifft", LineFourier, _read("ifft", x), out, n=n, axis=axis, inverse=True)


def rfft(x: TensorLike, n: int | None = None, axis: int = -1, *, out: np.ndarray | None = None) -> np.ndarray:
    """The first `n // 2 + 1` elements of the `fft` of a real `x`. The others are their conjugates."""
    x = _read("rfft", x)
    if x.dtype.kind == "c":
        raise Error(f"rfft: x must be real, got {x.dtype} {x.shape}; use fft")
    return _transform("rfft", LineFourier, x, out, n=n, axis=axis, onesided=True)


def irfft(x: TensorLike, n: int | None = None, axis: int = -1, *, out: np.ndarray | None = None) -> np.ndarray:
    """The inverse of `rfft`, as float32. The result's length `n` is even unless it is given."""
    x = _read("irfft", x).astype(_COMPLEX64, copy=False)
    return _transform("irfft", LineFourier, x, out, _FLOAT32, n=n, axis=axis, inverse=True, onesided=True)


def fft2(x: TensorLike, *, out: np.ndarray | None = None) -> np.ndarray:
    """`fft` along each of the last two axes."""
    return _transform("fft2", PlaneFourier, _read("fft2", x), out)


def ifft2(x: TensorLike, *, out: np.ndarray | None = None) -> np.ndarray:
    """The inverse of `fft2`."""
    return _transform("ifft2", PlaneFourier, _read("ifft2", x), out, inverse=True)


def _read(name: str, x: TensorLike) -> np.ndarray:
    """As float32 or complex64, if that loses nothing."""
    if isinstance(x, Tensor) and x.quantization:
        raise Error(f"{name}: x must not be quantized, got {x.info}; use x.dequantize()")
    if type(x) is not np.ndarray or x.dtype not in (_COMPLEX64, _FLOAT32):
        try:
            # Only these calls take complex numbers. The name is NumPy's or PyTorch's.
            kind = getattr(x, "dtype", "")
            x = np.asarray(x) if "complex" in str(getattr(kind, "name", kind)) else as_array(x, "x")
        except Error as error:
            raise named(name, error) from None
        single = _COMPLEX64 if x.dtype.kind == "c" else _FLOAT32
        if not np.can_cast(x.dtype, single):
            raise Error(f"{name}: x must be float32 or complex64, got {x.dtype} {x.shape}; use x.astype('{single}')")
        x = x.astype(single, copy=False)
    return x


def _as_pairs(tensor: TensorLike) -> TensorLike:
    """A complex64 array as float32 with a last axis of two."""
    if isinstance(tensor, np.ndarray) and tensor.dtype.char == "F":
        return tensor[..., None].view(tensor.real.dtype)
    return tensor


def _transform(
    name: str,
    operator: type[Operator],
    x: np.ndarray,
    out: np.ndarray | None,
    dtype: np.dtype[Any] = _COMPLEX64,
    **options: object,
) -> np.ndarray:
    parts = x[..., None].view(_FLOAT32)
    if out is None:
        result: np.ndarray = call(name, operator, (parts,), None, **options).view(dtype)[..., 0]
        return result
    if not isinstance(out, np.ndarray) or out.dtype.char != dtype.char:
        raise Error(f"{name}: out must be an array of {dtype}, got {getattr(out, 'dtype', type(out).__name__)}")
    call(name, operator, (parts,), out[..., None].view(out.real.dtype), **options)
    return out
