"""The compiler flags of each tier, for the build and for whatever else compiles the SIMD layer."""

import functools
import os
import shlex
import subprocess
import sysconfig
from pathlib import Path

INCLUDE = Path(__file__).parent.parent / "acl/_kernels"

# Exact results need IEEE arithmetic as written, whatever CFLAGS says.
BASELINE_FLAGS = [
    *("-O2", "-fwrapv", "-fno-strict-aliasing", "-fvisibility=hidden"),
    *("-fno-fast-math", "-ffp-contract=off", "-fno-math-errno"),
]
_AVX2 = ["-mavx2", "-mfma", "-mf16c"]
_AVX512 = [*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mtune=skylake-avx512"]
_TIER_FLAGS = {
    "scalar": ["-fno-tree-vectorize", "-fno-tree-slp-vectorize"],
    "sse41": ["-msse4.1"],
    "avx2": [*_AVX2, "-mtune=skylake"],
    "avx512": _AVX512,
    # Emulating its one instruction lets a CPU without VNNI test the tier.
    "avx512vnni": [*_AVX512, "-DACL_EMULATE_VNNI" if os.environ.get("ACL_EMULATE_VNNI") else "-mavx512vnni"],
    "neon": [],
    "neondot": ["-march=armv8.2-a+dotprod+fp16"],
}
_ARM_TIERS = ["scalar", "neon", "neondot"]
TIERS = {"x86_64": ["scalar", "sse41", "avx2", "avx512", "avx512vnni"], "aarch64": _ARM_TIERS, "arm64": _ARM_TIERS}


# See VERB in simd/lanes.h.
_INLINING_LIMITS = "max-inline-insns-single", "inline-unit-growth", "large-function-growth", "large-stack-frame-growth"
_LATE_INLINING = ["-DACL_LATE_INLINING", *(f"--param={limit}=100000" for limit in _INLINING_LIMITS)]


@functools.cache
def _is_gcc(compiler: str) -> bool:
    return "Free Software Foundation" in subprocess.check_output([*shlex.split(compiler), "--version"], text=True)


def compile_flags(tier: str, compiler: str = "") -> list[str]:
    """`compiler` is a command; by default the one that builds Python's extensions."""
    flags = [*BASELINE_FLAGS, f"-DACL_TIER_{tier.upper()}", *_TIER_FLAGS[tier]]
    if _is_gcc(compiler or os.environ.get("CC") or sysconfig.get_config_var("CC")):
        flags += ["-fno-inline-functions-called-once", *(_LATE_INLINING if tier != "scalar" else [])]
    return flags
