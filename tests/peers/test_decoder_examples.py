"""The examples that chat and transcribe, as a user runs them, on published weights from Hugging Face."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download

import acl
from support.llama import write_llama

EXAMPLES = Path(__file__).parents[2] / "examples"
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# The stress and length marks of the phonetic alphabet look like punctuation.
PHONEMES = "ðə wˈɛðɚ ɪz vˈɛɹi nˈaɪs tədˈeɪ."  # noqa: RUF001


def run(example, *arguments, typed=None):
    command = [sys.executable, EXAMPLES / example, *arguments]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_chat_answers_and_remembers(tmp_path):
    write_llama("HuggingFaceTB/SmolLM2-135M-Instruct", path := tmp_path / "smollm2.onnx")
    typed = "What is the capital of France?\nAnd of Spain?\n"
    first, second = run("chat.py", path, "--most-tokens", "16", typed=typed).split("\n", 1)
    assert first.startswith("The capital of France is Paris")
    assert "Madrid" in second


def test_transcribe_hears_a_voice(tmp_path):
    config = json.loads(Path(hf_hub_download(VOICE[0], VOICE[1] + ".json")).read_text(encoding="utf-8"))
    ids = np.array([[config["phoneme_id_map"][each][0] for each in "_".join(f"^{PHONEMES}$")]])
    inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.float32([0, 1, 0])}
    samples = acl.load(hf_hub_download(*VOICE)).run(inputs)["output"].ravel()
    soundfile.write(path := tmp_path / "weather.wav", np.stack([samples] * 2, 1), config["audio"]["sample_rate"])
    assert run("transcribe.py", path) == "The weather is very nice today.\n"
