"""New sizes and numbers need no new plan."""

import numpy as np
import pytest

import acl
from support import check_binds_late


def plane(rng, *channels):
    return rng.integers(0, 256, (*rng.integers(30, 70, 2), *channels), "uint8")


def frames(rng):
    before = plane(rng)
    return before, np.roll(before, 1, 0), rng.uniform(0, 30, (rng.integers(2, 9), 2)).astype("float32")


CALLS = {
    "components": (acl.connected_components, lambda rng: (plane(rng) > 200,)),
    "contours": (lambda mask: np.concatenate(acl.find_contours(mask)), lambda rng: (plane(rng) > 250,)),
    "range": (acl.in_range, lambda rng: (plane(rng, 3), rng.integers(0, 99, 3), rng.uniform(99, 255))),
    "otsu": (acl.otsu_threshold, lambda rng: (plane(rng),)),
    "adaptive": (acl.adaptive_threshold, lambda rng: (plane(rng), 9, rng.random())),
    "clahe": (acl.clahe, lambda rng: (plane(rng), 9 * rng.random())),
    "fast": (acl.fast_corners, lambda rng: (plane(rng), int(rng.integers(99)))),
    "harris": (acl.harris_corners, lambda rng: (plane(rng), int(rng.integers(99)))),
    "hog": (acl.hog_descriptor, lambda rng: (plane(rng),)),
    "flow": (acl.optical_flow, frames),
}


@pytest.mark.parametrize("name", CALLS)
def test_binds_late(name):
    check_binds_late(*CALLS[name])
