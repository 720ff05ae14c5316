"""How long work on one thread keeps a borrower on another from its loans."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hotpool import Pool


def longest_gap(pool: Pool[Any], work: Callable[[], object]) -> float:
    """The longest gap between this thread's loans while another thread runs `work`.

    Threads switch every 50 µs, so that the gap is the longest step that cannot be interrupted.
    """
    usual = sys.getswitchinterval()
    sys.setswitchinterval(50e-6)
    try:
        with ThreadPoolExecutor(1) as executor:
            executor.submit(time.sleep, 0.002)  # the borrower is running before the work starts
            working = executor.submit(work)
            longest, last = 0.0, time.perf_counter()
            while not working.done():
                pool.release(pool.borrow())
                now = time.perf_counter()
                longest, last = max(longest, now - last), now
            working.result()
            return max(longest, time.perf_counter() - last)
    finally:
        sys.setswitchinterval(usual)
