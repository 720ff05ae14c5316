# The functions behind hotpool.h, through which compiled callers reach the threaded pools.

from cpython.exc cimport PyErr_Fetch, PyErr_Occurred
from cpython.pycapsule cimport PyCapsule_New

cdef extern from "hotpool.h":
    const int HOTPOOL_API_VERSION
    const char* HOTPOOL_CAPSULE_NAME
    ctypedef struct HotpoolApi:
        int version
        object (*borrow)(object pool)
        object (*borrow_key)(object pool, object key)
        int (*release)(object pool, object obj) except -1
        int (*invalidate)(object pool, object obj) except -1


cdef object wrong_kind(object pool, str function, str kinds):
    return TypeError(f"{function}() in hotpool's C API takes {kinds}, not {type(pool).__name__}")


cdef inline object borrow_from_c(PoolState pool, object key):
    obj = borrow_bare(pool, key, Ellipsis, None, DEFAULT_PRIORITY)
    if unlikely(type(obj) is Borrow):
        raise (<Borrow>obj).take_error()
    return obj


cdef object api_borrow(object pool):
    if unlikely(not isinstance(pool, PlainThreadCore)):
        raise wrong_kind(pool, "borrow", "a Pool or a SoftPool")
    return borrow_from_c(<PoolState>pool, None)


cdef object api_borrow_key(object pool, object key):
    if unlikely(not isinstance(pool, KeyedThreadCore)):
        raise wrong_kind(pool, "borrow_key", "a KeyedPool")
    return borrow_from_c(<PoolState>pool, key)


cdef inline int end_from_c(object pool, object obj, Ending ending) except -1:
    if unlikely(not isinstance(pool, ThreadCore)):
        raise wrong_kind(pool, "release" if ending == RELEASE else "invalidate", "a threaded pool")
    give_back(<PoolState>pool, obj, 0, False, ending, MOVES_ON)
    return 0


cdef void end_or_report(object pool, object obj, Ending ending) noexcept:
    """Cython reports an error here as unraisable."""
    end_from_c(pool, obj, ending)


cdef int end_with_error_set(object pool, object obj, Ending ending) noexcept:
    """C code cleans up with its exception still set, which no hook may be called with."""
    cdef PyObject* kind
    cdef PyObject* error
    cdef PyObject* trace
    PyErr_Fetch(&kind, &error, &trace)
    end_or_report(pool, obj, ending)
    restore_error(kind, error, trace)
    return 0


cdef inline int api_end(object pool, object obj, Ending ending) except -1:
    if unlikely(PyErr_Occurred() != NULL):
        return end_with_error_set(pool, obj, ending)
    return end_from_c(pool, obj, ending)


cdef int api_release(object pool, object obj) except -1:
    return api_end(pool, obj, RELEASE)


cdef int api_invalidate(object pool, object obj) except -1:
    return api_end(pool, obj, INVALIDATE)


cdef HotpoolApi c_api
c_api.version = HOTPOOL_API_VERSION
c_api.borrow = api_borrow
c_api.borrow_key = api_borrow_key
c_api.release = api_release
c_api.invalidate = api_invalidate
_C_API = PyCapsule_New(&c_api, HOTPOOL_CAPSULE_NAME, NULL)
