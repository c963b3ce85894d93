"""The bytes of a model, whether they are in a file or in memory."""

from __future__ import annotations

import io
import math
import mmap
import os
import stat
from typing import Any

import numpy as np

from acl._kernels.scheduler.pages import Pages
from acl.core.errors import Error

Bytes = bytes | mmap.mmap

_MOST_AXES = 32  # NumPy 1's limit.
_LEAST_MAPPED = 1 << 20
_MOST_REREADS = 4
_MOST_SPARSITY, _ALWAYS_DENSIFIED = 1024, 1 << 24


class Corrupt(Error):
    """The bytes break the format's rules."""


def count_elements(shape: tuple[int, ...], name: str) -> int:
    """The size of a shape that a file gives, once it is known to be one that NumPy can make."""
    if len(shape) > _MOST_AXES:
        raise Corrupt(f"tensor {name!r} has {len(shape)} axes, and the limit is {_MOST_AXES}")
    count = math.prod(shape)
    reach = count or math.prod(filter(None, shape))
    if (shape and min(shape) < 0) or reach >> 56:
        raise Corrupt(f"tensor {name!r} can't have the shape {list(shape)}")
    return count


def rereadable(source: Any) -> Any:
    """A pipe can be read only once, so this gives its bytes. Any other source stays as it is."""
    try:
        if isinstance(source, str | os.PathLike) and stat.S_ISFIFO(os.stat(source).st_mode):
            with open(source, "rb") as pipe:
                return pipe.read()
    except (OSError, ValueError):
        pass  # Loading names what is wrong.
    return source


class Source:
    """A reader walks `data`, and takes its weights with `array`.

    A large file is mapped only while it is open, so that walking it touches just its structure. Its weights are read
    straight into arrays of their own: a model that kept views of the map would change with the file, and crash if that
    were cut. Weights in `bytes`, which can't change, are viewed in place.
    """

    def __init__(self, source: Any) -> None:
        self.path: str | None = None
        self.data: Bytes = b""
        self._file: io.FileIO | None = None
        self._arrays: dict[tuple[int, int], np.ndarray] = {}
        self._pages = Pages()
        self._bytes_read = self._bytes_densified = 0
        if isinstance(source, bytes | bytearray | memoryview):
            self.data = bytes(source)
        elif isinstance(source, str | os.PathLike):
            self._open(os.fsdecode(source))
        elif hasattr(source, "SerializeToString") and hasattr(source, "opset_import"):
            self.data = source.SerializeToString()
        else:
            raise Error(f"the model must be a path, bytes or a ModelProto, got {type(source).__name__}")

    def _open(self, path: str) -> None:
        if "\0" in path:
            raise Error(f"{path[:80]!r} isn't a path")
        self.path, self._file = path, open(path, "rb", buffering=0)  # noqa: SIM115
        try:
            status = os.fstat(self._file.fileno())
            if stat.S_ISCHR(status.st_mode):
                raise Error(f"{path} is a device, not a file")
            if status.st_size >= _LEAST_MAPPED:
                self.data = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            else:
                self.data = self._file.readall()
        except BaseException as error:
            import errno

            self.close()
            if isinstance(error, OSError) and error.errno == errno.ENOMEM:
                raise MemoryError(f"there is no room to map {path}") from None
            raise

    def __enter__(self) -> Source:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return self.path or "the data"

    @property
    def is_tflite(self) -> bool:
        """ONNX has no mark of its own, so it is whatever isn't TFLite."""
        return self.data[4:8] == b"TFL3"

    def close(self) -> None:
        if isinstance(self.data, mmap.mmap):
            self.data.close()
        if self._file:
            self._file.close()

    def array(self, offset: int, dtype: np.dtype, count: int) -> np.ndarray:
        """`count` elements from `offset` on: flat, aligned and read-only. Tensors that share bytes share memory."""
        size = count * dtype.itemsize
        if not 0 <= offset <= offset + size <= len(self.data):
            raise Corrupt("a tensor's data runs past the end")
        if (known := self._arrays.get((offset, size))) is not None and (array := known.view(dtype)).flags.aligned:
            return array
        self._bytes_read += size
        if self._bytes_read > _MOST_REREADS * len(self.data):
            raise Corrupt("its tensors overlap")
        array = self._arrays[offset, size] = self._read(offset, dtype, size)
        return array

    def _read(self, offset: int, dtype: np.dtype, size: int) -> np.ndarray:
        if size < mmap.PAGESIZE:  # A view would keep all the bytes alive, which a small tensor isn't worth.
            return np.frombuffer(self.data[offset : offset + size], dtype)
        if isinstance(self.data, bytes):
            array = np.frombuffer(self.data, dtype, size // dtype.itemsize, offset)
            array = array if array.flags.aligned else array.copy()
        else:
            assert self._file is not None
            array = self._pages.take(size)
            rest = array.data
            self._file.seek(offset)
            while rest:
                if not (done := self._file.readinto(rest)):
                    raise Corrupt("it shrank while it was read")
                rest = rest[done:]
        array.setflags(write=False)
        return array.view(dtype)

    def zeros(self, count: int, dtype: np.dtype) -> np.ndarray:
        """Room for the dense form of a sparse tensor, whose size the file can claim at no cost to itself."""
        self._bytes_densified += count * dtype.itemsize
        if self._bytes_densified > _ALWAYS_DENSIFIED + _MOST_SPARSITY * len(self.data):
            raise Error(f"the sparse tensors would be more than {_MOST_SPARSITY} times the size of the file")
        return np.zeros(count, dtype)
