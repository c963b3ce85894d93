"""Which tier of kernels runs on this CPU."""

from __future__ import annotations

import functools
import importlib
import os
from importlib.util import find_spec
from types import ModuleType
from typing import NamedTuple

from acl import _kernels
from acl._kernels.scheduler import cpu

_SSE41 = {"ssse3", "sse4.1"}
_AVX2 = _SSE41 | {"sse4.2", "popcnt", "avx", "avx2", "fma", "f16c"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}

# Slowest first, with every feature that a tier's compiler flags imply.
_REQUIRED_FEATURES: dict[str, set[str]] = {
    "scalar": set(),
    "sse41": _SSE41,
    "avx2": _AVX2,
    "avx512": _AVX512,
    "avx512vnni": _AVX512 | {"avx512vnni"},
    "neon": {"neon"},
    "neondot": {"neon", "atomics", "rdm", "fp16", "dotprod"},
}
# A family isn't built for an upper tier that wouldn't make it faster.
_NEXT_LOWER = {"avx512vnni": "avx512", "avx512": "avx2", "neondot": "neon"}


class CpuInfo(NamedTuple):
    """`isa` is the tier in use, `available` the installed tiers that this CPU can run, `features` what it has."""

    isa: str
    available: tuple[str, ...]
    features: tuple[str, ...]


def _detect() -> CpuInfo:
    features = cpu.features()
    available = tuple(
        tier
        for tier, required in _REQUIRED_FEATURES.items()
        if required.issubset(features) and os.path.isdir(os.path.join(_kernels.__path__[0], tier))
    )
    chosen = os.environ.get("ACL_ISA", "").strip().lower() or available[-1]
    if chosen not in available:
        raise ImportError(f"ACL_ISA is {chosen!r}, but the tiers that can run here are {', '.join(available)}")
    return CpuInfo(chosen, available, features)


_info = _detect()


def cpu_info() -> CpuInfo:
    """The tier in use, the tiers that can run here, and the CPU's features. `ACL_ISA` chooses a tier at import."""
    return _info


def use_tier(tier: str) -> None:
    """Plan later calls for another tier, so that one test process can cover them all."""
    global _info
    _info = _info._replace(isa=tier)


def tier_of(family: str) -> str:
    """The tier whose build of a kernel family is in use."""
    return _built_tier(family, _info.isa)


def has_family(family: str) -> bool:
    """False for a family whose method doesn't pay on the tier in use."""
    return _is_built(family, tier_of(family))


def load_family(family: str) -> ModuleType:
    """A family's compiled module. Importing one runs its tier's instructions, so no other tier's is ever imported."""
    return _module(tier_of(family), family)


@functools.cache
def _is_built(family: str, tier: str) -> bool:
    return find_spec(f"acl._kernels.{tier}.{family}") is not None


@functools.cache
def _built_tier(family: str, tier: str) -> str:
    is_missing = tier in _NEXT_LOWER and not _is_built(family, tier)
    return _built_tier(family, _NEXT_LOWER[tier]) if is_missing else tier


@functools.cache
def _module(tier: str, family: str) -> ModuleType:
    return importlib.import_module(f"acl._kernels.{tier}.{family}")
