"""What the command does with NumPy alone."""

import json
import subprocess
import sys

import numpy as np
import pytest

import acl
from acl.cli import main
from acl.cli.labels import Labels
from support import onnx_files as write

WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(onnx=None, PIL=None, tqdm=None)
runpy.run_module("acl", run_name="__main__")
"""


def without_extras(*arguments):
    return subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS, *arguments], capture_output=True, text=True)


def test_info_describes_the_machine():
    done = without_extras("info")
    assert done.returncode == 0
    rows = {key: rest for key, *rest in map(str.split, done.stdout.splitlines())}
    assert rows["acl"] == [acl.__version__]
    assert rows["features"] == list(acl.cpu_info().features)
    assert rows["tier"][0] in acl.cpu_info().available and int(rows["threads"][0]) >= 1


def test_info_as_json(capsys):
    assert main(["info", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["tier"] == acl.cpu_info().isa


def test_only_photographs_need_an_extra(tmp_path):
    model, x = tmp_path / "model.onnx", tmp_path / "x.npy"
    model.write_bytes(write.model(write.graph([write.node("Neg", "x")], [write.value("x", "float32", [1])])))
    np.save(x, np.float32([7]))
    assert without_extras("run", model, x).stdout.split()[-1] == "-7"
    done = without_extras("run", model, x.rename(tmp_path / "x.png"))
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "pip install" in done.stderr


@pytest.mark.parametrize(
    "line",
    ["", "train", "run", "info a b", "run m x --top 0", "run m --mean 1,2", "run m --crop 1e-320", "bench m --fast"],
)
def test_wrong_options_give_one_line(line, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "tench, Tinca\ncafé\n"),
        ("labels.TXT", "\r\n tench, Tinca \r\n\r\ncafé\r\n\x1a"),
        ("labels", "tench,\xa0Tinca\0\rcafé"),
        ("numbered.txt", "1  café\n0  tench, Tinca\n"),
        ("numbered.csv", "0,tench, Tinca\r\n1: café"),
        ("labels.json", '["tench, Tinca", "café"]'),
        ("config.JSON", '{"id2label": {"1": "café", "0": "tench, Tinca"}}'),
    ],
)
def test_labels_as_people_save_them(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert Labels(tmp_path / name).of(2) == ["tench, Tinca", "café"]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", "café\n".encode("cp1252"), "save it as UTF-8"),
        ("a.json", b'{"1": "cat"}', "has none for 0"),
        ("a.json", b'["cat", null]', "has none for 1"),
        ("a.json", b'"cat"', "a list of names"),
        ("a.json", b'["cat",\n"dog" "cow"]', "line 2"),
        ("a.txt", b"1 cat\n2 dog\n3 cow", "line 3: '3 cow' is past the model's classes"),
        ("a.txt", b"0 cat\n\n0 dog", "line 3: '0 dog' repeats a number"),
        ("a.txt", b"id name\n0 cat\n2 cow", "line 1: 'id name' has no number"),
    ],
)
def test_unclear_labels_are_refused(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(acl.Error, match=cause):
        Labels(tmp_path / name).of(3)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("2 cat\n0 person", ["person", None, "cat"]),
        ("0 person\n1\n2 cat", ["person", None, "cat"]),
        ("30 km/h\n50 km/h\nstop", ["30 km/h", "50 km/h", "stop"]),
        ("???\na\n???\nc", ["a", "???", "c"]),
        ("2\n1\n0", ["2", "1", "0"]),
    ],
)
def test_numbers_in_labels(tmp_path, text, names):
    (tmp_path / "a.txt").write_text(text)
    assert Labels(tmp_path / "a.txt").of(3) == names
