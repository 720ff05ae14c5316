# Every use that the core makes of CPython's private parts, each with its reason.

cdef extern from *:
    """
    #define hp_set_collector_slots(type, visit, clear) \
        ((type)->tp_traverse = (visit), (type)->tp_clear = (clear))
    #define hp_set_stepping_slots(type, next, send) \
        ((type)->tp_iternext = (next), (type)->tp_as_async->am_send = (send))
    #ifdef Py_GIL_DISABLED
    #define hp_reset_object_lock(obj) ((obj)->ob_mutex = (PyMutex){0})
    #else
    #define hp_reset_object_lock(obj) ((void)(obj))
    #endif
    """
    # The collector must see the references in C records, and Cython has no syntax for that.
    void set_collector_slots "hp_set_collector_slots" (PyTypeObject*, void*, void*)
    # `await` calls these slots directly, and Cython cannot fill them for a hand-written coroutine.
    void set_stepping_slots "hp_set_stepping_slots" (PyTypeObject*, void*, void*)
    # For a forked child. Without a GIL, CPython can hand an object's lock to a waiting thread that
    # the fork has already stopped, and the child then inherits it held.
    void reset_object_lock "hp_reset_object_lock" (PyObject* obj) nogil

cdef extern from "Python.h":
    ctypedef struct PyStopIterationObject:
        PyObject* value
    void restore_error "PyErr_Restore" (PyObject* kind, PyObject* error, PyObject* trace) noexcept
    ctypedef struct ThreadState "PyThreadState":
        PyObject* context
    ThreadState* current_thread_state "PyThreadState_Get" () nogil
    uint64_t thread_id "PyThreadState_GetID" (ThreadState* state) nogil
    ctypedef struct PyMethodDef
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    object PyDescr_NewMethod(PyTypeObject* owner, PyMethodDef* method)

cdef tuple NO_ARGUMENTS = ()


cdef inline void* current_caller() noexcept nogil:
    """Tells one thread, task or greenlet from another, since each has a context of its own."""
    cdef ThreadState* state = current_thread_state()
    return <void*>state if state.context == NULL else <void*>state.context


cdef inline int set_stop_iteration(object value) except -1:
    """End an `await` without the arguments, context and traceback that a `raise` would build.

    From Python 3.12 every async borrow ends this way, and `raise` would double its time.
    """
    cdef PyTypeObject* kind = <PyTypeObject*>StopIteration
    stop = kind.tp_new(StopIteration, <PyObject*>NO_ARGUMENTS, NULL)
    (<PyStopIterationObject*>stop).value = new_reference(value)
    restore_error(new_reference(StopIteration), new_reference(stop), NULL)
    return 0


def own_fast_methods(type cls not None):
    """Class decorator. CPython specialises a call to a C method only on an instance of the very
    class that defines it, so this defines the inherited ones again."""
    for name in ("borrow", "release", "lease"):
        method = getattr(cls, name)
        if type(method) is type(list.append) and issubclass(cls, method.__objclass__):
            setattr(cls, name, PyDescr_NewMethod(
                <PyTypeObject*>cls, (<PyMethodDescrObject*>method).d_method
            ))
    return cls
