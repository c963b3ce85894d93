import re

import pytest

from support.compiler import COMPILABLE_TIERS, KERNELS, compile_c

HEADERS = sorted(str(path.relative_to(KERNELS)) for path in KERNELS.rglob("*.h"))
# An instruction set's header needs its tier. Any other is compiled for the lowest vector tier, which is the quickest.
OWN_TIERS = {f"simd/{tier}.h": tier for tier in ("scalar", "sse41", "avx2", "avx512", "neon")} | {"simd/x86.h": "sse41"}


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_compiles_alone(header):
    tier = OWN_TIERS.get(header, COMPILABLE_TIERS[:2][-1])
    if tier not in COMPILABLE_TIERS:
        pytest.skip("it is for another architecture")
    done = compile_c(f'#include "{header}"\n', tier, "-fsyntax-only", "-Wno-unused")
    assert done.returncode == 0, done.stderr


def test_only_one_header_reads_the_macros_of_the_build():
    """Elsewhere a misspelt or missing one would silently count as false."""
    sources = [path for suffix in ("h", "pxd", "pyx") for path in KERNELS.rglob(f"*.{suffix}")]
    readers = [path.name for path in sources if re.search(r"\bACL_(CPU|TIER)_", path.read_text("utf-8"))]
    assert readers == ["features.h"]
