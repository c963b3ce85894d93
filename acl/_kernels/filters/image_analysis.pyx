"""The image functions that count or accumulate, rather than sweep a few rows: see the modules named here."""

from acl._kernels.filters.canny cimport Canny, connect_peaks, paint_edges, thin_gradients
from acl._kernels.filters.certain_rounding cimport Estimates, round_estimates
from acl._kernels.filters.histogram cimport (
    BinCounting, Counting, Totalling, add_to_bins, count_parts, count_parts_in_bins, equalize_parts
)
from acl._kernels.filters.integral cimport Integral, integrate_bands
from acl._kernels.filters.median_histograms cimport LargeMedian, median_by_histograms
from acl._kernels.scheduler.plan cimport bind


def count_levels(Counting parameters):
    return bind(count_parts, &parameters, sizeof(parameters))


def count_bins(BinCounting parameters):
    return bind(count_parts_in_bins, &parameters, sizeof(parameters))


def fill_bins(Totalling parameters):
    return bind(add_to_bins, &parameters, sizeof(parameters))


def equalize(Counting parameters):
    return bind(equalize_parts, &parameters, sizeof(parameters))


def integrate(Integral parameters):
    return bind(integrate_bands, &parameters, sizeof(parameters))


def large_median(LargeMedian parameters):
    return bind(median_by_histograms, &parameters, sizeof(parameters))


def round_certainly(Estimates parameters):
    return bind(round_estimates, &parameters, sizeof(parameters))


def thin(Canny parameters):
    return bind(thin_gradients, &parameters, sizeof(parameters))


def connect(Canny parameters):
    return bind(connect_peaks, &parameters, sizeof(parameters))


def paint(Canny parameters):
    return bind(paint_edges, &parameters, sizeof(parameters))
