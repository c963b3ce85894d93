"""The table of tiers: the instruction sets that the kernels are compiled for.

The build reads this file before the package exists, so it imports nothing of acl.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable


class Tier:
    """`needs` has every CPU feature that `flags` let the compiler use. Headers see each as a macro, ACL_CPU_<FEATURE>.

    A tier compiles every kernel module, or `only` some, or all but those that it `omits`. The others run as compiled
    for its `base`; with no base, their operators take another method.
    """

    def __init__(
        self,
        architecture: str | None,
        needs: tuple[str, ...],
        flags: tuple[str, ...],
        base: str | None = None,
        only: tuple[str, ...] | None = None,
        omits: tuple[str, ...] = (),
    ) -> None:
        self.architecture, self.needs, self.flags = architecture, needs, flags
        self.base, self.only, self.omits = base, only, omits

    def compiled(self, modules: set[str]) -> set[str]:
        """Those of the modules that it compiles."""
        return (modules if self.only is None else modules.intersection(self.only)).difference(self.omits)

    def compiles(self, module: str) -> bool:
        return bool(self.compiled({module}))


_DOT_PRODUCT_MODULES = ("depthwise_words", "gemm", "narrow_products")
_HALF_PRECISION_MODULES = ("depthwise", "winograd")  # And gemm.
# Without an instruction that multiplies pairs, depthwise convolution is quicker in floats.
_PAIR_PRODUCT_MODULES = ("depthwise_pairs", "depthwise_words")
# These wait for memory, so wider vectors don't speed them up.
_MOVEMENT_MODULES = ("copy", "indexing", "streams")

_SSE41 = ("ssse3", "sse4.1")
_AVX2 = (*_SSE41, "sse4.2", "popcnt", "avx", "avx2", "fma", "f16c")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_AVX2_FLAGS = ("-mavx2", "-mfma", "-mf16c")
_AVX512_FLAGS = (*_AVX2_FLAGS, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mtune=skylake-avx512")

# Slowest first.
TIERS = {
    "scalar": Tier(None, (), ("-fno-tree-vectorize", "-fno-tree-slp-vectorize"), omits=_PAIR_PRODUCT_MODULES),
    "sse41": Tier("x86_64", _SSE41, ("-msse4.1",)),
    "avx2": Tier("x86_64", _AVX2, (*_AVX2_FLAGS, "-mtune=skylake")),
    # Its instructions are written in assembly, so the compiler needs no flag for them.
    "avxvnni": Tier(
        "x86_64", (*_AVX2, "avxvnni"), (*_AVX2_FLAGS, "-mtune=skylake"), base="avx2", only=_DOT_PRODUCT_MODULES
    ),
    "avx512": Tier("x86_64", _AVX512, _AVX512_FLAGS, base="avx2", omits=_MOVEMENT_MODULES),
    "avx512vnni": Tier(
        "x86_64",
        (*_AVX512, "avx512vnni"),
        (*_AVX512_FLAGS, "-mavx512vnni"),
        base="avx512",
        only=_DOT_PRODUCT_MODULES,
    ),
    "neon": Tier("aarch64", ("neon",), (), omits=_PAIR_PRODUCT_MODULES),
    "neondot": Tier(
        "aarch64",
        ("neon", "atomics", "rdm", "fp16", "dotprod"),
        ("-march=armv8.2-a+dotprod+fp16",),
        base="neon",
        only=(*_DOT_PRODUCT_MODULES, *_HALF_PRECISION_MODULES),
    ),
    "neoni8mm": Tier(
        "aarch64",
        ("neon", "atomics", "rdm", "fp16", "dotprod", "i8mm"),
        ("-march=armv8.2-a+dotprod+fp16+i8mm",),
        base="neondot",
        only=("gemm",),
    ),
}


def runnable(features: Iterable[str]) -> list[str]:
    """The tiers that a CPU with these features can run, slowest first."""
    present = set(features)
    return [name for name, tier in TIERS.items() if present.issuperset(tier.needs)]


@functools.cache
def compiling_tier(module: str, tier: str) -> str | None:
    """The tier whose build of a module runs when `tier` is in use: itself, one of its bases, or none."""
    row = TIERS[tier]
    if row.compiles(module):
        return tier
    return compiling_tier(module, row.base) if row.base else None
