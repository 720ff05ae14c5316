# The C library and the public CPython calls that the core relies on.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject, PyObject_GenericSetAttr, PyTypeObject, visitproc
from cpython.pystate cimport PyThreadState
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_XDECREF
from cpython.time cimport perf_counter_ns
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from functools import partial as _partial

cdef extern from "platform.h" nogil:
    ctypedef struct Mutex "hp_mutex":
        pass
    void lock_mutex "hp_lock" (Mutex* mutex)
    void unlock_mutex "hp_unlock" (Mutex* mutex)
    enum:
        CACHE_COUNT "HP_CACHE_COUNT"
    void publish "hp_publish" (void* place, void* pointer)
    void* load_published "hp_load_published" (void* place)
    int compare_and_swap "hp_compare_and_swap" (int* place, int old, int new)
    void lock_flag "hp_lock_flag" (int* flag)
    void unlock_flag "hp_unlock_flag" (int* flag)
    void defer_reference_count "hp_defer_reference_count" (object obj)
    const bint HAS_TICK "HP_HAS_TICK"
    int64_t current_tick "hp_tick" ()
    int64_t tick_length "hp_tick_ns" ()
    int64_t time_suspended "hp_suspended_ns" ()
    int top_bit "hp_top_bit" (uint64_t value)
    bint likely "hp_likely" (bint condition)
    bint unlikely "hp_unlikely" (bint condition)
    const bint HAS_GIL "HP_HAS_GIL"
    const bint CHECKS_INVARIANTS "HOTPOOL_CHECKS"
    const double SIGNAL_CHECK_INTERVAL "HP_SIGNAL_CHECK_INTERVAL"

# `nogil` marks what may run under the lock; the thread stays attached to the interpreter.
# These qualify because none of them can run Python code or start a collection.
cdef extern from "Python.h" nogil:
    void* allocate "PyMem_Malloc" (size_t size)
    void* allocate_zeroed "PyMem_Calloc" (size_t count, size_t size)
    void deallocate "PyMem_Free" (void* block)
    void retain "Py_XINCREF" (PyObject* obj)
    Py_ssize_t reference_count "Py_REFCNT" (PyObject* obj)

cdef extern from "Python.h":
    ctypedef enum PySendResult:
        PYGEN_RETURN
        PYGEN_ERROR
        PYGEN_NEXT
    object Py_GenericAlias(object origin, object arguments)
    PyObject* new_reference "Py_NewRef" (object obj)
    PySendResult PyIter_Send(object iterator, object value, PyObject** result) except PYGEN_ERROR

cdef extern from *:
    """
    #define hp_is_awaitable(obj) (Py_TYPE(obj)->tp_as_async && Py_TYPE(obj)->tp_as_async->am_await)
    """
    bint is_awaitable "hp_is_awaitable" (object obj)
    # Takes over a reference that C code owns.
    object adopt "(PyObject*)" (PyObject* owned)

cdef extern from * nogil:
    # No limit, for durations in nanoseconds and for counts. Two of them add without overflow.
    const int64_t UNLIMITED "(INT64_MAX / 2)"


cdef inline object adopt_or_none(PyObject* owned):
    return None if owned == NULL else adopt(owned)


cdef list adopt_all(PyObject** owned, size_t count):
    """Take over an array of references, and free it. NULL means that it could not be allocated."""
    cdef size_t index
    if owned == NULL:
        raise MemoryError
    try:
        return [<object>owned[index] for index in range(count)]
    finally:
        for index in range(count):
            Py_XDECREF(owned[index])
        deallocate(owned)
