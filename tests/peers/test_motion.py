"""examples/motion.py, as a user runs it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples/motion.py"


def run(*arguments, stream=b""):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], input=stream, capture_output=True, timeout=120)


def reports(done):
    return [[int(number) for number in re.findall(rb"\d+", line)] for line in done.stdout.splitlines()]


def test_each_made_up_square_is_followed():
    wanted = []
    for frame in range(10, 20):
        left = (frame - 10) * 640 // 12
        wanted += [[frame, left, 120, left + 60, 180], [frame, 580 - left, 240, 640 - left, 300]]
    found = reports(run())
    assert [frame for frame, *_ in found] == [frame for frame, *_ in wanted]
    np.testing.assert_allclose(found, wanted, atol=8)


def test_a_stream_with_padded_rows():
    frames = np.full((3, 72, 80), 100, "uint8")
    frames[1, :, 64:] = frames[1, 48:] = 0  # Neither padding nor colour is motion.
    frames[2, 16:32, 24:48] = 150
    assert reports(run("-", "--size", "64", "48", "--stride", "80", stream=frames.tobytes())) == [[2, 24, 16, 48, 32]]


def test_a_wrong_size_is_reported():
    done = run("-", "--size", "64", "48", stream=bytes(5000))
    assert done.returncode == 1
    assert b"the last frame has 392 of 4608 bytes" in done.stderr
