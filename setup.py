"""Builds the compiled modules: each kernel module is cythonized once, and compiled once per tier.

ACL_TIERS and ACL_FAMILIES (comma-separated) choose what to build, for example while working on one kernel.
ACL_TIERS=native builds only what this CPU will run.
"""

import copy
import gc
import multiprocessing
import os
import platform
import re
import shutil
import sys
import sysconfig
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))  # Build front ends leave it out.
from tools import layouts
from tools.tiers import BASELINE_FLAGS, compile_flags, native_tier, table, tiers_of

KERNELS = Path("acl/_kernels")
GENERATED = Path("build/cython")
# Modules with no SIMD are compiled once, and imported from where their source is.
UNTIERED = {*KERNELS.glob("scheduler/*.pyx"), *KERNELS.glob("formats/*.pyx"), *KERNELS.glob("*/*_tables.pyx")}
CPUS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

# A universal2 Python compiles each file for two architectures, and a tier's flags suit only one.
if sysconfig.get_platform().endswith("universal2"):
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
    if os.environ["ARCHFLAGS"].count("-arch") != 1:
        sys.exit(f"acl builds for one architecture at a time, but ARCHFLAGS is {os.environ['ARCHFLAGS']!r}")
    PLATFORM = sysconfig.get_platform().replace("universal2", os.environ["ARCHFLAGS"].split()[-1])
    os.environ["_PYTHON_HOST_PLATFORM"] = PLATFORM  # The wheel's tag.
else:
    PLATFORM = sysconfig.get_platform()
MACHINE = PLATFORM.rpartition("-")[2]
ARCHITECTURE = {"arm64": "aarch64", "amd64": "x86_64"}.get(MACHINE, MACHINE)

# A sanitizer's report needs symbols, which wheels go without. The other flags shorten its build.
IS_SANITIZED = "-fsanitize" in os.environ.get("CFLAGS", "")
DEBUG_FLAGS = ["-g1", "-O1", "--param=asan-instrumentation-with-call-threshold=0"] if IS_SANITIZED else ["-g0"]
# Pages that hold only code would pad each module by 6 KB, and take two more mappings to load.
LINK_FLAGS = [] if IS_SANITIZED or "linux" not in PLATFORM else ["-s", "-Wl,-z,noseparate-code"]
if PLATFORM == "linux-aarch64":
    LINK_FLAGS.append("-Wl,-z,max-page-size=65536")

# A kernel module's Python side runs once per plan, so it can do without Cython's bulky shortcuts.
# Without that for strings, Cython 3.3 fails to find a module's Python globals: declare them `cdef object`.
SHORTCUTS = "USE_PYLONG_INTERNALS", "USE_UNICODE_INTERNALS", "USE_TYPE_SLOTS", "USE_EXC_INFO_STACK", "FAST_THREAD_STATE"
KERNEL_FLAGS = [f"-DCYTHON_{shortcut}=0" for shortcut in SHORTCUTS]
if not IS_SANITIZED:
    KERNEL_FLAGS += ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]  # No exception passes through a kernel.
# Built for speed, the scalar tier takes twice as long to compile, and longer than any other.
SPARE_TIER_FLAGS = ["-Os"]

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
    "always_allow_keywords": False,  # So a function of one argument, as an entry is, needs no parser.
    "freethreading_compatible": True,
}


def listed(variable: str) -> list[str]:
    return [name for name in os.environ.get(variable, "").split(",") if name]


def kernel_sources(pattern: str = "*") -> set[Path]:
    """The modules whose name, or whose family's, matches."""
    return {*KERNELS.glob(f"*/{pattern}.pyx"), *KERNELS.glob(f"{pattern}/*.pyx")}


def chosen_sources() -> list[Path]:
    matches = {pattern: kernel_sources(pattern) for pattern in listed("ACL_FAMILIES") or ["*"]}
    if unknown := [pattern for pattern, found in matches.items() if not found]:
        sys.exit(f"ACL_FAMILIES has {', '.join(unknown)}, but {KERNELS} has no such family or module")
    return sorted(UNTIERED.union(*matches.values()))


def chosen_builds(modules: list[str]) -> dict[str, list[str]]:
    """The tiers to compile each module for."""
    possible = tiers_of(ARCHITECTURE)
    wanted = listed("ACL_TIERS") or possible
    if wanted == ["native"]:
        best = native_tier()
        return {module: [tier] if (tier := table.compiling_tier(module, best)) else [] for module in modules}
    if unknown := [tier for tier in wanted if tier not in possible]:
        sys.exit(f"ACL_TIERS has {', '.join(unknown)}, but the tiers of {ARCHITECTURE} are {', '.join(possible)}")
    return {module: [tier for tier in wanted if table.TIERS[tier].compiles(module)] for module in modules}


