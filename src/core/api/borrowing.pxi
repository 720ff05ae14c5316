# The coroutine of an async borrow, written out by hand: a compiled `async def` would cost more
# than all the rest of a loan. It does nothing until it is awaited.

from cpython.exc cimport PyErr_WarnEx

cdef extern from *:
    """
    #define hp_set_stepping_slots(type, next, send) \
        ((type)->tp_iternext = (next), (type)->tp_as_async->am_send = (send))
    """
    void set_stepping_slots "hp_set_stepping_slots" (PyTypeObject*, void*, void*)

cdef extern from "Python.h":
    ctypedef struct PyStopIterationObject:
        PyObject* value
    void restore_error "PyErr_Restore" (PyObject* kind, PyObject* error, PyObject* trace) noexcept

cdef tuple NO_ARGUMENTS = ()


cdef inline PySendResult hand_back(object obj, PyObject** result, PySendResult how) noexcept:
    result[0] = new_reference(obj)
    return how


@cython.internal
@cython.final
@cython.freelist(16)
cdef class Borrowing:
    cdef PoolCore pool  # None once it has started
    cdef object key
    cdef object cancel
    cdef LeaseCore lease
    cdef int64_t timeout
    cdef Borrow borrow  # if the short path would not do
    cdef object flow  # the rest of that borrow, once it has met an async hook
    cdef bint unstarted
    cdef bint by_statement

    def __dealloc__(self):
        if unlikely(self.unstarted):
            PyErr_WarnEx(RuntimeWarning, b"a borrow from an async pool was never awaited", 1)

    cdef PySendResult step(self, object sent, PyObject** result) except PYGEN_ERROR:
        cdef PoolCore pool = self.pool
        cdef LeaseCore lease = self.lease
        cdef Borrow borrow = self.borrow
        result[0] = NULL
        if pool is not None:
            self.pool = None
            self.unstarted = False
            if lease is not None:
                self.lease = None  # not ours to give up unless the claim succeeds
                lease.claim(self.by_statement)
                self.lease = lease
        elif borrow is None or borrow.progress != PAUSED or borrow.has_a_task():
            raise RuntimeError("this borrow has already been awaited")
        try:
            if pool is not None:
                if unlikely(pool.ledger.closed or is_mid_fork()):
                    pool.check_open()
                (<TaskRuntime>pool.runtime).enter(pool, True)
                obj = NO_OBJECT
                if self.cancel is None:
                    obj = lend_key_now(pool, self.key, self.timeout, lease)
                if unlikely(obj is NO_OBJECT):
                    obj = new_borrow(pool, self.key, self.timeout, self.cancel, lease)
                if likely(type(obj) is not Borrow):
                    return hand_back(obj, result, PYGEN_RETURN)
                self.borrow = borrow = <Borrow>obj
            return self.step_borrow(borrow, sent, result)
        except BaseException as error:
            self.give_up()
            if isinstance(error, StopIteration):  # `await` would take it for the object
                raise RuntimeError("a borrow raised StopIteration") from error
            raise

    cdef inline PySendResult step_borrow(self, Borrow borrow, object sent,
                                         PyObject** result) except PYGEN_ERROR:
        cdef TaskParker parker = <TaskParker>borrow.parker
        while self.flow is None:
            if parker is not None and parker.must_yield():
                return hand_back(parker, result, PYGEN_NEXT)
            obj = borrow.advance()
            parker = <TaskParker>borrow.parker
            if obj is not NO_OBJECT:
                if parker is not None:
                    parker.dormitory.keep(parker)
                return hand_back(obj, result, PYGEN_RETURN)
            if borrow.holding:
                self.flow = borrow.await_rest()
                sent = None
        flow = self.flow
        return PyIter_Send(flow, sent, result)

    cdef int give_up(self) except -1:
        cdef Borrow borrow = self.borrow
        if self.lease is not None and self.pool is None:
            self.lease.move(ACQUIRING, UNUSED)
        self.pool = self.lease = self.flow = self.borrow = None
        self.unstarted = False
        return 0 if borrow is None else borrow.abort()

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        return self.send(None)  # `await` takes the slots below instead

    def send(self, value):
        cdef PyObject* result = NULL
        if self.step(value, &result) == PYGEN_RETURN:
            raise StopIteration(adopt(result))
        return adopt(result)

    def throw(self, error, *details):
        try:
            if self.flow is None:
                (_ for _ in ()).throw(error, *details)  # raises it, in any of its forms
            return self.flow.throw(error, *details)
        except BaseException:
            self.give_up()
            raise

    def close(self):
        try:
            if self.flow is not None:
                self.flow.close()
        finally:
            self.give_up()


cdef PySendResult send_to_borrowing(PyObject* borrowing, PyObject* sent,
                                    PyObject** result) except PYGEN_ERROR:
    return (<Borrowing>borrowing).step(<object>sent, result)


cdef PyObject* step_borrowing(PyObject* borrowing) except? NULL:
    """Ends without the arguments, context and traceback entry that a `raise` would build."""
    cdef PyObject* result = NULL
    if (<Borrowing>borrowing).step(None, &result) != PYGEN_RETURN:
        return result
    obj = adopt(result)
    cdef PyTypeObject* kind = <PyTypeObject*>StopIteration
    stop = kind.tp_new(StopIteration, <PyObject*>NO_ARGUMENTS, NULL)
    (<PyStopIterationObject*>stop).value = new_reference(obj)
    restore_error(new_reference(StopIteration), new_reference(stop), NULL)
    return NULL


set_stepping_slots(<PyTypeObject*>Borrowing, <void*>step_borrowing, <void*>send_to_borrowing)


cdef inline Borrowing borrowing(PoolCore pool, object key, int64_t timeout, object cancel):
    cdef Borrowing coroutine = Borrowing.__new__(Borrowing)
    coroutine.pool = pool
    coroutine.key = key
    coroutine.timeout = timeout
    coroutine.cancel = cancel
    coroutine.unstarted = True
    return coroutine
