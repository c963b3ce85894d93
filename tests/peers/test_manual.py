"""The manual's pages that need an extra, the demo, and living in one process with the peers."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support.pages import PAGES, ROOT, needs_extras, run_examples


@pytest.mark.parametrize("page", [page for page in PAGES if needs_extras(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_adding_an_operator_works_as_the_page_says(tmp_path):
    for name in ("acl", "tests", "tools"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    page = (ROOT / "docs/adding-an-operator.md").read_text("utf-8")
    for path, code in re.findall(r"`((?:acl|tests)/\S+)`[^\n]*\n\n```\w+\n(.*?)```", page, re.DOTALL):
        with (tmp_path / path).open("a") as file:
            file.write(f"\n\n{code}")
    only_scalar = dict.fromkeys(("ACL_TIERS", "ACL_TEST_TIERS", "ACL_ISA"), "scalar")
    variables = os.environ | only_scalar | {"ACL_FAMILIES": "unary", "PYTHONPATH": "."}
    for command in (
        "setup.py -q build_ext --inplace",
        "-m pytest -q tests/operators/elementwise/test_unary.py -k softsign",
    ):
        subprocess.run([sys.executable, *command.split()], cwd=tmp_path, env=variables, check=True)


def demo(folder, *arguments):
    command = [sys.executable, ROOT / "examples/difference.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_demo_paints_what_differs_and_overwrites_nothing(tmp_path):
    assert "qu8_sub" in demo(tmp_path).stdout
    kept = (tmp_path / "heatmap.png").read_bytes()

    first = np.full((64, 64), 100, "uint8")
    second = first.copy()
    second[8:16, 40:48] = 250
    Image.fromarray(first).save(tmp_path / "a.PNG")
    Image.fromarray(second).convert("RGBA").save(tmp_path / "b.png")
    assert demo(tmp_path, "a.PNG", "b.png").returncode == 0
    row, column = np.unravel_index(np.asarray(Image.open(tmp_path / "heatmap-2.png"))[..., 1].argmax(), first.shape)
    assert (row // 8, column // 8) == (1, 5)
    assert (tmp_path / "heatmap.png").read_bytes() == kept

    refused = demo(tmp_path, "a.PNG", "heatmap.png")
    assert refused.returncode == 1 and "one size" in refused.stderr and "Traceback" not in refused.stderr


@pytest.mark.parametrize("order", ["acl, torch, cv2", "cv2, torch, acl"])
def test_the_peers_import_in_any_order(order):
    script = f"""
import numpy as np, {order}
x = np.ones((2000, 2000), "float32")
for _ in range(2):
    assert (acl.add(x, x) == 2).all() and (cv2.add(x, x) == 2).all() and (torch.from_numpy(x) * 2 == 2).all()
assert (acl.add(torch.ones(3), torch.ones(3)) == 2).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
