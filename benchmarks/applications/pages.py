"""RapidOCR, unchanged, on pages as a camera sees them: over ONNX Runtime, or after `acl.onnxruntime.install()`."""

from __future__ import annotations

import numpy as np

TITLE = "RapidOCR on 2 photographed pages"
SIZES = (960, 720), (800, 1056)
WORDS = "the quick brown fox jumps over a lazy dog while seven wizards box and five jugs of water stand by".split()  # noqa: SIM905


def write_inputs(folder: str) -> dict[str, str]:
    """Lines of text, seen askew and in uneven light."""
    import cv2
    from PIL import Image, ImageDraw, ImageFont

    rng, files = np.random.default_rng(0), {}
    for index, (height, width) in enumerate(SIZES):
        page = Image.new("L", (width, height), 235)
        lines = [" ".join(rng.choice(WORDS, rng.integers(3, 8))) for _ in range(8)]
        ImageDraw.Draw(page).text((50, 60), "\n".join(lines), 30, ImageFont.load_default(30), spacing=44)
        corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], "float32")
        askew = cv2.getPerspectiveTransform(corners, corners + rng.uniform(-25, 25, (4, 2)).astype("float32"))
        seen = cv2.warpPerspective(np.asarray(page), askew, (width, height), borderValue=70)
        lit = seen * np.linspace(0.7, 1, width) + rng.normal(0, 3, seen.shape)
        files[f"page {index}"] = path = f"{folder}/page{index}.jpg"
        Image.fromarray(lit.clip(0, 255).astype("uint8")).convert("RGB").save(path)
    return files


def with_usual_tools(files: dict[str, str], threads: int) -> list[str]:
    from rapidocr_onnxruntime import RapidOCR

    read = RapidOCR(intra_op_num_threads=threads)
    return [text for index in range(len(SIZES)) for _, text, _ in read(files[f"page {index}"])[0]]


def with_acl(files: dict[str, str], threads: int) -> list[str]:
    import acl

    acl.onnxruntime.install()
    return with_usual_tools(files, threads)


def agree(ours: list[str], theirs: list[str]) -> bool:
    return ours == theirs and len(ours) >= 8 * len(SIZES)
