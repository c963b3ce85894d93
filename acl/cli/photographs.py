"""From a photograph's file to its pixels."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

import acl

Image.MAX_IMAGE_PIXELS = 2**27  # Pillow refuses twice this, which leaves room for a phone's 200 million.
Image.init()
# EPS is a program, which Pillow would have Ghostscript run. The others it recognises, but can't decode.
_FORMATS = [name for name in Image.ID if name not in ("EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF")]
# Pillow brings these PNGs' levels to 8 bits, but not the one that is transparent. By its name for their layout:
_PNG_WHITES = {"L;2": 3, "L;4": 15, "RGB;16B": 65535}
_UNKNOWN_RANGE = "its levels have no known range; save it with 8 or 16 unsigned bits"


class NotAPhotograph(acl.Error):
    """Pillow doesn't know the file's format."""


def read(path: Path, least_side: int | None = None) -> np.ndarray:
    """Upright 8-bit RGB, with white behind what is transparent. A large JPEG is decoded at a fraction of its size."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about size and metadata.
            # Given a path, Pillow maps a plain TIFF into memory, and scrambles it if it is also turned.
            with path.open("rb") as stream, Image.open(stream, formats=_FORMATS) as file:
                if least_side:
                    file.draft(None, (least_side, least_side))
                _scale_transparent_level(file)
                black, white = _black_and_white(file)
                image = ImageOps.exif_transpose(file)
            return _on_white(_with_8_bits(image, black, white) if image.mode.startswith("I") else image)
    except Image.UnidentifiedImageError:
        if path.suffix.lower() in (".heic", ".heif"):
            raise acl.Error("Pillow doesn't read HEIC; export the photograph as JPEG") from None
        raise NotAPhotograph("not a .npy file or a photograph that Pillow reads, such as JPEG, PNG or TIFF") from None
    except (OSError, MemoryError):
        raise
    except Exception as error:  # Each of Pillow's decoders fails in its own ways on a damaged file.
        raise acl.Error(str(error) or "the photograph is damaged") from None


def _scale_transparent_level(file: Any) -> None:
    if file.format == "PNG" and "transparency" in file.info and (white := _PNG_WHITES.get(file.tile[0][3])):
        level = file.info["transparency"]
        file.info["transparency"] = tuple(each >> 8 for each in level) if white > 255 else level * 255 // white


def _black_and_white(file: Any) -> tuple[int, int]:
    """Their levels in a gray file of more than 8 bits, which Pillow leaves as they are."""
    if file.format == "TIFF":
        tags = file.tag_v2
        if set(tags.get(ExifTags.Base.SampleFormat, (1,))) != {1}:  # Signed, or floats.
            raise acl.Error(_UNKNOWN_RANGE)
        most = 2 ** tags.get(ExifTags.Base.BitsPerSample, (1,))[0] - 1
        return (most, 0) if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 else (0, most)
    if file.mode == "F" or (file.mode.startswith("I") and file.format not in ("PNG", "PPM", "JPEG2000")):
        raise acl.Error(_UNKNOWN_RANGE)
    return 0, 65535


def _with_8_bits(image: Image.Image, black: int, white: int) -> Image.Image:
    levels = np.asarray(image).astype("uint32")
    gray = (levels >> (max(black, white).bit_length() - 8)).astype("uint8")
    gray = 255 - gray if black > white else gray
    if "transparency" in image.info:
        gray[levels == image.info["transparency"]] = 255
    return Image.fromarray(gray)


def _on_white(image: Image.Image) -> np.ndarray:
    if image.mode == "P" or "A" in image.mode.removeprefix("LAB") or "transparency" in image.info:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))
