"""Corners, and tracking them: see the modules named here."""

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport bind
from acl._kernels.vision.candidates cimport Listing, write_in_order, write_strongest
from acl._kernels.vision.fast cimport Fast, list_fast_corners
from acl._kernels.vision.flow cimport Tracking, track_points
from acl._kernels.vision.harris cimport Harris, list_harris_corners

INT16_LANES = v.lanes(v.S16)


def fast(Fast parameters):
    return bind(list_fast_corners, &parameters, sizeof(parameters))


def harris(Harris parameters):
    return bind(list_harris_corners, &parameters, sizeof(parameters))


def in_order(Listing parameters):
    return bind(write_in_order, &parameters, sizeof(parameters))


def strongest(Listing parameters):
    return bind(write_strongest, &parameters, sizeof(parameters))


def track(Tracking parameters):
    return bind(track_points, &parameters, sizeof(parameters))
