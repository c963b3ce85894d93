"""The memory that holds a model's weights."""

import sys
from pathlib import Path

import pytest

from acl._kernels.scheduler.pages import Pages


def test_arrays_keep_their_bytes_when_their_neighbours_and_maker_go():
    pages = Pages()
    arrays = [pages.take(size) for size in (0, 1, 70_001, 600_000, 5, 300_001, 33 << 20, 300_001, 300_001)]
    for number, array in enumerate(arrays):
        assert array.ctypes.data % 64 == 0 or not array.size
        array[:] = number
    kept = {number: array[1:] for number, array in enumerate(arrays) if number % 2}
    del pages, arrays, array
    assert all((array == number).all() for number, array in kept.items())


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_an_array_gives_its_pages_back_though_its_neighbour_stays():
    def resident_pages():
        return int(Path("/proc/self/statm").read_text().split()[1])

    pages = Pages()
    start = resident_pages()
    large, small = pages.take(24 << 20), pages.take(1 << 20)
    large[:], small[:] = 1, 2
    filled = resident_pages() - start
    del large
    assert resident_pages() - start < filled / 2 and small.min() == 2


def test_a_size_past_the_address_space_is_refused():
    with pytest.raises(MemoryError):
        Pages().take(2**62)
