import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from support import assert_same, check_call, check_function, check_refused, guarded, random_array
from support.neighbourhoods import BORDERS, images

IMAGES = images("uint8", "uint16", "float32")


@given(IMAGES, st.sampled_from(list(BORDERS)))
def test_each_gaussian_level_is_half_of_a_blur(x, border):
    levels = acl.gaussian_pyramid(guarded(x), 3, border=border)
    assert_same(levels[0], x)
    for larger, smaller in itertools.pairwise(levels):
        assert_same(smaller, acl.gaussian_blur(larger, 5, border=border)[::2, ::2])


@pytest.mark.parametrize(("name", "scale"), [("GaussianPyramid", "half"), ("GaussianPyramidOrb", "orb")])
def test_gaussian_views_and_class(name, scale):
    x, levels, function = random_array(3, (2, 9, 45, 3), "uint8"), [acl.Tensor(), acl.Tensor()], getattr(acl, name)()
    function.configure(x, levels)
    check_function(function, [x], levels)
    assert_same(levels[1], check_call(acl.gaussian_pyramid, x, levels=2, scale=scale)[1])


def test_every_fourth_orb_level_halves():
    levels = acl.gaussian_pyramid(random_array(4, (45, 100), "uint8"), 6, scale="orb")
    assert [level.shape for level in levels] == [(45, 100), (38, 85), (32, 71), (27, 60), (23, 50), (20, 43)]
    for larger, smaller in itertools.pairwise(levels):
        assert_same(smaller, acl.resize(acl.gaussian_blur(larger, 5), smaller.shape, "nearest"))


@given(IMAGES, st.integers(1, 4), st.sampled_from(["nearest", "bilinear"]))
def test_laplacian_levels_are_differences_that_sum_to_the_image(x, count, mode):
    levels = acl.laplacian_pyramid(guarded(x), count, mode=mode)
    gaussians = acl.gaussian_pyramid(x, count)
    detail = {"uint8": "int16", "uint16": "int32"}.get(x.dtype.name, x.dtype)
    gaussians = [each.astype(detail) for each in (*gaussians, acl.gaussian_blur(gaussians[-1], 5))]
    assert_same(levels[-1], gaussians[-1])
    for level, (finer, coarser) in zip(levels[:-1], itertools.pairwise(gaussians), strict=True):
        assert_same(level, finer - acl.resize(coarser, finer.shape[:2], mode))
    restored = acl.laplacian_reconstruct(levels, mode=mode)
    assert restored.dtype == x.dtype
    np.testing.assert_allclose(restored, x, rtol=0, atol=1e-5)


def test_laplacian_views_and_classes():
    x, levels, low, out = (
        random_array(5, (2, 3, 9, 45), "uint8"),
        [acl.Tensor(), acl.Tensor()],
        acl.Tensor(),
        acl.Tensor(),
    )
    analysis, synthesis = acl.LaplacianPyramid(), acl.LaplacianReconstruct()
    analysis.configure(x, levels, low, layout="NCHW")
    check_function(analysis, [x], [*levels, low])
    assert_same(low, check_call(acl.laplacian_pyramid, x, levels=2, layout="NCHW")[2])
    synthesis.configure(levels, low, out, layout="NCHW")
    check_function(synthesis, [*levels, low], [out])
    assert_same(out, x)


def test_reconstruction_saturates():
    assert_same(acl.laplacian_reconstruct([np.int16([[-9, 300]]), np.int16([[5, 5]])]), np.uint8([[0, 255]]))


def test_refusals():
    x = np.zeros((4, 4), "uint8")
    for call, levels in itertools.product((acl.gaussian_pyramid, acl.laplacian_pyramid), (0, 33, 1.5)):
        check_refused(call, x, levels, match="levels must be")
    assert "levels must be a list" in acl.GaussianPyramidHalf.validate(acl.Tensor(x).info, 3).error_description
    check_refused(acl.gaussian_pyramid, x, 2, scale=0.7, match="'half' or 'orb'")
    check_refused(acl.laplacian_pyramid, x, 2, mode="area", match="'nearest' or 'bilinear'")
    levels = acl.laplacian_pyramid(x, 2)
    check_refused(acl.laplacian_reconstruct, levels[:1], match="at least one level")
    check_refused(acl.laplacian_reconstruct, levels[:2], match=r"levels\[1\] must be")
    check_refused(acl.laplacian_reconstruct, [x, x], match="int16, int32 or float32")
