# The coroutine of an async borrow, written out by hand: a compiled `async def` would cost more
# than all the rest of a loan. It does nothing until it is awaited.

from cpython.exc cimport PyErr_WarnEx


@cython.internal
@cython.final
@cython.freelist(16)
cdef class Borrowing:
    cdef PoolState pool  # None once it has started
    cdef object key
    cdef object cancel
    cdef LeaseState lease
    cdef Terms terms
    cdef Borrow borrow  # while it is asleep
    cdef bint unstarted
    cdef bint by_statement

    def __dealloc__(self):
        if unlikely(self.unstarted):
            PyErr_WarnEx(RuntimeWarning, b"a borrow from an async pool was never awaited", 1)

    cdef PySendResult resume(self, PyObject** result) except PYGEN_ERROR:
        """Yields the parker to the task, or returns the object."""
        cdef PoolState pool = self.pool
        cdef LeaseState lease = self.lease
        cdef Loan loan
        obj = self.borrow
        result[0] = NULL
        if pool is not None:
            self.pool = None
            self.unstarted = False
            if lease is not None:
                self.lease = None  # not ours to give up unless the next line succeeds
                lease.start_acquiring(self.by_statement)
                self.lease = lease
        elif obj is None or (<Borrow>obj).is_running or parker_of(obj).resume is not None:
            raise RuntimeError("this borrow has already been awaited")
        try:
            if pool is not None:
                check_usable(pool)
                obj = acquire(pool, self.key, &self.terms, self.cancel, &loan)
            while unlikely(type(obj) is Borrow):
                self.borrow = <Borrow>obj
                if (<Borrow>obj).step == OVER:
                    raise (<Borrow>obj).take_error()
                if parker_of(obj).must_yield():
                    result[0] = new_reference(parker_of(obj))
                    return PYGEN_NEXT
                obj = (<Borrow>obj).advance(&loan)
        except BaseException as error:
            self.give_up()
            if isinstance(error, StopIteration):  # `await` would take it for the object
                raise RuntimeError("a borrow raised StopIteration") from error
            raise
        if lease is not None:
            lease.begin(&loan)
        result[0] = new_reference(obj)
        return PYGEN_RETURN

    cdef int give_up(self) except -1:
        cdef Borrow borrow = self.borrow
        if self.lease is not None and self.pool is None:
            self.lease.move(ACQUIRING, UNUSED)
        self.pool = self.lease = self.borrow = None
        self.unstarted = False
        if borrow is not None and borrow.step != OVER:
            borrow.take_turn()
            borrow.end()
        return 0

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        return self.send(None)  # `await` takes the slots below instead

    def send(self, value):
        cdef PyObject* result = NULL
        if self.resume(&result) == PYGEN_RETURN:
            raise StopIteration(adopt(result))
        return adopt(result)

    def throw(self, error, *details):
        try:
            (_ for _ in ()).throw(error, *details)  # raises it, in any of its forms
        finally:
            self.give_up()

    def close(self):
        self.give_up()


cdef inline TaskParker parker_of(object borrow):
    return <TaskParker>(<Borrow>borrow).parker


cdef PySendResult send_to_borrowing(PyObject* borrowing, PyObject* sent,
                                    PyObject** result) except PYGEN_ERROR:
    return (<Borrowing>borrowing).resume(result)


cdef PyObject* next_of_borrowing(PyObject* borrowing) except? NULL:
    cdef PyObject* result = NULL
    if (<Borrowing>borrowing).resume(&result) != PYGEN_RETURN:
        return result
    set_stop_iteration(adopt(result))
    return NULL


set_stepping_slots(<PyTypeObject*>Borrowing, <void*>next_of_borrowing, <void*>send_to_borrowing)


cdef inline Borrowing new_borrowing(PoolState pool, object key, Terms* terms, object cancel):
    cdef Borrowing coroutine = Borrowing.__new__(Borrowing)
    coroutine.pool = pool
    coroutine.key = key
    coroutine.terms = terms[0]
    coroutine.cancel = cancel
    coroutine.unstarted = True
    return coroutine
