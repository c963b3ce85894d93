"""The command on models, arrays and photographs."""

import json
import os
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import ExifTags, Image

import acl
from acl.cli import main, photographs
from support import assert_same, using_threads
from support import tflite_files as tflite

COLOURS = (
    "colours (float[n, 3, 8, 8] image) => (float[n, 3] scores) { p = GlobalAveragePool(image) scores = Flatten(p) }"
)
DIFFERENCE = "difference (float[n, m] a, float[n, m] b) => (float[n, m] d) { d = Sub(a, b) }"


def write_model(path, text):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'), path)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model("colours.onnx", COLOURS)
    write_model("difference.onnx", DIFFERENCE)
    Path("labels.txt").write_text("red\ngreen\nblue\n")
    Image.new("RGB", (30, 20), "lime").save("green.png")
    np.save("a.npy", np.float32([[5, np.inf]]))
    np.save("b.npy", np.asfortranarray([[1, 2]], ">f4"))
    with using_threads(acl.get_num_threads()):
        yield


@pytest.fixture
def command(capsys):
    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return run


def test_info(command):
    assert "'image': float32 [n, 3, 8, 8]" in command("info colours.onnx").out
    report = json.loads(command("info difference.onnx --json").out)
    assert report["outputs"] == [{"name": "d", "shape": ["n", "m"], "dtype": "float32"}]
    assert report["operators"] == {"Sub": 1}


@pytest.mark.parametrize("inputs", ["a.npy b.npy", "b=b.npy a=a.npy", "b.npy --threads 1 a=a.npy", "both.npz"])
def test_several_inputs(command, inputs):
    np.savez("both.npz", b=np.load("b.npy"), a=np.load("a.npy"))
    (report,) = json.loads(command(f"run difference.onnx {inputs} --json").out)
    assert report["outputs"]["d"] == {"dtype": "float32", "shape": [1, 2], "values": [[4, None]]}


def test_top_classes(command):
    lines = command("run colours.onnx green.png --labels labels.txt --top 2 --mean 0 --std 0.5").out.splitlines()
    assert [line.split() for line in lines] == [["green.png"], ["78.7%", "1", "green"], ["10.7%", "0", "red"]]


def test_outputs_are_never_replaced_silently(command):
    command("run difference.onnx a.npy b.npy -o out.npz")
    assert "--force" in command("run difference.onnx b.npy a.npy -o out.npz", 1).err
    command("run difference.onnx b.npy green.png -o out.npz --force", 1)
    assert_same(np.load("out.npz")["d"], np.float32([[4, np.inf]]))
    command("run difference.onnx b.npy a.npy -o out.npz --force")
    assert_same(np.load("out.npz")["d"], np.float32([[-4, -np.inf]]))
    assert not list(Path().glob(".*"))


def test_photographs_as_phones_and_scanners_save_them(command):
    levels = np.full((48, 64), 255, "uint8")
    levels[:24, :32], levels[24:, 32:] = 60, 150
    gray, exif = Image.fromarray(levels), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    clear = np.where(levels == 255, 0, levels)
    os.makedirs("photos/DCIM")
    gray.convert("RGB").rotate(90, expand=True).save("photos/DCIM/turned.JPG", exif=exif, quality=100)
    gray.rotate(90, expand=True).save("photos/turned.tif", exif=exif)
    gray.save("photos/gray.Jpeg", quality=100)
    gray.convert("CMYK").save("photos/cmyk.jpg", quality=100)
    gray.convert("P").save("photos/palette.gif")
    gray.save("photos/no suffix é", "PNG")
    Image.fromarray(levels.astype("uint16") * 257).save("photos/deep.png")
    Image.fromarray((levels.astype("uint16") * 257).astype(">u2")).save("photos/deep.TIFF")
    Image.fromarray(np.dstack([clear] * 3 + [(clear > 0) * np.uint8(255)])).save("photos/rgba.png")
    Image.fromarray(clear).convert("P").save("photos/clear palette.png", transparency=0)
    for stray in ("notes.txt", "Thumbs.db", "._gray.Jpeg"):
        Path("photos", stray).write_text("not a photograph")
    Path("photos/clip.mpg").write_bytes(b"\0\0\1\xb3\x14\0\xf0" + bytes(99))
    write_model(
        "pixels.onnx", "pixels (uint8[1, h, w, 3] image) => (uint8[1, h, w, 3] same) { same = Identity(image) }"
    )

    errors = command("run pixels.onnx photos --size 48x64 -o out.npz").err
    assert errors.splitlines() == [f"acl: skipped photos/{name}" for name in ("Thumbs.db", "clip.mpg", "notes.txt")]
    with np.load("out.npz") as saved:
        assert len(saved) == 10 and "photos/DCIM/turned.JPG/same" in saved
        for name, pixels in saved.items():
            assert abs(pixels[0] - levels[..., None].astype(int)).max() <= 2, name


