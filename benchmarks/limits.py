"""Measures this machine's bandwidth and multiply peak on the tier in use, with the loops in limits.c."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np

import acl
from tools.tiers import INCLUDE, compile_flags

_ROUNDS = 5


@functools.cache
def _loops() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "limits.so"), Path(__file__).with_suffix(".c")
        flags = [*compile_flags(acl.cpu_info().isa, "cc"), f"-I{INCLUDE}", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        loops = ctypes.CDLL(str(library))
    for loop in (loops.combine, loops.read_all):
        loop.argtypes = ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_long
    for loop in (loops.multiply_floats, loops.multiply_codes):
        loop.argtypes, loop.restype = (ctypes.c_void_p, ctypes.c_long), ctypes.c_long
    return loops


def _best_seconds(work: Callable[[int], object], size: int, threads: int) -> float:
    """The time for each thread to call `work` on the address of `size` bytes of its own."""
    buffers = [np.ones(size // 4 + 16, "float32") for _ in range(threads)]
    addresses = [-(-buffer.ctypes.data // 64) * 64 for buffer in buffers]
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_ROUNDS):
            start = time.perf_counter()
            list(pool.map(work, addresses))
            times.append(time.perf_counter() - start)
    return min(times)


@functools.cache
def bandwidth(footprint: int, threads: int) -> float:
    """Bytes a second over data of that size, which decides the cache level: the better of reading and combining."""
    size = max(footprint // threads, 4096)
    repeats = max(2, 100_000_000 // size)
    loops = _loops().combine, _loops().read_all
    seconds = min(_best_seconds(lambda at, loop=loop: loop(at, size, repeats), size, threads) for loop in loops)
    return size * threads * repeats / seconds


@contextlib.contextmanager
def reader(size: int, threads: int) -> Iterator[Callable[[int], float]]:
    """Gives the seconds that the threads take to read `size` bytes between them, so many times over."""
    share, read = size // threads, _loops().read_all
    buffers = [np.ones(share + 64, "uint8") for _ in range(threads)]
    own, *others = [-(-buffer.ctypes.data // 64) * 64 for buffer in buffers]

    def seconds(repeats: int) -> float:
        start = time.perf_counter()
        reads = [pool.submit(read, address, share, repeats) for address in others]
        read(own, share, repeats)
        wait(reads)
        return time.perf_counter() - start

    with ThreadPoolExecutor(threads) as pool:
        yield seconds


@functools.cache
def multiply_peak(is_integer: bool, threads: int) -> float:
    """Multiply-adds a second, of float32 or of 8-bit codes summed exactly."""
    loop, counts = _loops().multiply_codes if is_integer else _loops().multiply_floats, []
    seconds = _best_seconds(lambda at: counts.append(loop(at, 5_000_000)), 4096, threads)
    return counts[0] * threads / seconds
