import ctypes
import mmap

import numpy as np

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(array, at_end=True):
    """A copy that touches an inaccessible page, so that a stray read or write is a crash."""
    page = mmap.PAGESIZE
    inner = -(-array.nbytes // page) * page
    pages = np.frombuffer(mmap.mmap(-1, inner + 2 * page), "uint8")
    for guard in (0, page + inner):
        assert _libc.mprotect(pages.ctypes.data + guard, page, 0) == 0
    start = page + (inner - array.nbytes if at_end else 0)
    return _filled(pages[start : start + array.nbytes].view(array.dtype).reshape(array.shape), array)


def _filled(view, array):
    view[...] = array
    return view


def _cropped(array):
    larger = guarded(np.zeros([extent + 2 for extent in array.shape], array.dtype))
    return _filled(larger[(*[slice(2, None)] * array.ndim, ...)], array)


def _cropped_image(array):
    """Only the axes before the last are cropped, as in a region of an image with its channels last."""
    larger = guarded(np.zeros([extent + 2 for extent in array.shape[:-1]] + list(array.shape[-1:]), array.dtype))
    return _filled(larger[(*[slice(2, None)] * (array.ndim - 1), ...)], array)


def _every_other(array):
    return _filled(guarded(np.zeros((*array.shape, 2), array.dtype))[..., 1], array)


def _unaligned(array):
    return _filled(np.zeros(array.nbytes + 1, "uint8")[1:].view(array.dtype).reshape(array.shape), array)


# Ways for the same values to lie in memory. Each gives a writable copy.
VIEWS = {
    "before a guard page": guarded,
    "after a guard page": lambda array: guarded(array, at_end=False),
    "cropped": _cropped,
    "cropped image": _cropped_image,
    "every other": _every_other,
    "reversed": lambda array: _filled(guarded(array)[(*[slice(None, None, -1)] * array.ndim, ...)], array),
    "transposed": lambda array: guarded(array.T).T,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": _unaligned,
}
