"""Compiles C over the SIMD layer as the build would. CC names the compiler."""

import platform
import runpy
import shlex
import subprocess
import sysconfig

from support.pages import ROOT

_build = runpy.run_path(str(ROOT / "tools/tiers.py"))
KERNELS = _build["INCLUDE"]
# This architecture's, whether or not this CPU can run them.
COMPILABLE_TIERS = _build["tiers_of"](platform.machine().replace("arm64", "aarch64"))


def compile_c(source, tier, *arguments):
    """The finished process, whose `stderr` has the compiler's messages."""
    folders = f"-I{KERNELS}", f"-I{sysconfig.get_path('include')}"
    command = [*shlex.split(_build["default_compiler"]()), *_build["compile_flags"](tier), *folders, "-Wall", "-Werror"]
    return subprocess.run([*command, "-xc", "-", *arguments], input=source, capture_output=True, text=True)
