"""Which tier of kernels runs on this CPU."""

from __future__ import annotations

import functools
import importlib
import os
from types import ModuleType

from acl import _kernels
from acl._kernels.scheduler import cpu
from acl.core.records import NamedTuple
from acl.runtime.tiers import TIERS, compiling_tier, runnable


class CpuInfo(NamedTuple):
    """`isa` is the tier in use, `available` the installed tiers that this CPU can run, `features` what it has."""

    isa: str
    available: tuple[str, ...]
    features: tuple[str, ...]


def _modules_of(tier: str) -> set[str]:
    folder = os.path.join(_kernels.__path__[0], tier)
    return {name.partition(".")[0] for name in os.listdir(folder)} if os.path.isdir(folder) else set()


def _installed(tiers: list[str]) -> tuple[str, ...]:
    """The tiers that have all their modules. A build for one CPU has only parts of that tier's bases."""
    built = {tier: _modules_of(tier) for tier in tiers}
    modules = set().union(*built.values())

    def has_all(tier: str, wanted: set[str]) -> bool:
        own, base = TIERS[tier].compiled(wanted), TIERS[tier].base
        return own <= built[tier] and (base is None or has_all(base, wanted - own))

    return tuple(tier for tier in tiers if built[tier] and has_all(tier, modules))


def _detect() -> CpuInfo:
    features = cpu.features()
    available = _installed(runnable(features))
    if not available:
        raise ImportError("acl's kernels are not all built for any tier of this CPU: run `make build`, or reinstall")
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
    return compiling_tier(family, _info.isa) or _info.isa


def has_family(family: str) -> bool:
    """False for a family whose method doesn't pay on the tier in use."""
    return compiling_tier(family, _info.isa) is not None


def load_family(family: str) -> ModuleType:
    """A family's compiled module. Importing one runs its tier's instructions, so no other tier's is ever imported."""
    return _module(_info.isa, family)


@functools.cache
def _module(tier: str, family: str) -> ModuleType:
    name = f"acl._kernels.{compiling_tier(family, tier) or tier}.{family}"
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ImportError(f"the kernels in {name} are not built: run `make build`, or reinstall", name=name) from None
