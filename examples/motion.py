"""Boxes each thing that moves in a stream of raw NV12 frames.

    ffmpeg -i video.mp4 -f rawvideo -pix_fmt nv12 - | python examples/motion.py - --size 1920 1080

With no stream named, it makes up a noisy scene that two squares cross.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

import acl

CELL = 4  # Motion is looked for in squares of this many pixels a side.
LEARNING_RATE = 0.05  # A new frame's share in the background.

Box = list[int]  # Left, top, right and bottom.


def read_frames(stream: BinaryIO, width: int, height: int, stride: int) -> Iterator[np.ndarray]:
    """Views of the bytes, without the padding that ends a camera's rows."""
    size = height * 3 // 2 * stride
    while data := stream.read(size):
        if len(data) < size:
            raise ValueError(f"the last frame has {len(data)} of {size} bytes; check --size and --stride")
        yield np.frombuffer(data, "uint8").reshape(-1, stride)[:, :width]


def made_up_frames(width: int, height: int) -> Iterator[np.ndarray]:
    """The squares are there in frames 10 to 19, of 30, and go opposite ways."""
    rng, side = np.random.default_rng(0), height // 6
    scene = acl.resize(rng.integers(0, 120, (9, 16, 3), "uint8"), (height, width), "bicubic")
    for index in range(30):
        picture = acl.add(scene, rng.integers(0, 16, scene.shape, "uint8"))
        if 10 <= index < 20:
            left = (index - 10) * width // 12
            picture[2 * side : 3 * side, left : left + side] = 255, 220, 40
            picture[4 * side : 5 * side, width - left - side : width - left] = 120, 255, 255
        yield acl.convert_color(picture, "rgb", "nv12")


def movements(frames: Iterable[np.ndarray], threshold: float) -> Iterator[list[Box]]:
    """For each frame, a box around each thing that differs from the background."""
    background = None
    for frame in frames:
        luma = frame[: len(frame) * 2 // 3]  # The first two thirds of NV12 are a gray image already.
        small = acl.resize(luma, [-(-side // CELL) for side in luma.shape], "area")
        # In uint8, the background would never learn a change below 0.5 / LEARNING_RATE levels.
        smooth = acl.cast(acl.gaussian_blur(small, 3), "float32")
        background = smooth.copy() if background is None else background
        changed = acl.greater(acl.absdiff(smooth, background), threshold)
        acl.accumulate_weighted(smooth, background, LEARNING_RATE, out=background)
        _, boxes, _ = acl.connected_components(acl.dilate(acl.erode(changed, 3), 3))  # Opening removes specks.
        yield np.minimum(CELL * boxes, luma.shape[::-1] * 2).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stream", nargs="?", help="a file, or - for standard input")
    parser.add_argument("--size", type=int, nargs=2, default=(640, 360), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--stride", type=int, help="the bytes of a row, if it is padded")
    parser.add_argument("--threshold", type=float, default=25, help="the change that counts, in levels of luma")
    options = parser.parse_args()
    (width, height), stride = options.size, options.stride or options.size[0]
    if min(width, height) < 2 or width % 2 or height % 2 or stride < width:
        parser.error(f"NV12 needs an even width and height, and a stride of at least the width, got {width} {height}")
    try:
        with sys.stdin.buffer if options.stream in ("-", None) else open(options.stream, "rb") as stream:
            frames = read_frames(stream, width, height, stride) if options.stream else made_up_frames(width, height)
            for index, boxes in enumerate(movements(frames, options.threshold)):
                for box in boxes:
                    print("frame {}: from ({}, {}) to ({}, {})".format(index, *box), flush=True)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
