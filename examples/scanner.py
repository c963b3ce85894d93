"""Finds the page in a photograph, flattens it, and turns it to black and white.

    python examples/scanner.py photograph.jpg page.png

With no photograph named, it makes up one of a page on a desk. The page must be lighter than what it lies on.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import acl

LEAST_SHARE = 0.05  # Of the photograph, that a page covers.


def made_up_photograph() -> np.ndarray:
    """A page of 400 by 560 pixels, seen at a slant, in light that fades to the left."""
    page = Image.new("L", (400, 560), 240)
    for line in range(12):
        ImageDraw.Draw(page).text((40, 40 + 40 * line), "The quick brown fox jumps over the lazy dog.", 20)
    corners = [(230, 60), (610, 100), (660, 660), (150, 620)]
    to_page = acl.perspective_matrix(corners, outline(560, 400))
    scene = acl.warp_perspective(np.asarray(page), to_page, (720, 800), border_value=50)
    return np.uint8(scene * np.linspace(0.7, 1, 800))


def outline(height: int, width: int) -> list[tuple[int, int]]:
    """An image's corner pixels, clockwise from the top left."""
    return [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]


def find_page(gray: np.ndarray) -> np.ndarray:
    """The corners of the largest light quadrilateral, clockwise from the top left."""
    smooth = acl.gaussian_blur(gray, 5)
    contours = acl.find_contours(acl.greater(smooth, acl.otsu_threshold(smooth)))
    for contour in sorted(contours, key=acl.contour_area, reverse=True):
        if acl.contour_area(contour) < LEAST_SHARE * gray.size:
            break
        hull = acl.convex_hull(contour)  # It bridges a thumb, or print that reaches the edge.
        corners = acl.approx_polygon(hull, 0.02 * acl.arc_length(hull))
        if len(corners) == 4:
            return np.roll(corners, -corners.sum(axis=1).argmin(), axis=0)
    raise ValueError("found no page: nothing light and large has four corners")


def flatten(gray: np.ndarray, corners: np.ndarray) -> np.ndarray:
    top, right, bottom, left = np.linalg.norm(np.roll(corners, -1, axis=0) - corners, axis=1)
    size = round(max(left, right)) + 1, round(max(top, bottom)) + 1
    return acl.warp_perspective(gray, acl.perspective_matrix(outline(*size), corners), size, border="replicate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photograph", nargs="?", type=Path)
    parser.add_argument("page", nargs="?", type=Path, help="a new image file; without one, nothing is saved")
    options = parser.parse_args()
    if options.page and options.page.exists():
        parser.error(f"{options.page} exists already")
    try:
        if options.photograph:
            gray = np.asarray(ImageOps.exif_transpose(Image.open(options.photograph)).convert("L"))
        else:
            gray = made_up_photograph()
        corners = find_page(gray)
        flat = flatten(gray, corners)
        page = acl.adaptive_threshold(flat, max(min(flat.shape) // 16, 3) | 1, 15)
        print("corners:", *(f"({x}, {y})" for x, y in corners))
        if options.page:
            Image.fromarray(page).save(options.page)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
