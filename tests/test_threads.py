import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dualgap._support.lazy import cached_property
from dualgap._support.threads import parallel_map, thread_limit


def threads_used():
    def work(_):
        threading.Event().wait(0.01)
        return threading.get_ident()

    return len(set(parallel_map(work, range(8))))


def test_limits_are_obeyed():
    with threadpool_limits(1):
        assert threads_used() == 1
    with thread_limit(1):
        assert threads_used() == 1
    with thread_limit(2):
        assert threads_used() <= 2


def test_a_failure_reaches_the_caller_and_blas_is_restored():
    def work(number):
        return np.linalg.inv(np.eye(2) * (number != 5))

    assert parallel_map(abs, range(-4, 0), whole_jobs=True) == [4, 3, 2, 1]
    before = threadpool_info()
    with pytest.raises(np.linalg.LinAlgError):
        parallel_map(work, range(50), whole_jobs=True)
    assert threadpool_info() == before


def test_a_property_that_waits_holds_up_no_other_instance():
    """With Python 3.11's own `cached_property`, the second thread never reaches the barrier."""
    barrier = threading.Barrier(2, timeout=10)

    class Waiting:
        @cached_property
        def place(self):
            return barrier.wait()

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda each: each.place, [Waiting(), Waiting()])) == [0, 1]
