"""Finds what differs between two photographs, and saves a heat map.

With no photographs named, it compares the Middlebury stereo pair (Scharstein et al., 2014) that scikit-image ships.
"""

from __future__ import annotations

import argparse
import itertools
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from skimage import data

import acl

CELL = 8  # The heat map has a value for each square of this many pixels a side.


def read(path: Path) -> np.ndarray:
    with path.open("rb") as file, Image.open(file) as image:  # Given a path, Pillow scrambles a turned TIFF.
        upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):  # Pillow would clip 16-bit gray levels instead of scaling them.
        upright = Image.fromarray((np.asarray(upright) >> 8).astype("uint8"))
    return np.asarray(upright.convert("RGB"))


def step(title: str, function: Any, arguments: tuple[Any, ...], with_numpy: Callable[[], Any]) -> None:
    """Configure and run a function, and print its kernel and its time beside NumPy's."""
    function.configure(*arguments)
    ours, numpy = (min(timeit.repeat(run, number=1, repeat=5)) for run in (function.run, with_numpy))
    print(f"{title:<24}{function.kernel_name:<36}{ours * 1e3:8.3f} ms{numpy * 1e3:9.3f} ms{numpy / ours:7.0f}x")


def cells(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[0] // CELL, image.shape[1] // CELL
    return image[: height * CELL, : width * CELL].reshape(height, CELL, width, CELL, -1)


def heat_of(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How much each cell differs once the exposures are matched, from 0 to 255."""
    print(f"{'':<24}{'kernel':<36}{'acl':>11}{'NumPy':>12}")
    darker, change, heat = (
        np.empty_like(first),
        acl.Tensor(np.empty_like(first), acl.QuantizationInfo(1.0)),
        acl.Tensor(),
    )
    step(
        "saturating subtraction",
        acl.ArithmeticSubtraction(),
        (first, second, darker),
        lambda: (first.astype("int16") - second).clip(0, 255).astype("uint8"),
    )

    # A scale per photograph evens out the exposures for free. Negative differences saturate at 0.
    gain = (first.mean() + 1) / (second.mean() + 1)
    matched = acl.Tensor(first, acl.QuantizationInfo(1.0)), acl.Tensor(second, acl.QuantizationInfo(gain))
    step(
        "quantized subtraction",
        acl.ArithmeticSubtraction(),
        (*matched, change),
        lambda: np.rint(first - second * np.float32(gain)).clip(0, 255).astype("uint8"),
    )
    acl.add(change, acl.subtract(*reversed(matched), quantization=change.quantization), out=change)
    step(
        "average pooling",
        acl.PoolingLayer(),
        (change, heat, acl.PoolingLayerInfo("avg", CELL)),
        lambda: cells(change.numpy()).mean((1, 3)).round().astype("uint8"),
    )
    print(f"\n{(darker > 32).mean():.1%} of the values are clearly darker in the second photograph.")
    return heat.numpy().max(-1)


def painted(photograph: np.ndarray, heat: np.ndarray) -> Image.Image:
    gray = Image.fromarray(photograph).convert("L")
    levels = Image.fromarray(heat).resize((heat.shape[1] * CELL, heat.shape[0] * CELL), Image.Resampling.BICUBIC)
    colours = ImageOps.colorize(ImageOps.autocontrast(levels), black="navy", mid="red", white="yellow")
    return Image.blend(gray.crop((0, 0, *levels.size)).convert("RGB"), colours, 0.7)


def unused_name(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not name.exists())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", nargs="*", type=Path, metavar="PHOTOGRAPH", help="two of one size")
    parser.add_argument("--out", type=Path, default=Path("heatmap.png"), help="numbered if the file exists")
    options = parser.parse_args()
    if len(options.photographs) not in (0, 2):
        parser.error(f"name two photographs or none, got {len(options.photographs)}")
    try:
        first, second = map(read, options.photographs) if options.photographs else data.stereo_motorcycle()[:2]
        if first.shape != second.shape:
            raise ValueError(f"the photographs must have one size, got {first.shape[:2]} and {second.shape[:2]}")
        painted(first, heat_of(first, second)).save(saved := unused_name(options.out))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    print(f"The heat map is in {saved}.")


if __name__ == "__main__":
    main()
