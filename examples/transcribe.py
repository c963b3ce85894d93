"""Prints what is said in a WAV file, with whisper-tiny (Xenova/whisper-tiny). Each 30 seconds give a line.

It needs huggingface_hub, soundfile, soxr, and tokenizers 1.0 or later.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import acl
from acl.graph import Model

REPOSITORY = "Xenova/whisper-tiny"
RATE, WINDOW, HOP, FRAMES, BANDS = 16_000, 400, 160, 3000, 80
MOST_TOKENS = 224  # Of 30 seconds' text.


def mel_filters() -> np.ndarray:
    """Triangles of equal area, evenly spaced on Slaney's scale: linear up to 1 kHz, which is 15 mels, and then not."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / growth, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(growth * (mels - 15)))
    frequencies = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = [np.interp(frequencies, edges[band : band + 3], [0, 2, 0]) for band in range(BANDS)]
    return (triangles / (edges[2:] - edges[:-2])[:, None]).astype("float32")


def features(samples: np.ndarray) -> np.ndarray:
    """Whisper's log-mel spectrogram of up to 30 seconds."""
    padded = np.pad(np.pad(samples, (0, FRAMES * HOP - len(samples))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:FRAMES]
    power = abs(acl.rfft(frames * np.hanning(WINDOW + 1)[:-1].astype("float32"))) ** 2
    levels = np.log10(np.maximum(acl.matmul(mel_filters(), power.T), 1e-10))
    return (np.maximum(levels, levels.max() - 8)[None] + 4) / 4


def spoken_tokens(decoder: Model, sound: np.ndarray, prompt: list[int], end: int) -> Iterator[int]:
    """The first run makes the caches of the sound, and the session keeps them for the others."""
    session, tokens = decoder.session(), prompt
    for step in range(MOST_TOKENS):
        inputs = {"input_ids": np.array([tokens], "int64"), "use_cache_branch": np.array([step > 0])}
        logits = session.run(inputs | {"encoder_hidden_states": sound})["logits"]
        tokens = [int(logits[0, -1, : end + 1].argmax())]  # The tokens after `end` aren't text.
        if tokens == [end]:
            return
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", metavar="FILE.wav")
    parser.add_argument("--language", default="en", help="Whisper's code for it (default: %(default)s)")
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    task = ("startoftranscript", options.language, "transcribe", "notimestamps", "endoftext")
    *prompt, end = (tokenizer.token_to_id(f"<|{name}|>") for name in task)
    if None in prompt:
        parser.error(f"Whisper has no language {options.language!r}")
    channels, rate = soundfile.read(options.recording, dtype="float32", always_2d=True)
    samples = soxr.resample(channels.mean(1), rate, RATE)
    encoder = acl.load(hf_hub_download(REPOSITORY, "onnx/encoder_model.onnx"))
    decoder = acl.load(hf_hub_download(REPOSITORY, "onnx/decoder_model_merged.onnx"))

    for start in range(0, len(samples), FRAMES * HOP):
        sound = encoder.run(features(samples[start : start + FRAMES * HOP]))["last_hidden_state"]
        print(tokenizer.decode(list(spoken_tokens(decoder, sound, prompt, end))).strip(), flush=True)


if __name__ == "__main__":
    main()
