"""A struct that is filled from a dict by its layout has the bytes that NumPy gives the same record."""

import importlib.util
import os
import subprocess
import sys
import sysconfig

import numpy as np
import pytest

from support.pages import ROOT

SOURCE = """
from libc.stdint cimport int16_t, uint8_t, uint64_t

cdef struct Tap:
    int16_t offset
    float[2] weights

cdef struct Whole:
    uint8_t[3] codes
    Py_ssize_t count
    Tap[2] taps
    bint clamps
    double scale
    uint64_t mask

def pack(Whole whole):
    return (<char *>&whole)[:sizeof(whole)]
"""
BUILD = """
from Cython.Compiler.Main import compile
from tools import layouts
layouts.install()
raise SystemExit(compile("sample.pyx").num_errors)
"""
TAP = np.dtype([("offset", "i2"), ("weights", "f4", 2)], align=True)
WHOLE = np.dtype(
    [("codes", "u1", 3), ("count", "p"), ("taps", TAP, 2), ("clamps", "i4"), ("scale", "f8"), ("mask", "u8")],
    align=True,
)
FIELDS = {
    "codes": b"\x00\x80\xff",
    "count": np.int64(-1),
    "taps": [{"offset": -32768, "weights": (0.1, -1)}, {"offset": 32767, "weights": [np.float32(3), 4]}],
    "clamps": 7,
    "scale": 0.1,
    "mask": 2**64 - 1,
}


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    (folder / "sample.pyx").write_text(SOURCE)
    subprocess.run([sys.executable, "-c", BUILD], cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    assert "fill_struct" in (folder / "sample.c").read_text()
    linking = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    headers = [f"-I{ROOT}/acl/_kernels", f"-I{sysconfig.get_path('include')}"]
    subprocess.run(
        ["cc", "-shared", "-fPIC", *linking, *headers, "sample.c", "-o", "sample.so"], cwd=folder, check=True
    )
    spec = importlib.util.spec_from_file_location("sample", folder / "sample.so")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.pack


def test_every_kind_of_member_is_filled(pack):
    taps = [(-32768, (0.1, -1)), (32767, (3, 4))]
    assert np.frombuffer(pack(FIELDS), WHOLE) == np.array([((0, 128, 255), -1, taps, 1, 0.1, 2**64 - 1)], WHOLE)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"codes": [0, 0, 256]}, OverflowError),
        ({"codes": [0, 0, -1]}, OverflowError),
        ({"mask": 2**64}, OverflowError),
        ({"taps": [{"offset": 32768, "weights": (0, 0)}] * 2}, OverflowError),
        ({"taps": [{"offset": 0}] * 2}, ValueError),
        ({"codes": [0, 0]}, IndexError),
        ({"codes": [0, 0, 0, 0]}, IndexError),
        ({"count": 1.5}, TypeError),
        ({"mask": "1"}, TypeError),
        ({"scale": None}, TypeError),
        ({"unknown": 1}, TypeError),
        ({"taps": [{"offset": 0, "weights": (0, 0), "unknown": 1}] * 2}, TypeError),
        ({"codes": np.uint8([0, 1, 2])}, TypeError),
    ],
)
def test_a_value_that_does_not_fit_is_refused(pack, change, error):
    with pytest.raises(error):
        pack(FIELDS | change)
