"""examples/scanner.py, as a user runs it."""

import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

EXAMPLE = Path(__file__).parents[2] / "examples/scanner.py"


def run(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True, timeout=120)


def corners(done):
    return np.reshape([int(number) for number in re.findall(r"\d+", done.stdout)], (4, 2))


def test_the_made_up_page_is_found():
    np.testing.assert_allclose(corners(run()), [(230, 60), (610, 100), (660, 660), (150, 620)], atol=2)


def test_a_photographed_page_comes_out_flat(tmp_path):
    page = np.full((400, 300), 230, "uint8")
    page[100:104, 30:270] = page[150:350, 60:64] = 30
    slanted = np.float32([(150, 40), (420, 90), (400, 470), (60, 400)])
    matrix = cv2.getPerspectiveTransform(np.float32([(0, 0), (299, 0), (299, 399), (0, 399)]), slanted)
    Image.fromarray(cv2.warpPerspective(page, matrix, (500, 520), borderValue=60)).convert("RGB").save(
        tmp_path / "a.jpg"
    )
    np.testing.assert_allclose(corners(run(tmp_path / "a.jpg", tmp_path / "page.png")), slanted, atol=2)
    ink = np.asarray(Image.open(tmp_path / "page.png").resize((300, 400)))[8:-8, 8:-8] < 128
    assert (ink != (page[8:-8, 8:-8] < 128)).mean() < 0.01 and ink[92:96].any(0).mean() > 0.8
    assert "exists already" in run(tmp_path / "a.jpg", tmp_path / "page.png").stderr


def test_no_page_is_reported(tmp_path):
    Image.new("L", (64, 64)).save(tmp_path / "dark.png")
    done = run(tmp_path / "dark.png")
    assert done.returncode == 1 and "found no page" in done.stderr
