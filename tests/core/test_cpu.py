"""The table of tiers, and what is read of the CPU."""

import pytest

from acl.runtime import caches, cpu
from acl.runtime.tiers import TIERS, compiling_tier, runnable
from support.pages import ROOT


def test_a_tier_needs_all_that_its_base_does():
    bases = [(tier, TIERS[tier.base]) for tier in TIERS.values() if tier.base]
    assert bases and all(set(base.needs) < set(tier.needs) for tier, base in bases)


def test_the_table_names_only_modules_that_exist():
    modules = {path.stem for path in ROOT.glob("acl/_kernels/*/*.pyx")}
    named = {module for tier in TIERS.values() for module in (*(tier.only or ()), *tier.omits)}
    assert named - modules == set()


def test_a_module_comes_from_the_highest_tier_that_compiles_it():
    assert [compiling_tier(module, "avx512vnni") for module in ("gemm", "unary", "copy")] == [
        "avx512vnni",
        "avx512",
        "avx2",
    ]
    assert compiling_tier("depthwise_words", "neon") is None


def test_one_missing_feature_rules_a_tier_out():
    assert runnable(TIERS["avx2"].needs) == ["scalar", "sse41", "avx2"]
    assert runnable(set(TIERS["avx512vnni"].needs) - {"f16c"}) == ["scalar", "sse41"]


def test_a_base_that_is_built_in_part_is_not_available(monkeypatch):
    built = {"avx2": {"copy"}, "avx512": {"unary"}, "avx512vnni": {"gemm"}}
    monkeypatch.setattr(cpu, "_modules_of", lambda tier: built.get(tier, set()))
    assert cpu._installed(runnable(TIERS["avx512vnni"].needs)) == ("avx512vnni",)


@pytest.mark.parametrize(
    ("siblings", "listed", "kilobytes"),
    [
        ("00,00000101", ["1 Data 48K 0101", "1 Instruction 32K 0101", "2 Unified 1280K 0101"], (48, 1024)),
        ("1", ["1 Instruction 48K 1", "1 Data 32K 1", "2 Unified 1024K f", "3 Unified 8192K f"], (32, 256)),
        ("1", ["1 Data 64K 1", "2 Unified unknown 1"], (64, 512)),
        ("1", [], (32, 512)),
    ],
    ids=["two threads a core", "a shared second level", "a size that is no number", "nothing"],
)
def test_cache_sizes_are_one_cores_share(tmp_path, siblings, listed, kilobytes):
    files = {"topology/thread_siblings": siblings}
    for index, cache in enumerate(listed):
        names = (f"cache/index{index}/{name}" for name in ("level", "type", "size", "shared_cpu_map"))
        files |= zip(names, cache.split(), strict=True)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert caches.bounded(caches.of_linux(tmp_path)) == tuple(size << 10 for size in kilobytes)


def test_a_module_that_is_not_built_says_how_to_build_it():
    with pytest.raises(ImportError, match="make build"):
        cpu._module(cpu.tier_of("unary"), "absent")
