"""A process imports only what it uses, and the light classes that make that quick behave like the standard ones."""

import ast
import copy
import importlib.util
import inspect
import pickle
import py_compile
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest

import acl
from acl.core.records import NamedTuple
from acl.graph.network import definitions
from support import onnx_files as write


def printed_by(script, *arguments):
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_model_imports_only_what_it_needs(tmp_path):
    nodes = [write.node("Conv", "x,w", "c"), write.node("Relu", "c", "r"), write.node("Conv", "r,d", "y", group=8)]
    weights = {"w": np.ones((8, 8, 3, 3), "float32"), "d": np.ones((8, 1, 3, 3), "float32")}
    body = write.graph(nodes, [write.value("x", "float32", (1, 8, 9, 9))], constants=weights)
    (tmp_path / "m.onnx").write_bytes(write.model(body, {"": 21}))
    script = """if True:
        import sys, numpy as np
        before = set(sys.modules)
        import acl
        assert acl.load(sys.argv[1]).run(np.ones((1, 8, 9, 9), "float32"))["y"].max() == 72 * 9
        print(*set(sys.modules) - before)"""
    imported = printed_by(script, tmp_path / "m.onnx")
    assert "acl.operators.convolution.operator" in imported
    families = ("attention", "detection", "images", "narrow", "normalization", "pooling", "recurrent", "reduction")
    unused = (
        *("dataclasses", "threading", "threadpoolctl", "numpy.typing", "acl.functions", "acl.cl", "acl.formats.tflite"),
        *(f"acl.operators.{name}" for name in (*families, "elementwise.logic", "convolution.transposed")),
        *(f"acl.graph.network.definitions.{name}" for name in ("attention", "control", "quantization", "tflite")),
        *(f"acl.operators.convolution.depthwise.{name}" for name in ("pairs", "words")),
        *("acl.graph.frontends.builder", "acl.graph.session"),
    )
    assert [name for name in imported if name.startswith(unused)] == []


@pytest.mark.parametrize(("package", "name"), [("acl", "conv2d"), ("acl.graph", "Session")])
def test_a_package_lists_its_names_before_they_are_imported(package, name):
    listed = printed_by(f"import {package}; print(*dir({package}))")
    assert name in listed and "lazy_exports" not in listed


def test_every_stub_is_read_as_python_reads_it():
    root = Path(acl.__file__).parents[1]
    stubs = list(root.glob("acl/**/__init__.pyi"))
    assert stubs
    for stub in stubs:
        package = importlib.import_module(".".join(stub.parent.relative_to(root).parts))
        names = [alias.asname for statement in ast.parse(stub.read_bytes()).body for alias in statement.names]
        assert dir(package) == sorted(names)
        assert all(hasattr(package, name) for name in package.__all__) and not hasattr(package, names[0][1:])


@pytest.mark.parametrize("bytecode", ["fresh", "stale", "missing", "moved", "hashed", "long", "foreign"])
def test_a_module_is_what_its_source_says(bytecode, tmp_path, monkeypatch):
    source = tmp_path / "sample.py"
    filler = "x" * (200_000 if bytecode == "long" else 1)
    source.write_text(f"filler = '{filler}'\ndef answer(): return {1 if bytecode == 'stale' else 42}")
    mode = py_compile.PycInvalidationMode["CHECKED_HASH" if bytecode == "hashed" else "TIMESTAMP"]
    shown = "elsewhere.py" if bytecode == "moved" else None
    compiled = Path(py_compile.compile(str(source), dfile=shown, invalidation_mode=mode))
    if bytecode == "stale":
        source.write_text("def answer(): return 42")
    elif bytecode == "missing":
        compiled.unlink()
    elif bytecode == "foreign":
        compiled.write_bytes(b"\0" + compiled.read_bytes()[1:16] + b"not code")
    monkeypatch.setattr(acl.core, "__path__", [str(tmp_path)])
    spec = importlib.util.find_spec("acl.core.sample")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert type(spec.loader).__module__ == "acl.core.importing"
    assert (module.answer(), module.answer.__code__.co_filename, spec.cached) == (42, str(source), str(compiled))


def test_an_install_without_sources_finds_its_packages(tmp_path):
    package = Path(acl.__file__).parent
    for file in package.rglob("*"):
        copied = tmp_path / file.relative_to(package.parent)
        if file.suffix == ".py":
            py_compile.compile(str(file), f"{copied}c")
        elif file.suffix in (".pyi", ".so"):
            copied.parent.mkdir(parents=True, exist_ok=True)
            copied.symlink_to(file)
    script = "import sys; sys.path.insert(0, sys.argv[1]); import acl; print(acl.__file__, acl.graph.Graph.__name__)"
    assert printed_by(script, tmp_path) == [str(tmp_path / "acl/__init__.pyc"), "Graph"]


def test_every_module_of_definitions_is_found():
    folder = Path(definitions.__file__).parent
    stems = {".".join(path.relative_to(folder).with_suffix("").parts) for path in folder.rglob("[a-z]*.py")}
    script = (
        "import sys; from acl.graph.network.definitions import DEFINITIONS; DEFINITIONS.names(); print(*sys.modules)"
    )
    assert {f"{definitions.__name__}.{stem}" for stem in stems} <= set(printed_by(script))


@pytest.mark.parametrize("order", ["acl, threadpoolctl", "threadpoolctl, acl"])
def test_threadpoolctl_sees_the_pool_whichever_is_imported_first(order):
    pytest.importorskip("threadpoolctl")
    script = f"import {order}; print(*(pool['user_api'] for pool in threadpoolctl.threadpool_info()))"
    assert printed_by(script).count("acl") == 1


def test_the_annotations_of_every_call_can_be_evaluated():
    exported = [getattr(acl, name) for name in acl.__all__]
    calls = [each for each in exported if inspect.isfunction(each)]
    assert calls and all("return" in typing.get_type_hints(call) for call in calls)


class Light(NamedTuple):
    first: int
    count: int = 2

    def total(self):
        return self.first + self.count


class Standard(typing.NamedTuple):
    first: int
    count: int = 2


def test_a_named_tuple_is_like_the_standard_one():
    for use in (
        lambda kind: (kind(1), kind._make([3, 4])),
        lambda kind: kind(count=3, first=4)._replace(first=5),
        lambda kind: (kind(1, 3).count, kind(1)._asdict(), kind._fields, kind.__match_args__, hash(kind(1))),
        lambda kind: [(each.name, each.default) for each in inspect.signature(kind).parameters.values()],
        lambda kind: repr(kind(1)).removeprefix(kind.__name__),
    ):
        assert use(Light) == use(Standard)
    assert pickle.loads(pickle.dumps(Light(1, 3))).total() == copy.deepcopy(Light(2)).total() == 4
    for wrong, cause in ((Light, "first"), (lambda: Light(1, 2, 3), "3"), (lambda: Light(1, first=2), "first")):
        with pytest.raises(TypeError, match=cause):
            wrong()
    with pytest.raises(TypeError, match="third"):
        Light(1)._replace(third=2)
    with pytest.raises(AttributeError):
        Light(1).first = 2
