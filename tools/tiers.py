"""How each tier of acl/runtime/tiers.py is compiled, for the build and for whatever else compiles the SIMD layer."""

import functools
import importlib.util
import os
import shlex
import subprocess
import sysconfig
import tempfile
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent / "acl"
INCLUDE = _PACKAGE / "_kernels"

# By its path, since importing acl needs the modules that are yet to be built.
_spec = importlib.util.spec_from_file_location("tiers", _PACKAGE / "runtime/tiers.py")
table = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(table)

# Exact results need IEEE arithmetic as written, whatever CFLAGS says.
BASELINE_FLAGS = [
    *("-O2", "-fwrapv", "-fno-strict-aliasing", "-fvisibility=hidden"),
    *("-fno-fast-math", "-ffp-contract=off", "-fno-math-errno"),
]

# GCC spends a tenth of its time collecting garbage that it has room for.
_GCC_FLAGS = ["-fno-inline-functions-called-once", "--param=ggc-min-heapsize=400000"]
# See VERB in simd/lanes.h.
_INLINING_LIMITS = "max-inline-insns-single", "inline-unit-growth", "large-function-growth", "large-stack-frame-growth"
_LATE_INLINING = ["-DACL_LATE_INLINING", *(f"--param={limit}=100000" for limit in _INLINING_LIMITS)]

_PRINT_FEATURES = """
#include <stdio.h>
#include "scheduler/cpu.h"
static void print(void *file, const char *name, int is_present) { if (is_present) fprintf(file, "%s\\n", name); }
int main(void) { report_features(print, stdout); }
"""


def default_compiler() -> str:
    """The command that builds Python's extensions."""
    return os.environ.get("CC") or sysconfig.get_config_var("CC")


@functools.cache
def _is_gcc(compiler: str) -> bool:
    return "Free Software Foundation" in subprocess.check_output([*shlex.split(compiler), "--version"], text=True)


def tiers_of(architecture: str) -> list[str]:
    return [name for name, tier in table.TIERS.items() if tier.architecture in (None, architecture)]


def native_tier() -> str:
    """The best tier of this CPU, by the same detection as at import."""
    with tempfile.TemporaryDirectory() as folder:
        program = os.path.join(folder, "features")
        command = [*shlex.split(default_compiler()), f"-I{INCLUDE}", "-xc", "-", "-o", program]
        subprocess.run(command, input=_PRINT_FEATURES, text=True, check=True)
        return table.runnable(subprocess.check_output([program], text=True).split())[-1]


def compile_flags(tier: str, compiler: str = "") -> list[str]:
    """`compiler` is a command; by default the one that builds Python's extensions."""
    row = table.TIERS[tier]
    flags = [*BASELINE_FLAGS, *row.flags, *(f"-DACL_CPU_{feature.upper().replace('.', '_')}" for feature in row.needs)]
    if os.environ.get("ACL_EMULATE_VNNI") and {"avxvnni", "avx512vnni"} & set(row.needs):
        # Emulating its one instruction lets a CPU without VNNI test the tier.
        flags = [*(flag for flag in flags if flag != "-mavx512vnni"), "-DACL_EMULATE_VNNI"]
    if os.environ.get("ACL_EMULATE_AVX512") and "avx512f" in row.needs:
        emulation = [
            "-DACL_EMULATE_AVX512",
            f"-I{Path(__file__).parent / 'emulated_avx512'}",
            "-O1",
            "-w",
            "-Wno-psabi",
        ]
        flags = [*(flag for flag in flags if not flag.startswith("-mavx512")), *emulation]
    if _is_gcc(compiler or default_compiler()):
        flags += [*_GCC_FLAGS, *(_LATE_INLINING if row.needs else [])]
    else:
        flags.append("-Wno-pass-failed")  # A loop marked UNROLLED may have a count that varies.
    return flags
