"""Pool blocks of C memory, and borrow them from compiled code."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy

from hotpool.capi cimport borrow, import_hotpool, release

from hotpool import Pool

import_hotpool()

cdef enum:
    CAPACITY = 1 << 20


cdef class Scratch:
    cdef unsigned char* bytes

    def __cinit__(self):
        self.bytes = <unsigned char*>PyMem_Malloc(CAPACITY)
        if self.bytes == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.bytes)


pool = Pool(Scratch, max_size=4, name="scratch")


def checksum(bytes message not None):
    """The sum of the differences between neighbouring bytes, worked out in pooled memory."""
    cdef Py_ssize_t index, size = len(message)
    cdef size_t total = 0
    if size > CAPACITY:
        raise ValueError(f"a message has at most {CAPACITY} bytes")
    cdef Scratch scratch = borrow(pool)
    try:
        memcpy(scratch.bytes, <const char*>message, size)
        for index in range(size - 1):
            scratch.bytes[index] = scratch.bytes[index + 1] - scratch.bytes[index]
            total += scratch.bytes[index]
    finally:
        release(pool, scratch)
    return total
