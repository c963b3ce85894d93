"""Builds the compiled modules: each kernel family is cythonized once, and compiled once per tier.

ACL_TIERS and ACL_FAMILIES (comma-separated) choose what to build, for example while working on one kernel.
"""

import os
import re
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = Path("acl/_kernels")
INCLUDE = KERNELS / "include"

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mtune=skylake-avx512"]
TIER_FLAGS = {
    "scalar": ["-fno-tree-vectorize", "-fno-tree-slp-vectorize"],
    "sse41": ["-msse4.1"],
    "avx2": [*AVX2, "-mtune=skylake"],
    "avx512": AVX512,
    "avx512vnni": [*AVX512, "-mavx512vnni"],
    "neon": [],
    "neondot": ["-march=armv8.2-a+dotprod+fp16"],
}
if os.environ.get("ACL_EMULATE_VNNI"):  # For testing that tier on a CPU that has only AVX-512.
    TIER_FLAGS["avx512vnni"] = [*AVX512, "-DACL_EMULATE_VNNI"]
ARM_TIERS = "scalar,neon,neondot"
DEFAULT_TIERS = {"x86_64": "scalar,sse41,avx2,avx512,avx512vnni", "aarch64": ARM_TIERS, "arm64": ARM_TIERS}

# Exact results need IEEE arithmetic as written, whatever CFLAGS says.
COMMON_FLAGS = [
    *("-O2", "-g0", "-fwrapv", "-fno-strict-aliasing", "-fvisibility=hidden"),
    *("-fno-fast-math", "-ffp-contract=off", "-fno-math-errno"),
]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
    "freethreading_compatible": True,
}


def chosen(variable: str, default: str) -> list[str]:
    return (os.environ.get(variable) or default).split(",")


def gains_from(family: Path, tier: str) -> bool:
    """A family says in a comment which of the upper tiers make it faster. On the others it runs a lower tier's build."""
    source = family.read_text(encoding="utf-8")
    if tier in ("avx512vnni", "neondot"):
        return "# acl: dot-product tiers" in source
    return tier != "avx512" or "# acl: no avx512" not in source


def headers_of(source: Path, found: set[Path]) -> set[Path]:
    """The project's headers that a C file includes, directly or not."""
    for name in re.findall(r'^\s*#\s*include "([^"]+)"', source.read_text(encoding="utf-8"), re.MULTILINE):
        for header in {source.parent / name, INCLUDE / name} - found:
            if header.is_file() and INCLUDE in header.parents:
                found.add(header)
                headers_of(header, found)
    return found


def extension(name: str, source: str, flags: list[str]) -> Extension:
    return Extension(
        name,
        [source],
        include_dirs=[str(INCLUDE), np.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_22_API_VERSION"), ("CYTHON_CLINE_IN_TRACEBACK", "0")],
        extra_compile_args=[*COMMON_FLAGS, *flags],
        extra_link_args=["-s"] if "linux" in sysconfig.get_platform() else [],
        libraries=["m"],
        depends=sorted(map(str, headers_of(Path(source), set()))),
    )


def extensions() -> list[Extension]:
    tiers = chosen("ACL_TIERS", DEFAULT_TIERS.get(sysconfig.get_platform().rpartition("-")[2], "scalar"))
    families = [path for name in chosen("ACL_FAMILIES", "*") for path in sorted(KERNELS.glob(f"families/{name}.pyx"))]
    sources = [*sorted(KERNELS.glob("*.pyx")), *families]
    modules = [Extension(".".join(path.with_suffix("").parts), [str(path)]) for path in sources]
    generated = cythonize(modules, build_dir="build/cython", compiler_directives=DIRECTIVES, quiet=True)
    built = []
    for path, module in zip(sources, generated, strict=True):
        if path not in families:
            built.append(extension(module.name, module.sources[0], []))
            continue
        for tier in tiers:
            if gains_from(path, tier):
                flags = [f"-DACL_TIER_{tier.upper()}", *TIER_FLAGS[tier]]
                built.append(extension(f"acl._kernels.{tier}.{path.stem}", module.sources[0], flags))
    return built


class BuildTiers(build_ext):
    """Compiles in parallel. The tiers share a source file, so each module gets a folder of its own for the object."""

    def build_extensions(self) -> None:
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        compile_in = self.compiler.compile

        def compile_apart(
            sources: list[str], output_dir: str, extra_postargs: list[str], **options: object
        ) -> list[str]:
            tier = next((flag for flag in extra_postargs if flag.startswith("-DACL_TIER_")), "-Dbaseline")[2:]
            return compile_in(sources, os.path.join(output_dir, tier), extra_postargs=extra_postargs, **options)

        self.compiler.compile = compile_apart
        with ThreadPoolExecutor(cpus) as workers:
            list(workers.map(self.build_extension, self.extensions))

    def copy_extensions_to_source(self) -> None:
        for module in self.extensions:
            Path(*module.name.split(".")[:-1]).mkdir(exist_ok=True)
        super().copy_extensions_to_source()


if __name__ == "__main__":
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildTiers})
