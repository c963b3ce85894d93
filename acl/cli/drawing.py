"""Saving a photograph with its boxes drawn on it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import acl
from acl.cli.printing import printable
from acl.cli.saving import whole_file

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def picture_paths(target: Path, photographs: list[Path], are_several: bool) -> dict[Path, Path]:
    """Where each photograph's picture goes: to `target`, or for several into that folder, arranged as they are."""
    if not are_several:
        if target.suffix.lower() not in _FORMATS:
            raise acl.Error(f"--draw must name a .png or .jpg file, got {target}")
        paths = dict.fromkeys(photographs, target)
    elif target.suffix.lower() in _FORMATS or target.is_file():
        raise acl.Error(f"with several photographs, --draw must name a folder, got {target}")
    else:
        top = os.path.commonpath([os.path.abspath(path.parent) for path in photographs])
        paths = {path: target / f"{os.path.relpath(path, top)}.jpg" for path in photographs}
    if replaced := {path.resolve() for path in paths.values()} & {path.resolve() for path in photographs}:
        raise acl.Error(f"--draw would replace the input {min(replaced)}; choose another name")
    return paths


def draw(pixels: np.ndarray, boxes: list[dict[str, Any]], path: Path, replace: bool) -> None:
    picture = Image.fromarray(pixels)
    pen, line = ImageDraw.Draw(picture), max(1, min(picture.size) // 200)
    font = ImageFont.load_default(max(10, 7 * line))
    for each in reversed(boxes):
        (left, right), (top, bottom) = sorted(each["box"][::2]), sorted(each["box"][1::2])
        colour = f"hsl({each['index'] * 137 % 360}, 100%, 65%)"  # The golden angle keeps neighbours' hues apart.
        text = f"{printable(each['label'] or each['index'])} {each['score']:.0%}"
        pen.rectangle((left, top, right, bottom), outline=colour, width=line)
        pen.rectangle((left, top, *pen.textbbox((left + line, top), f"{text} ", font)[2:]), fill=colour)
        pen.text((left + line, top), text, "black", font)
    with whole_file(path, replace) as stream:
        picture.save(stream, _FORMATS[path.suffix.lower()], quality=92)
