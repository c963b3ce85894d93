"""The thread pool within one process. ThreadSanitizer runs these too."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import acl
from support import assert_same, random_array, using_threads

SHAPE = (300, 500, 3)


@pytest.mark.parametrize("threads", [2, 3, 17])
def test_any_number_of_threads_gives_one_result(threads):
    x = random_array(0, SHAPE, "float32")
    with using_threads(1):
        want = acl.avg_pool2d(x, 3, 1, 1)
    with using_threads(threads):
        for pause in (0, 0, 0.002, 0, 0.002):  # The workers fall asleep in between.
            time.sleep(pause)
            assert_same(acl.avg_pool2d(x, 3, 1, 1), want)


def test_many_python_threads_share_a_function_and_the_pool():
    function = acl.ArithmeticSubtraction()
    function.configure(*(np.zeros(SHAPE, "uint8") for _ in range(3)))

    def repeat(seed):
        a, b = np.random.default_rng(seed).integers(0, 256, (2, *SHAPE), "uint8")
        want = np.maximum(a, b) - b
        for index in range(30):
            function.run(a, b, out := np.empty_like(a))
            assert np.array_equal(out, want) and np.array_equal(acl.subtract(a, b), want)
            acl.set_num_threads(1 + (seed + index) % 4)

    with using_threads(4), ThreadPoolExecutor(8) as callers:
        list(callers.map(repeat, range(8)))


def test_threadpoolctl_controls_the_pool():
    with using_threads(5):
        (entry,) = (each for each in threadpoolctl.threadpool_info() if each["user_api"] == "acl")
        assert (entry["num_threads"], entry["version"]) == (5, acl.__version__)
        with threadpoolctl.threadpool_limits(2):
            assert acl.get_num_threads() == 2
        assert acl.get_num_threads() == 5


@pytest.mark.parametrize("count", [-1, 2.0, "2", None, 10**30])
def test_bad_thread_counts_are_refused(count):
    with pytest.raises(acl.Error, match="set_num_threads"):
        acl.set_num_threads(count)
