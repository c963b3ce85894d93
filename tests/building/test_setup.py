"""What setup.py chooses to build. Nothing here compiles a module."""

import os
import platform
import runpy
import sys

import pytest

import acl
from support.pages import ROOT


@pytest.fixture
def load_setup(monkeypatch):
    def load(**variables):
        others = {name: value for name, value in os.environ.items() if not name.startswith(("ACL_", "ARCHFLAGS"))}
        monkeypatch.setattr(os, "environ", others | variables)
        monkeypatch.setattr(sys, "path", [*sys.path])
        monkeypatch.chdir(ROOT)
        return runpy.run_path("setup.py")

    return load


@pytest.mark.parametrize(("machine", "best"), [("arm64", "neoni8mm"), ("x86_64", "avx512vnni")])
def test_a_universal2_python_builds_its_machines_tiers(load_setup, monkeypatch, machine, best):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr("sysconfig.get_platform", lambda: "macosx-11.0-universal2")
    setup = load_setup()
    assert setup["chosen_builds"](["gemm"])["gemm"][-1] == best
    assert os.environ["ARCHFLAGS"] == f"-arch {machine}"
    assert os.environ["_PYTHON_HOST_PLATFORM"] == f"macosx-11.0-{machine}"


def test_native_is_the_tier_that_this_cpu_chooses(load_setup):
    assert load_setup(ACL_TIERS="native")["chosen_builds"](["gemm"]) == {"gemm": [acl.cpu_info().available[-1]]}


def test_a_misspelt_name_stops_the_build(load_setup):
    setup = load_setup(ACL_TIERS="avx3", ACL_FAMILIES="poling")
    with pytest.raises(SystemExit, match="avx3"):
        setup["chosen_builds"](["gemm"])
    with pytest.raises(SystemExit, match="poling"):
        setup["chosen_sources"]()
