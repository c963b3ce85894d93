"""From a photograph's file to a model's input."""

from __future__ import annotations

import argparse
import math
import struct
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import acl
from acl.graph import TensorSpec

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_USUAL_SIZE = 224, 224

Image.MAX_IMAGE_PIXELS = 2**27  # Pillow refuses twice this, which leaves room for a phone's 200 million.
Image.init()
# EPS is a program, which Pillow would have Ghostscript run. The others it recognises, but can't decode.
_FORMATS = [name for name in Image.ID if name not in ("EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF")]


class NotAPhotograph(acl.Error):
    """Pillow doesn't know the file's format."""


def read(path: Path, least_side: int) -> np.ndarray:
    """Upright 8-bit RGB, with white behind what is transparent. A large JPEG is decoded at a fraction of its size."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about size and metadata.
            # Given a path, Pillow maps a plain TIFF into memory, and scrambles it if it is also turned.
            with path.open("rb") as stream, Image.open(stream, formats=_FORMATS) as file:
                file.draft(None, (least_side, least_side))
                image = ImageOps.exif_transpose(file)
            return _as_rgb(image)
    except Image.UnidentifiedImageError:
        if path.suffix.lower() in (".heic", ".heif"):
            raise acl.Error("Pillow doesn't read HEIC; export the photograph as JPEG") from None
        raise NotAPhotograph("not a .npy file or a photograph that Pillow reads, such as JPEG, PNG or TIFF") from None
    except (ValueError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError) as error:
        raise acl.Error(str(error)) from None


def _as_rgb(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise ValueError("its levels are floats, whose range is unknown; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit gray levels instead of scaling them.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype("uint8"))
    if "A" in image.mode.removeprefix("LAB") or "transparency" in image.info:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def read_for(spec: TensorSpec, path: Path, options: argparse.Namespace) -> np.ndarray:
    """The photograph in the size, layout and type of that input."""
    shape = spec.shape or ()
    places = [at for depth in (3, 1) for at in (-3, -1) if len(shape) in (3, 4) and shape[at] == depth]
    is_planar = places[:1] == [-3]
    sides = zip(shape[-2:] if is_planar else shape[-3:-1], options.size or _USUAL_SIZE, strict=False)
    size = tuple(fixed if isinstance(fixed, int) else chosen for fixed, chosen in sides)
    image = read(path, math.ceil(2 * max(size or _USUAL_SIZE) / (options.crop or 1)))
    if not places or spec.dtype not in (np.uint8, np.float16, np.float32):
        raise acl.Error(f"the model takes {spec}, not an image of 1 or 3 channels in uint8, float16 or float32")
    if options.size not in (None, size):
        raise acl.Error(f"--size is {options.size[0]}x{options.size[1]}, but the model takes {spec}")

    image = acl.resize(_centre(image, size, options.crop) if options.crop else image, size, antialias=True)
    channels, mean, std = shape[places[0]], options.mean or _IMAGENET_MEAN, options.std or _IMAGENET_STD
    if channels == 1:
        image = acl.convert_color(acl.convert_color(image, "rgb", "gray"), "gray", "rgb")
        mean, std = options.mean or 0, options.std or 1
    if spec.dtype != np.uint8:
        image = acl.preprocess(image, size, mean=mean, std=std, dtype=spec.dtype)[0]
    image = image[..., :channels].transpose((2, 0, 1) if is_planar else (0, 1, 2))
    return image[None] if len(shape) == 4 else image


def _centre(image: np.ndarray, size: tuple[int, ...], fraction: float) -> np.ndarray:
    """That fraction of the sides of the largest region with the proportions of `size`."""
    zoom = fraction * min(image.shape[0] / size[0], image.shape[1] / size[1])
    height, width = (max(1, round(side * zoom)) for side in size)
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]
