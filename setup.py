"""Builds the compiled modules: each kernel family is cythonized once, and compiled once per tier.

ACL_TIERS and ACL_FAMILIES (comma-separated) choose what to build, for example while working on one kernel.
"""

import os
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))  # Build front ends leave it out.
from tools.tiers import BASELINE_FLAGS, TIERS, compile_flags

KERNELS = Path("acl/_kernels")
SCHEDULER = KERNELS / "scheduler"
PLATFORM = sysconfig.get_platform()
CPUS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

# A sanitizer's report needs symbols, which wheels go without. The other flags shorten its build.
IS_SANITIZED = "-fsanitize" in os.environ.get("CFLAGS", "")
DEBUG_FLAGS = ["-g1", "-O1", "--param=asan-instrumentation-with-call-threshold=0"] if IS_SANITIZED else ["-g0"]
LINK_FLAGS = [] if IS_SANITIZED or "linux" not in PLATFORM else ["-s"]
if PLATFORM == "linux-aarch64":
    LINK_FLAGS.append("-Wl,-z,max-page-size=65536")

# A family's Python side runs once per plan, so it can do without Cython's bulky shortcuts.
SHORTCUTS = "USE_PYLONG_INTERNALS", "USE_UNICODE_INTERNALS", "USE_TYPE_SLOTS", "USE_EXC_INFO_STACK", "FAST_THREAD_STATE"
FAMILY_FLAGS = [f"-DCYTHON_{shortcut}=0" for shortcut in SHORTCUTS]

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
    "freethreading_compatible": True,
}


def chosen(variable: str, default: list[str]) -> list[str]:
    return os.environ[variable].split(",") if os.environ.get(variable) else default


def gains_from(family: Path, tier: str) -> bool:
    """A family says in a comment which tiers make it faster. On the others a lower tier's build runs, or none."""
    source = family.read_text(encoding="utf-8")
    if tier in ("avx512vnni", "neondot"):
        return "# acl: dot-product tiers" in source
    return not any(tier in tiers.split() for tiers in re.findall(r"# acl: no (.+)", source))


def headers_of(source: Path, found: set[Path]) -> set[Path]:
    """The project's headers that a C file includes, directly or not."""
    for name in re.findall(r'^\s*#\s*include "([^"]+)"', source.read_text(encoding="utf-8"), re.MULTILINE):
        for header in {source.parent / name, KERNELS / name} - found:
            if header.is_file() and KERNELS in header.parents:
                found.add(header)
                headers_of(header, found)
    return found


def adjust_converters(source: Path) -> None:
    """Amends Cython's conversions from a dict to a struct, in the C that it has generated."""
    text = original = source.read_text(encoding="utf-8")
    # They run once per plan. Optimised for speed, they would be a fifth of the build.
    converters = r"(?m)^static (?=(struct \w+|int) (__pyx_convert__from_py|__Pyx_carray_from_py))"
    text = re.sub(converters, "static __attribute__((cold, noinline)) ", text)
    # On an error they return an unset struct, which nobody reads. GCC sees through Cython's own disguise for it.
    text = text.replace(
        "initialize(void* ptr) { (void)ptr; }", 'initialize(void* ptr) { __asm__("" :: "r"(ptr) : "memory"); }'
    )
    if text != original:
        source.write_text(text, encoding="utf-8")


def extension(name: str, source: str, flags: list[str]) -> Extension:
    return Extension(
        name,
        [source],
        include_dirs=[str(KERNELS), np.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_22_API_VERSION"), ("CYTHON_CLINE_IN_TRACEBACK", "0")],
        extra_compile_args=[*flags, *DEBUG_FLAGS],
        extra_link_args=LINK_FLAGS,
        libraries=["m"],
        depends=sorted(map(str, headers_of(Path(source), set()))),
    )


def extensions() -> list[Extension]:
    tiers = chosen("ACL_TIERS", TIERS.get(PLATFORM.rpartition("-")[2], ["scalar"]))
    wanted = {path for name in chosen("ACL_FAMILIES", ["*"]) for path in KERNELS.glob(f"*/{name}.pyx")}
    families = sorted(path for path in wanted if path.parent != SCHEDULER)
    sources = [*sorted(SCHEDULER.glob("*.pyx")), *families]
    modules = [Extension(".".join(path.with_suffix("").parts), [str(path)]) for path in sources]
    workers = CPUS if CPUS > 1 and sys.platform == "linux" else 0  # Elsewhere a worker would run the build again.
    generated = cythonize(
        modules, build_dir="build/cython", compiler_directives=DIRECTIVES, nthreads=workers, quiet=True
    )
    built = []
    for path, module in zip(sources, generated, strict=True):
        if path not in families:
            built.append(extension(module.name, module.sources[0], BASELINE_FLAGS))
            continue
        adjust_converters(Path(module.sources[0]))
        for tier in tiers:
            if gains_from(path, tier):
                flags = [*compile_flags(tier), *FAMILY_FLAGS]
                built.append(extension(f"acl._kernels.{tier}.{path.stem}", module.sources[0], flags))
    return built


class BuildTiers(build_ext):
    """Compiles in parallel. The tiers share a source file, so each module gets a folder of its own for the object."""

    def build_extensions(self) -> None:
        compile_in = self.compiler.compile

        def compile_apart(
            sources: list[str], output_dir: str, extra_postargs: list[str], **options: object
        ) -> list[str]:
            tier = next((flag for flag in extra_postargs if flag.startswith("-DACL_TIER_")), "-Dbaseline")[2:]
            return compile_in(sources, os.path.join(output_dir, tier), extra_postargs=extra_postargs, **options)

        self.compiler.compile = compile_apart
        with ThreadPoolExecutor(CPUS) as workers:
            list(workers.map(self.build_extension, self.extensions))

    def copy_extensions_to_source(self) -> None:
        for module in self.extensions:
            Path(*module.name.split(".")[:-1]).mkdir(exist_ok=True)
        super().copy_extensions_to_source()


if __name__ == "__main__":
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildTiers})