def is_spare(tier: str) -> bool:
    """Where an architecture has vector tiers, the scalar one serves only tests and x86 CPUs without SSE4.1."""
    return tier == "scalar" and tiers_of(ARCHITECTURE) != ["scalar"]


def headers_of(source: Path, found: set[Path]) -> set[Path]:
    """The project's headers that a C file includes, directly or not."""
    for name in re.findall(r'^\s*#\s*include "([^"]+)"', source.read_text(encoding="utf-8"), re.MULTILINE):
        for header in {source.parent / name, KERNELS / name} - found:
            if header.is_file() and KERNELS in header.parents:
                found.add(header)
                headers_of(header, found)
    return found


def extension(name: str, source: Path, headers: set[Path], flags: list[str]) -> Extension:
    return Extension(
        name,
        [str(source)],
        include_dirs=[str(KERNELS), np.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_22_API_VERSION"), ("CYTHON_CLINE_IN_TRACEBACK", "0")],
        extra_compile_args=[*flags, *DEBUG_FLAGS],
        extra_link_args=LINK_FLAGS,
        libraries=["m"],
        depends=sorted(map(str, headers)),
    )


def forget_other_settings() -> None:
    """Cython looks only at the age of a module's sources, so what it made with other settings must be deleted."""
    stamp, settings = GENERATED / "settings", f"{DIRECTIVES}\n{Path(layouts.__file__).read_text(encoding='utf-8')}"
    if not stamp.is_file() or stamp.read_text(encoding="utf-8") != settings:
        shutil.rmtree(GENERATED, ignore_errors=True)
        GENERATED.mkdir(parents=True)
        stamp.write_text(settings, encoding="utf-8")


def extensions() -> list[Extension]:
    if tiers_of(ARCHITECTURE) == ["scalar"]:
        warnings.warn(f"acl has no vector kernels for {PLATFORM}, so it will be slow there", stacklevel=1)
    sources = chosen_sources()
    builds = chosen_builds([path.stem for path in sources])
    modules = [Extension(".".join(path.with_suffix("").parts), [str(path)]) for path in sources]
    workers = CPUS if CPUS > 1 and sys.platform == "linux" else 0
    if workers:
        multiprocessing.set_start_method("fork", force=True)  # Workers must inherit `layouts`.
    gc.set_threshold(100_000)  # Cython makes many objects and little garbage.
    layouts.install()
    forget_other_settings()
    generated = cythonize(
        modules, build_dir=str(GENERATED), compiler_directives=DIRECTIVES, nthreads=workers, quiet=True
    )
    built = []
    for path, module in zip(sources, generated, strict=True):
        source = Path(module.sources[0])
        headers = headers_of(source, set())
        if path in UNTIERED:
            built.append(extension(module.name, source, headers, BASELINE_FLAGS))
            continue
        for tier in builds[path.stem]:
            flags = [*compile_flags(tier), *KERNEL_FLAGS, *(SPARE_TIER_FLAGS if is_spare(tier) else [])]
            built.append(extension(f"acl._kernels.{tier}.{path.stem}", source, headers, flags))
    # The largest first, so that no core is left alone with one at the end.
    return sorted(built, key=lambda module: -os.path.getsize(module.sources[0]))


def remove_stale_modules(root: Path) -> None:
    """Deletes what an earlier build made of a module that is gone, or that its tier no longer compiles."""
    modules = {path.stem for path in kernel_sources() - UNTIERED}
    for name, tier in table.TIERS.items():
        for path in (root / KERNELS / name).glob("*.so"):
            module = path.name.partition(".")[0]
            if module not in modules or not tier.compiles(module):
                path.unlink()


class BuildTiers(build_ext):
    """Compiles in parallel. The tiers share a source file, so each has a folder of its own for the objects."""

    def build_extensions(self) -> None:
        remove_stale_modules(Path(self.build_lib))
        with ThreadPoolExecutor(CPUS) as workers:
            list(workers.map(self.build_apart, self.extensions))

    def build_apart(self, module: Extension) -> None:
        command = copy.copy(self)
        command.build_temp = os.path.join(self.build_temp, module.name.split(".")[-2])
        command.build_extension(module)

    def copy_extensions_to_source(self) -> None:
        remove_stale_modules(Path())
        for module in self.extensions:
            Path(*module.name.split(".")[:-1]).mkdir(exist_ok=True)
        super().copy_extensions_to_source()


if __name__ == "__main__":
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildTiers})
