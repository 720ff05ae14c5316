# cython: freethreading_compatible=True
from hotpool.capi cimport borrow, import_hotpool, release

import_hotpool()


def run_pairs(pool, Py_ssize_t count):
    for _ in range(count):
        release(pool, borrow(pool))
