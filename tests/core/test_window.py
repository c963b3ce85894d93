import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl


def indices(dimension):
    return list(range(dimension.start, dimension.end, dimension.step))


@given(st.integers(0, 9), st.integers(0, 50), st.integers(1, 4), st.integers(1, 60))
def test_the_parts_of_a_split_are_the_whole_in_order_and_balanced(start, length, step, total):
    window = acl.Window([3, (start, start + length, step)])
    parts = [window.split(1, index, total) for index in range(total)]
    assert [index for part in parts for index in indices(part[1])] == indices(window[1])
    sizes = [part.num_iterations(1) for part in parts]
    assert max(sizes) - min(sizes) <= 1
    assert all(part[0] == window[0] for part in parts)


def test_collapsing_merges_dimensions():
    assert acl.Window([(1, 3), 4, 5]).collapse() == acl.Window([(20, 60)])
    assert acl.Window([2, 3, 4]).collapse(1, 2).shape == (2, 12)
    with pytest.raises(acl.Error, match="one run"):
        acl.Window([2, (1, 3)]).collapse()


def test_broadcasting_stays_in_place():
    window = acl.Window([2, 3, 4]).broadcast((3, 1))
    assert [dimension.step for dimension in window] == [0, 1, 0]


@pytest.mark.parametrize("arguments", [(2, 0, 1), (0, 2, 2), (0, -1, 2), (0, 0, 0), (0, 0.5, 2)])
def test_bad_splits_are_refused(arguments):
    with pytest.raises(acl.Error):
        acl.Window([4, 4]).split(*arguments)
