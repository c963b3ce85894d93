"""The examples that run models, as a user runs them. Two download theirs from Hugging Face."""

import subprocess
import sys
from pathlib import Path

import pytest
from dask.distributed import LocalCluster
from PIL import Image
from skimage import data

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, *arguments):
    done = subprocess.run([sys.executable, EXAMPLES / example, *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return [line.split(maxsplit=1) for line in done.stdout.splitlines()]


def test_classify_knows_the_cat():
    assert run("classify.py")[0][1] == "285  Egyptian cat"


def test_classify_takes_a_photograph(tmp_path):
    Image.fromarray(data.coffee()).save(path := tmp_path / "coffee.JPG")
    assert run("classify.py", path)[0][1] == "967  espresso"


@pytest.mark.parametrize("options", [[], ["--int8"]])
def test_similarity_ranks_by_meaning(options):
    _, closest, _, furthest = run("similarity.py", *options)
    assert closest[1].startswith("The kitten") and float(closest[0]) > 0.55
    assert furthest[1].startswith("Interest rates") and float(furthest[0]) < 0.15


def check_movement(lines):
    assert lines[0][1].endswith("with 1 acl thread per task")
    assert lines[1] == ["40", "of 120 frames have movement"]
    assert [count for count, _ in lines[2:]] == ["10"] * 4


def test_cluster_on_this_machine():
    check_movement(run("cluster.py", "--frames", "120"))


def test_cluster_at_an_address():
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        check_movement(run("cluster.py", cluster.scheduler_address, "--frames", "120"))
