"""NumPy references for the image filters, and the images that they are tried on."""

import numpy as np
from hypothesis import strategies as st

from support.data import SEEDS, random_array

BORDERS = {"constant": "constant", "replicate": "edge", "reflect": "reflect"}
EDGES = st.fixed_dictionaries({"border": st.sampled_from(list(BORDERS)), "border_value": st.sampled_from([0, 201])})


def images(*dtypes):
    """With rows shorter than a vector, around one, and of several with a tail."""
    widths = st.sampled_from([1, 2, 5, 15, 16, 17, 21, 22, 32, 63, 64, 65, 131, 144, 193])
    shapes = st.tuples(st.sampled_from([1, 2, 3, 7, 19]), widths, st.sampled_from([1, 1, 2, 3, 4, 5]))
    return st.builds(random_array, SEEDS, shapes, st.sampled_from(dtypes))


def sizes(*sides):
    return st.sampled_from(sides).map(lambda side: (side, side)) | st.tuples(*[st.sampled_from(sides)] * 2)


def padded(x, size, border="replicate", border_value=0):
    widths = [(side // 2, (side - 1) // 2) for side in size] + [(0, 0)] * (x.ndim - 2)
    return np.pad(x, widths, BORDERS[border], **({"constant_values": border_value} if border == "constant" else {}))


def windows(x, size, **edge):
    """Each element's window, on two more axes."""
    return np.lib.stride_tricks.sliding_window_view(padded(x, size, **edge), size, (0, 1))


def weighed(x, matrix, **edge):
    return np.einsum("...ij,ij", windows(x.astype("float64"), np.shape(matrix), **edge), np.asarray(matrix, "float64"))


def separably_weighed(x, vertical, horizontal, **edge):
    result = padded(x.astype("float64"), (len(vertical), len(horizontal)), **edge)
    for axis, weights in enumerate((vertical, horizontal)):
        result = np.lib.stride_tricks.sliding_window_view(result, len(weights), axis) @ np.asarray(weights, "float64")
    return result


def rounded(values, dtype):
    """Ties go away from zero, and the result saturates."""
    return np.trunc(values + np.copysign(0.5, values)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
