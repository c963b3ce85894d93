"""New sizes and numbers are bound to a plan that Python made once."""

import numpy as np
import pytest

import acl
from support import check_binds_late, random_array

IMAGE = random_array(0, (40, 200, 3), "uint8")


def crop(rng, image=IMAGE):
    height, width = rng.integers(2, image.shape[:2])
    return image[:height, :width]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("call", [acl.box_blur, acl.gaussian_blur, acl.median_blur, acl.erode, acl.sobel])
def test_new_images(call, dtype):
    image = random_array(1, IMAGE.shape, dtype)
    check_binds_late(call, lambda rng: (crop(rng, image), 5), count=30)


@pytest.mark.parametrize("call", [acl.gaussian_pyramid, acl.histogram])
def test_new_images_in_several_steps(call):
    check_binds_late(call, lambda rng: (crop(rng), 3), count=30)


@pytest.mark.parametrize("call", [acl.equalize_histogram, acl.integral_image, acl.local_maxima])
def test_new_images_alone(call):
    check_binds_late(call, lambda rng: (crop(rng),), count=30)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_new_sigmas(dtype):
    image = random_array(2, (9, 70), dtype)
    check_binds_late(lambda sigma: acl.gaussian_blur(image, sigma=sigma), lambda rng: (rng.uniform(0.2, 20),))


@pytest.mark.parametrize("call", [acl.box_blur, acl.dilate])
def test_new_windows(call):
    check_binds_late(call, lambda rng: (IMAGE[:9], int(rng.integers(2, 100))))


def test_new_matrices_and_elements():
    check_binds_late(acl.correlate, lambda rng: (crop(rng), rng.standard_normal((3, 4))), count=30)
    check_binds_late(acl.correlate, lambda rng: (IMAGE, rng.integers(-2, 3, (3, 3)).tolist()), count=30)
    check_binds_late(acl.erode, lambda rng: (crop(rng), rng.random((5, 4)) < 0.6), count=30)


def test_new_thresholds():
    check_binds_late(acl.canny_edge, lambda rng: (crop(rng), *np.sort(rng.random(2) * 900).tolist()), count=30)