def test_a_gray_model_and_a_crop(command):
    levels = np.zeros((40, 80), "uint8")
    levels[10:30, 30:50] = 255
    Image.fromarray(levels).save("square.png")
    write_model("gray.onnx", "gray (float16[1, 4, 4] image) => (float16[1, 4, 4] same) { same = Identity(image) }")
    command("run gray.onnx square.png --crop 0.5 -o out.npz")
    assert_same(np.load("out.npz")["same"], np.ones((1, 4, 4), "float16"))


def test_a_broken_photograph_does_not_stop_the_others(command):
    os.mkdir("photos")
    Path("photos/b.png").write_bytes(data := Path("green.png").read_bytes())
    Path("photos/a.png").write_bytes(data[:50])
    Path("photos/empty.jpg").touch()
    printed = command("run colours.onnx photos --json", 1)
    assert [(each["input"], each["classes"][0][0]["index"]) for each in json.loads(printed.out)] == [
        ("photos/b.png", 1)
    ]
    assert [line.split(": ")[1] for line in printed.err.splitlines()] == ["photos/a.png", "photos/empty.jpg"]


def gray_tiff(bits, pixels, white_is_zero=False, form=1):
    tags = {256: 2, 257: 1, 258: bits, 259: 1, 262: int(not white_is_zero), 273: 8, 278: 1, 279: len(pixels), 339: form}
    entries = b"".join(struct.pack("<HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I8sH", 16, pixels, len(tags)) + entries + bytes(4)


def keyed_png(bits, pixels, *key):
    """Two pixels, of which those of the level `key` are transparent."""
    header = struct.pack(">IIBB3x", 2, 1, bits, len(key) - 1)
    chunks = b"IHDR" + header, b"tRNS" + struct.pack(f">{len(key)}H", *key), b"IDAT" + zlib.compress(b"\0" + pixels)
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed) + b"\0\0\0\0IEND\xaeB`\x82"


@pytest.mark.parametrize(
    ("data", "levels"),
    [
        (gray_tiff(12, b"\x80\x0f\xff"), [128, 255]),
        (gray_tiff(16, b"\0\0\xff\xff", white_is_zero=True), [255, 0]),
        (gray_tiff(32, struct.pack("<2I", 2**20, 2**32 - 1)), [0, 255]),
        (b"P5 2 1 1023\n\2\0\3\xff", [128, 255]),
        (keyed_png(16, b"\1\0\1\1", 256), [255, 1]),
        (keyed_png(16, b"\1\0" * 3 + bytes(6), 256, 256, 256), [255, 0]),
        (keyed_png(2, b"\x60", 1), [255, 170]),
        (keyed_png(4, b"\x12", 1), [255, 34]),
        (struct.pack("<3BHHB4H2B", 0, 1, 1, 0, 2, 32, 0, 0, 2, 1, 8, 8) + b"\0\0\0\0\7\7\7\xff\0\1", [255, 7]),
    ],
    ids=range(9),
)
def test_every_depth_and_transparency(data, levels):
    Path("a").write_bytes(data)
    assert photographs.read(Path("a"))[0, :, 0].tolist() == levels


