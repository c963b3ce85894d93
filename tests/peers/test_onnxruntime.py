"""Libraries that were written for ONNX Runtime give the same answers after `acl.onnxruntime.install()`."""

import json
import subprocess
import sys

import numpy as np
import pytest

# Each sets `words` and `numbers`.
PROGRAMS = {
    "magika": """
import argparse, pathlib, magika
files = [argparse.__file__, *pathlib.Path(magika.__file__).parent.rglob("*.[jmo][sdn]*")]
results = magika.Magika().identify_paths(sorted(map(str, files)))
words, numbers = [str(each.dl.label) for each in results], [each.score for each in results]
""",
    "rapidocr": """
import numpy as np, rapidocr_onnxruntime
from PIL import Image, ImageDraw, ImageFont
page = Image.new("RGB", (420, 130), "white")
ImageDraw.Draw(page).text((20, 15), "Kernels for NumPy\\nPage 42", "black", ImageFont.load_default(36), spacing=20)
lines, _ = rapidocr_onnxruntime.RapidOCR(det_limit_side_len=128)(np.asarray(page))
words, numbers = [text for _, text, _ in lines], [[*np.ravel(box), score] for box, _, score in lines]
""",
    "silero_vad": """
import numpy as np, silero_vad, torch
time = np.arange(16000) / 16000
phase = 2 * np.pi * (120 + 30 * time) * time
voice = sum(np.sin(order * phase) * np.exp(-((order - 6) / 4) ** 2) for order in range(1, 25))
sound = torch.tensor(0.1 * voice * np.sin(3 * np.pi * time).clip(0), dtype=torch.float32)
model = silero_vad.load_silero_vad(onnx=True)
numbers = [model.audio_forward(sound[::step], 16000 // step)[0, :31].tolist() for step in (1, 2)]
words = [str(silero_vad.get_speech_timestamps(sound, model))]
""",
}


def answers(program, first):
    last = "import json, onnxruntime; print(json.dumps([onnxruntime.__name__, words, numbers]))"
    done = subprocess.run([sys.executable, "-c", f"{first}\n{program}\n{last}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("library", PROGRAMS)
def test_a_library_runs_unchanged(library):
    theirs, ours = (answers(PROGRAMS[library], first) for first in ("", "import acl; acl.onnxruntime.install()"))
    assert (theirs[0], ours[0]) == ("onnxruntime", "acl.onnxruntime")
    assert ours[1] == theirs[1] and np.ptp(theirs[2]) > 0
    np.testing.assert_allclose(ours[2], theirs[2], atol=1e-3)
