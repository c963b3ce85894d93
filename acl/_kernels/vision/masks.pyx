"""The functions that make masks and find the objects in them: see the modules named here."""

from acl._kernels.scheduler.plan cimport bind
from acl._kernels.vision.clahe cimport Tiling, blend_tables, make_tables
from acl._kernels.vision.components cimport Labelling, join_in_bands, number_components, paint_labels
from acl._kernels.vision.contours cimport Following, follow_borders, pack_mask
from acl._kernels.vision.thresholds cimport (
    Adapting, Ranging, Splitting, compare_with_gaussians, compare_with_means, mark_ranges, split_levels,
)


def in_range(Ranging parameters):
    return bind(mark_ranges, &parameters, sizeof(parameters))


def otsu(Splitting parameters):
    return bind(split_levels, &parameters, sizeof(parameters))


def above_means(Adapting parameters):
    return bind(compare_with_means, &parameters, sizeof(parameters))


def above_gaussians(Adapting parameters):
    return bind(compare_with_gaussians, &parameters, sizeof(parameters))


def tile_tables(Tiling parameters):
    return bind(make_tables, &parameters, sizeof(parameters))


def blend(Tiling parameters):
    return bind(blend_tables, &parameters, sizeof(parameters))


def join_runs(Labelling parameters):
    return bind(join_in_bands, &parameters, sizeof(parameters))


def number(Labelling parameters):
    return bind(number_components, &parameters, sizeof(parameters))


def paint(Labelling parameters):
    return bind(paint_labels, &parameters, sizeof(parameters))


def pack(Following parameters):
    return bind(pack_mask, &parameters, sizeof(parameters))


def follow(Following parameters):
    return bind(follow_borders, &parameters, sizeof(parameters))