@pytest.mark.parametrize(("bits", "form"), [(8, 2), (16, 2), (32, 3)])
def test_levels_of_no_known_range_are_refused(bits, form):
    Path("a").write_bytes(gray_tiff(bits, bytes(bits // 4), form=form))
    with pytest.raises(acl.Error, match="no known range"):
        photographs.read(Path("a"))


@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        ("float[n, 192] y, float[n, 3, 1, 1] presence", "y = Flatten(x) presence = GlobalMaxPool(x)"),
        ("float[n, 192] embedding", "embedding = Flatten(x)"),
        ("float[n, 192] y", "f = Flatten(x) y = Sigmoid(f)"),
        ("float[n, 192] y", "f = Flatten(x) k = Constant<value_float = 99.0>() y = Mul(f, k)"),
    ],
)
def test_only_scores_are_taken_for_classes(command, outputs, body):
    write_model("m.onnx", f"m (float[n, 3, 8, 8] x) => ({outputs}) {{ {body} }}")
    assert "%" not in command("run m.onnx green.png").out
    assert "%" in command("run m.onnx green.png --top 1").out


def test_a_guessed_size_is_named(command):
    body = "s = Constant<value_ints = [1, 192]>() y = Reshape(x, s)"
    write_model("m.onnx", f"m (float[1, 3, h, w] x) => (float[1, 192] y) {{ {body} }}")
    for line in ("run m.onnx green.png", "bench m.onnx green.png"):
        assert "224x224 was a guess, so give the model's own with --size" in command(line, 1).err
    assert "x [1, 3, 224, 224] were a guess, so give them with --shape" in command("bench m.onnx", 1).err
    assert "guess" not in command("run m.onnx green.png --size 9", 1).err


@pytest.fixture
def logarithm():
    write_model("m.onnx", "m (float[n, m] x) => (float[n, m] y) { y = Log(x) }")
    os.mkdir("in")
    for name in ("a", "x\ny", "x\\ny"):
        np.save(f"in/{name}", np.ones((1, 4), "float32"))
    return [sys.executable, "-m", "acl", "run", "m.onnx"]


def test_no_bad_file_loses_the_others(command, logarithm):
    np.save("in/b.npy", np.full((1, 4), -1, "float32"))
    with open("in/c.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**8, 10**8)})
    os.symlink("nowhere", "in/d.npy")
    errors = command("run m.onnx in --top 1 -o out.npz", 1).err
    assert [line.split(": ")[1] for line in errors.splitlines()] == ["in/b.npy", "in/c.npy", "in/d.npy"]
    assert len(set(np.load("out.npz").files)) == 3
    assert command("run m.onnx in/c.npy --json", 1).out == "[]\n"


def test_replacing_keeps_permissions_and_links(command, logarithm):
    Path("private.npz").touch(0o600)
    os.symlink("private.npz", "out.npz")
    command("run m.onnx in/a.npy -o out.npz --force")
    assert np.load("private.npz").files == ["y"] and os.stat("private.npz").st_mode & 0o777 == 0o600
    os.mkdir("folder.npz")
    assert "folder.npz exists" in command("run m.onnx in/a.npy -o folder.npz --force", 1).err


@pytest.mark.parametrize("is_pipe", [True, False])
def test_the_archive_is_written_though_nobody_reads_the_text(logarithm, is_pipe):
    reader, writer = os.pipe()
    os.close(reader)
    closed = {"stdout": writer} if is_pipe else {"preexec_fn": lambda: os.close(1)}
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    done = subprocess.run([*logarithm, "in", "-o", "out.npz"], stderr=subprocess.PIPE, env=environment, **closed)
    os.close(writer)
    assert (done.returncode, done.stderr, len(np.load("out.npz"))) == (0, b"", 3)


def test_a_stopped_run_leaves_no_partial_file(logarithm):
    os.mkfifo("slow.npy")
    with subprocess.Popen([*logarithm, "in/a.npy", "slow.npy", "-o", "out.npz"]) as process, open("slow.npy", "wb"):
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert not [*Path().glob(".*"), *Path().glob("out*")]


def test_letterboxing_and_bgr(command):
    write_model("m.onnx", "m (float[1, 3, 4, 2] x) => (float[1, 3, 4, 2] y) { y = Identity(x) }")
    Image.new("RGB", (9, 9), (255, 0, 51)).save("a.png")
    command("run m.onnx a.png --letterbox --pad-value 102 --bgr --mean 1,0,0 --std 1 -o out.npz")
    band, middle = [0.4, 0.4, -0.6], [0.2, 0, 0]
    np.testing.assert_allclose(np.load("out.npz")["y"][0, :, :, 0].T, [band, middle, middle, band], atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_tflite_file_has_its_own_labels_and_normalisation(command, dtype):
    scale = None if dtype == "float32" else 1 / 16
    x, y = tflite.Tensor((1, 4, 4, 3), dtype, scale), tflite.Tensor((1, 3), dtype, scale)
    metadata = tflite.description([tflite.meaning("", [127.5], [127.5])], [tflite.meaning("", labels="names")])
    steps = [tflite.operator("MEAN", [x, np.int32([1, 2])], [y])]
    Path("m.tflite").write_bytes(tflite.model((steps, [x], [y]), metadata=metadata, files={"names": "r\ng\nb"}))
    assert command("run m.tflite green.png").out.split()[:4] == ["green.png", "78.7%", "1", "g"]
    assert "3: r, g, b" in command("info m.tflite").out


def write_detector(is_described):
    """It finds the input's left half, and less surely its bottom right quarter."""
    x, outputs = tflite.Tensor((1, 8, 8, 3), "uint8"), [tflite.Tensor() for _ in range(4)]
    if is_described:
        values = [[[0, 0, 1, 0.5], [0.5, 0.5, 1, 1]]], [[1, 0]], [[0.9, 0.4]], [2]
        steps, outputs = [], [tflite.constant(np.float32(each)) for each in values][::-1]
        meanings = [*map(tflite.meaning, ("number of detections", "score")), tflite.meaning("category")]
        metadata = tflite.description([], [*meanings, tflite.meaning("location", box_order=[1, 0, 3, 2])])
    else:
        numbers = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2, "nms_iou_threshold": 0.5}
        options = tflite.number_map(**numbers, nms_score_threshold=0.1, **{f"{each}_scale": 1.0 for each in "yxhw"})
        given = np.zeros((1, 2, 4)), [[[0, 0.9], [0.4, 0]]], [[0.5, 0.25, 1, 0.5], [0.75, 0.75, 0.5, 0.5]]
        steps, metadata = (
            [tflite.operator("TFLite_Detection_PostProcess", map(np.float32, given), outputs, options)],
            {},
        )
    Path("m.tflite").write_bytes(tflite.model((steps, [x], outputs), metadata=metadata))


@pytest.mark.parametrize("is_described", [False, True])
def test_boxes_are_in_the_photographs_pixels(command, is_described):
    write_detector(is_described)
    Path("two.txt").write_text("1 dog\n0 cat")
    Image.new("RGB", (400, 200)).save("a.jpg")
    assert command("run m.tflite a.jpg --labels two.txt").out.split()[1:] == [
        "90.0%",
        "1",
        "dog",
        "0",
        "0",
        "200",
        "200",
    ]
    for fit, box in [("--letterbox", [200, 100, 400, 200]), ("--crop 0.5", [200, 100, 250, 150])]:
        (report,) = json.loads(command(f"run m.tflite a.jpg {fit} --threshold 0.2 --json").out)
        assert report["boxes"][1] == {"index": 0, "label": None, "score": pytest.approx(0.4), "box": box}


def test_a_model_from_a_pipe_keeps_its_description(command):
    write_detector(True)
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(Path("m.tflite").read_bytes())
        assert command(f"run /dev/fd/{reader} green.png").out == command("run m.tflite green.png").out


def test_drawing_replaces_nothing_unasked(command):
    write_detector(True)
    os.makedirs("in/sub")
    for name in ("in/a.png", "in/sub/a.png"):
        Image.new("RGB", (400, 200)).save(name)
    command("run m.tflite in/a.png --draw out.png")
    assert np.flatnonzero(np.asarray(Image.open("out.png"))[100].any(-1)).tolist() == [0, 200]
    assert "--force" in command("run m.tflite in/a.png --draw out.png", 1).err
    assert "would replace the input" in command("run m.tflite in/a.png --draw in/a.png --force", 1).err
    assert "needs a photograph, and a detector" in command("run colours.onnx green.png --draw new.png", 1).err
    command("run m.tflite in --draw drawn")
    assert sorted(map(str, Path("drawn").rglob("*.jpg"))) == ["drawn/a.png.jpg", "drawn/sub/a.png.jpg"]


def test_bench(command):
    report = json.loads(command("bench difference.onnx --shape a=4x9 --runs 2 --threads 1 --json").out)
    assert (report["inputs"], report["runs"], report["threads"]) == ({"a": [4, 9], "b": [4, 9]}, 2, 1)
    assert report["seconds"]["first"] > report["seconds"]["binding"] > 0 and "sub" in report["layers"][0]["kernel"]
    text = command("bench colours.onnx --dim n=2 --runs 1").out
    assert all(part in text for part in ("kernel", "load", "first run", "binding", "latency", "image [2, 3, 8, 8]"))
    assert "image [1, 3, 8, 8]" in command("bench colours.onnx green.png --runs 1").out


def test_bench_gives_a_decoder_a_prompt(command):
    write_model(
        "decoder.onnx",
        """decoder (float[b, new] x, float[b, total] mask, float[b, past] "past_key_values.0") => (float[b, total] y) {
            joined = Concat <axis = 1> ("past_key_values.0", x)
            y = Mul(joined, mask)
        }""",
    )
    report = json.loads(command("bench decoder.onnx --runs 1 --device CPU --json").out)
    assert report["inputs"] == {"x": [1, 128], "mask": [1, 128], "past_key_values.0": [1, 0]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("info missing.onnx", "missing.onnx"),
        ("info labels.txt", "ONNX"),
        ("run colours.onnx", "give a file for each"),
        ("run colours.onnx missing.png", "missing.png: No such file"),
        ("run colours.onnx a.npy", "float32 [n, 3, 8, 8]"),
        ("run colours.onnx labels.txt", "not a .npy file or a photograph"),
        ("run colours.onnx phone.HEIC", "export the photograph as JPEG"),
        ("run colours.onnx objects.npy", "isn't a NumPy file of numbers"),
        ("run colours.onnx empty", "holds no photograph"),
        ("run colours.onnx picture=green.png", "isn't an input"),
        ("run colours.onnx green.png --size 9", "--size is 9x9"),
        ("run colours.onnx green.png --std 0", "std"),
        ("run colours.onnx green.png --labels two.txt", "has 2 names, but the model scores 3"),
        ("run colours.onnx green.png -o green.png --force", "must name a .npz file"),
        ("run colours.onnx green.png -o nowhere/out.npz", "doesn't exist"),
        ("run difference.onnx green.png a.npy", "not an image"),
        ("bench colours.onnx --dim batch=2", "--dim names 'batch'"),
        ("bench colours.onnx --shape 1x3x9x9", "float32 [n, 3, 8, 8]"),
    ],
)
def test_a_mistake_gives_one_line(command, line, cause):
    np.save("objects.npy", np.array([{}]))
    Path("two.txt").write_text("cat\ndog\n")
    Path("phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    os.mkdir("empty")
    printed = command(line, 1)
    assert printed.out == "" and printed.err.count("\n") == 1
    assert cause in printed.err
