"""The data caches: the sizes that planners fit their blocks to, and how to fill them at the memory's rate."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys

from acl._kernels.scheduler.cpu import amd_family, system_number
from acl.core.records import NamedTuple

CACHE_LINE = 64


class Caches(NamedTuple):
    """The bytes of the first and second level that one core can count on."""

    l1: int
    l2: int

    @property
    def held(self) -> int:
        """What the second level mostly holds, with the first beside it."""
        return self.l2 * 5 // 4


class Streaming(NamedTuple):
    """How many distant streams one core reads at once, and how many bytes it prefetches in all of them together."""

    streams: int
    prefetched: int


_ZEN_5 = 26
# For a system that doesn't say.
_USUAL = Caches(32 << 10, 512 << 10)
# Virtual machines report odd sizes, and a block much larger than these leaves too few to share among threads.
_LEAST, _MOST = Caches(16 << 10, 256 << 10), Caches(64 << 10, 1 << 20)


@functools.cache
def caches() -> Caches:
    return bounded(_of_macos() if sys.platform == "darwin" else of_linux("/sys/devices/system/cpu/cpu0"))


@functools.cache
def streaming() -> Streaming:
    """It goes by how many misses the first cache can have under way: 24 on Zen 3, and 124 on Zen 5.

    On Zen 3, four streams give 25 GB/s where one gives 19. Zen 5 fills its memory's queue from one, whose prefetches
    run on into the next weights. Starting four afresh for each matrix would take it half as long again.
    """
    return Streaming(1, 8192) if amd_family() >= _ZEN_5 else Streaming(4, 4608)


def bounded(found: Caches) -> Caches:
    """A size of 0 is unknown."""
    sizes = zip(found, _USUAL, _LEAST, _MOST, strict=True)
    return Caches(*(min(max(size or usual, least), most) for size, usual, least, most in sizes))


def of_linux(cpu: str) -> Caches:
    """`cpu` is its folder in sysfs. A cache that several cores share is divided among them."""

    def read(name: str) -> str:
        with open(f"{cpu}/{name}", "rb", buffering=0) as file:
            return file.read().decode().strip()

    def cpus_in(name: str) -> int:
        return int(read(name).replace(",", ""), 16).bit_count()

    sizes: dict[str, int] = {}
    with contextlib.suppress(OSError, ValueError):  # A missing file also ends the list.
        siblings = max(cpus_in("topology/thread_siblings"), 1)
        for index in itertools.count():
            if "1" in sizes and "2" in sizes:
                break
            level = read(f"cache/index{index}/level")
            if read(f"cache/index{index}/type") != "Instruction":
                cores = cpus_in(f"cache/index{index}/shared_cpu_map") // siblings
                sizes[level] = int(read(f"cache/index{index}/size").removesuffix("K")) * 1024 // max(cores, 1)
    return Caches(sizes.get("1", 0), sizes.get("2", 0))


def _of_macos() -> Caches:
    """Level 0 is the fastest kind of core."""
    cores = max(system_number(b"hw.perflevel0.cpusperl2"), 1)
    return Caches(system_number(b"hw.perflevel0.l1dcachesize"), system_number(b"hw.perflevel0.l2cachesize") // cores)
