"""A spoken question, answered aloud: Whisper tiny, a 4-bit SmolLM2 and piper-tts. The usual tool is ONNX Runtime."""

from __future__ import annotations

import wave
from collections.abc import Callable
from typing import Any

import numpy as np

TITLE = "A spoken question answered aloud"
QUESTION, ANSWER_TOKENS = "Why is the sky blue during the day?", 32
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
RATE, WINDOW, HOP, FRAMES = 16_000, 400, 160, 3000
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
DOWNLOADS = {
    "encoder": ("Xenova/whisper-tiny", "onnx/encoder_model.onnx"),
    "decoder": ("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
    "whisper_words": ("Xenova/whisper-tiny", "tokenizer.json"),
    "smollm2_words": ("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"),
    "voice": ("rhasspy/piper-voices", VOICE),
    "voice_settings": ("rhasspy/piper-voices", f"{VOICE}.json"),
}

Feed = dict[str, np.ndarray]
Run = Callable[[Feed], Feed]


def write_inputs(folder: str) -> dict[str, str]:
    from huggingface_hub import hf_hub_download

    from examples.transcribe import mel_filters

    files = {name: hf_hub_download(*source) for name, source in DOWNLOADS.items()}
    files |= {name: f"{folder}/{name}.wav" for name in ("question", "answer")} | {"filters": f"{folder}/filters.npy"}
    np.save(files["filters"], mel_filters())
    speak(QUESTION, files["question"], files, 1)
    return files


def speak(text: str, path: str, files: dict[str, str], threads: int) -> None:
    """Without the voice's noise, so that it always takes as long."""
    import json

    import onnxruntime
    from piper import PiperConfig, PiperVoice, SynthesisConfig

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    with open(files["voice_settings"], encoding="utf-8") as settings:
        config = PiperConfig.from_dict(json.load(settings))
    voice = PiperVoice(session=onnxruntime.InferenceSession(files["voice"], options), config=config)
    with wave.open(path, "wb") as sound:
        voice.synthesize_wav(text, sound, SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0))


def features(files: dict[str, str], rfft: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    import soundfile
    import soxr

    samples = soxr.resample(*soundfile.read(files["question"], dtype="float32"), RATE)
    padded = np.pad(np.pad(samples, (0, FRAMES * HOP - len(samples))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:FRAMES]
    power = abs(rfft(frames * np.hanning(WINDOW + 1)[:-1].astype("float32"))) ** 2
    levels = np.log10(np.maximum(np.load(files["filters"]) @ power.T, 1e-10))
    return ((np.maximum(levels, levels.max() - 8)[None] + 4) / 4).astype("float32")


def transcribe(sound: np.ndarray, run: Run, words: Any) -> str:
    task = ("startoftranscript", "en", "transcribe", "notimestamps", "endoftext")
    *tokens, end = (words.token_to_id(f"<|{name}|>") for name in task)
    heard: list[int] = []
    while tokens != [end] and len(heard) < ANSWER_TOKENS:
        feed = {"input_ids": np.array([tokens]), "use_cache_branch": np.array([bool(heard)])}
        tokens = [int(run(feed | {"encoder_hidden_states": sound})["logits"][0, -1, : end + 1].argmax())]
        heard += tokens
    return words.decode(heard[:-1]).strip()


def answer(question: str, run: Run, words: Any) -> str:
    text, done = list(words.encode(CHAT.format(question)).ids), 0
    for _ in range(ANSWER_TOKENS):
        feed = {"input_ids": np.array([text[done:]]), "position_ids": np.arange(done, len(text))[None]}
        logits, done = run(feed | {"attention_mask": np.ones((1, len(text)), "int64")})["logits"], len(text)
        text.append(int(logits[0, -1].argmax()))
    return words.decode(text[-ANSWER_TOKENS:])


def converse(files: dict[str, str], threads: int, session: Callable[[str], Run], rfft: Any) -> list[str]:
    from tokenizers import Tokenizer

    whisper, smollm2 = (Tokenizer.from_file(files[f"{name}_words"]).compile() for name in ("whisper", "smollm2"))
    sound = session(files["encoder"])({"input_features": features(files, rfft)})["last_hidden_state"]
    question = transcribe(sound, session(files["decoder"]), whisper)
    reply = answer(question, session(files["model"]), smollm2)
    speak(reply, files["answer"], files, threads)
    return [question, reply]


def with_acl(files: dict[str, str], threads: int) -> list[str]:
    import acl

    acl.onnxruntime.install()
    return converse(files, threads, lambda path: acl.load(path).session().run, acl.rfft)


def with_usual_tools(files: dict[str, str], threads: int) -> list[str]:
    import onnxruntime

    def session(path: str) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        model = onnxruntime.InferenceSession(path, options)
        names = [output.name.replace("present", "past_key_values") for output in model.get_outputs()]
        pasts = [each for each in model.get_inputs() if each.name in names]
        caches = {each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), "float32") for each in pasts}

        def run(feed: Feed) -> Feed:
            results = dict(zip(names, model.run(None, feed | caches), strict=True))
            caches.update({name: results[name] for name in caches if results[name].size})
            return results

        return run

    return converse(files, threads, session, np.fft.rfft)


def agree(ours: list[str], theirs: list[str]) -> bool:
    """4-bit answers part ways at the first near tie."""
    return ours[0] == theirs[0] == QUESTION and ours[1].split()[:4] == theirs[1].split()[:4]
