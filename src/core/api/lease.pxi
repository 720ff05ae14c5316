# A lease is one loan. Entering and leaving are C all the way, so a signal handler cannot run
# between the loan's start and the `with` statement's promise to end it.

cdef extern from "Python.h":
    void PyObject_GC_Track(void* obj)
    void PyObject_GC_UnTrack(void* obj)

cdef enum Phase:
    SPENT  # first, so that a lease which no pool made is useless
    UNUSED
    ACQUIRING
    HELD


cdef inline int check_unused(Phase phase) except -1:
    if unlikely(phase != UNUSED):
        raise LeaseExpired(
            f"this lease {'has ended' if phase == SPENT else 'is already in use'}; "
            "a lease serves one loan, so call pool.lease() for another"
        )
    return 0


@cython.internal
@cython.no_gc_clear
@cython.trashcan(True)
cdef class LeaseCore:
    cdef PoolCore pool
    cdef object obj  # the key until the loan begins
    cdef object cancel
    cdef object on_exit
    cdef int64_t timeout
    cdef int64_t serial
    cdef Phase phase
    cdef bint by_statement
    cdef bint finalized  # a finalizer runs only once, so this lease cannot be used again

    def __init__(self):
        raise TypeError("a lease comes from pool.lease()")

    def __del__(self):
        self.finalized = True
        if unlikely(self.phase == HELD) and not is_mid_fork():
            self.recover()

    cdef int recover(self) except -1:
        """Free the slot of a lease dropped with its loan open. The object may still be in use."""
        cdef PoolCore pool = self.pool
        cdef Ending ending = DETACH
        self.phase = SPENT
        if touch_loan(pool.ledger, <PyObject*>self.obj, self.serial) != ENDED or is_finalizing():
            return 0
        if pool.ledger.fixed:  # the set may not shrink, and only a `with` block is surely over
            ending = RELEASE if self.by_statement else DROP
        elif reference_count(<PyObject*>self.obj) == 2:  # the pool's and the lease's
            ending = UNREACHABLE_DROP
        try:
            info = describe_slot(pool, pool.ledger, <PyObject*>self.obj)
        finally:
            give_back(
                pool, self.obj, self.serial, True, ending,
                ELSEWHERE if pool.runtime.awaits else MOVES_ON,
            )
        if ending == DETACH:
            pool._dropped(self.obj)
        pool.reports.lease_dropped(pool, info, not pool.ledger.fixed)
        return 0

    cdef inline Phase move(self, Phase old, Phase new) noexcept:
        """Change phase if it is `old`, and return what it was."""
        with cython.critical_section(self):
            phase = self.phase
            if phase == old:
                self.phase = new
        return phase

    cdef inline int claim(self, bint by_statement) except -1:
        check_unused(self.move(UNUSED, ACQUIRING))
        self.by_statement = by_statement
        return 0

    cdef inline void begin(self, object obj, int64_t serial) noexcept:
        self.obj = obj
        self.serial = serial
        self.move(ACQUIRING, HELD)

    cdef inline object end(self, Ending ending, Caller caller):
        """Returns as `give_back` does, or NO_OBJECT if there is no loan to end."""
        if self.move(HELD, SPENT) != HELD:
            return NO_OBJECT
        obj, self.obj = self.obj, None
        pool = self.pool
        if HAS_GIL and not self.finalized:
            keep_as_spare(self)
        return give_back(pool, obj, self.serial, True, ending, caller)

    cdef object end_explicitly(self, Caller caller):
        rest = self.end(RELEASE, caller)
        if rest is NO_OBJECT:
            raise NotBorrowed(
                "this lease was already released" if self.phase == SPENT
                else "this lease has not been acquired"
            )
        return rest

    cdef inline Ending ending_for(self, object error_type) except? SPOIL:
        if likely(error_type is None) or self.pool is None:
            return RELEASE
        try:
            return RELEASE if issubclass(error_type, self.pool.config.keep_on) else SPOIL
        except Exception:
            return SPOIL

    @classmethod
    def __class_getitem__(cls, arguments):
        return Py_GenericAlias(cls, arguments)

    def __reduce__(self):
        raise TypeError("a lease stands for one loan, so it cannot be copied or pickled")

    def __repr__(self):
        phase = ("ended", "unused", "acquiring", "held")[<int>self.phase]
        place = "" if self.phase == SPENT else f" on pool {self.pool.name!r}"
        return f"<{type(self).__name__}{place}, {phase}>"


# A lease that has ended is kept for reuse, which saves a sixth of the time of a `with` loan.
# It needs a GIL, both to guard this variable and to make the reference count mean what it says.
cdef PyObject* spare_lease = NULL


cdef inline void keep_as_spare(LeaseCore lease) noexcept:
    global spare_lease
    lease.pool = None
    if unlikely(lease.cancel is not None or lease.on_exit is not None):
        lease.cancel = lease.on_exit = None
    PyObject_GC_UnTrack(<void*>lease)  # or a collection under way might finalize it later
    cdef PyObject* previous = spare_lease
    spare_lease = <PyObject*>lease
    retain(spare_lease)
    Py_XDECREF(previous)


cdef inline LeaseCore lease_from(type kind, PoolCore pool, object key, object timeout,
                                 object cancel):
    global spare_lease
    cdef int64_t patience = read_timeout(timeout)
    cdef LeaseCore lease
    if likely(
        spare_lease != NULL and reference_count(spare_lease) == 1
        and type(<object>spare_lease) is kind
    ):
        lease = <LeaseCore>adopt(spare_lease)
        spare_lease = NULL
        PyObject_GC_Track(<void*>lease)
    elif kind is Lease:
        lease = Lease.__new__(Lease)
    else:
        lease = AsyncLease.__new__(AsyncLease)
    lease.timeout = patience
    lease.pool = pool
    if key is not None:  # on 3.11 even storing None costs: all of them count on one word
        lease.obj = key
    if cancel is not None:
        lease.cancel = cancel
    lease.phase = UNUSED
    return lease


@cython.final
@cython.no_gc_clear
cdef class Lease(LeaseCore):
    """One loan from a threaded pool. It can only ever give back its own."""

    cdef inline object borrow(self, bint by_statement):
        self.claim(by_statement)
        try:
            return borrow_blocking(self.pool, self.obj, self.timeout, self.cancel, self)
        except BaseException:
            self.move(ACQUIRING, UNUSED)
            raise

    def __enter__(self):
        return self.borrow(True)

    def __exit__(self, error_type, error, traceback, /):
        if unlikely(self.on_exit is not None) and self.phase == HELD:
            on_exit, self.on_exit = self.on_exit, None
            try:
                on_exit(self.obj, error, self.is_current())
            except BaseException as failure:
                self.end(self.ending_for(type(failure)), MOVES_ON)
                raise
        self.end(self.ending_for(error_type), MOVES_ON)

    def _on_exit(self, function):
        """Call `function(obj, error, held)` as the block ends, as for a commit.

        `held` is False if the loan was ended by other means, and `obj` is no longer the block's.
        """
        check_unused(self.phase)
        self.on_exit = function
        return self

    cdef bint is_current(self) except -1:
        check_for_fork()
        return touch_loan(self.pool.ledger, <PyObject*>self.obj, self.serial) == ENDED

    def acquire(self):
        """Borrow the object, to be given back with `release`."""
        return self.borrow(False)

    def release(self):
        """Give back the object that `acquire` returned."""
        self.end_explicitly(MOVES_ON)

    def __aenter__(self):
        raise TypeError("this pool is for threads: use `with pool.lease()`, or an AsyncPool")

    def __aexit__(self, error_type, error, traceback, /):
        self.__aenter__()


@cython.final
@cython.no_gc_clear
cdef class AsyncLease(LeaseCore):
    """One loan from an async pool. It can only ever give back its own."""

    cdef inline Borrowing borrow(self, bint by_statement):
        check_unused(self.phase)
        cdef Borrowing coroutine = borrowing(self.pool, self.obj, self.timeout, self.cancel)
        coroutine.lease = self
        coroutine.by_statement = by_statement
        return coroutine

    def __aenter__(self):
        return self.borrow(True)

    def __aexit__(self, error_type, error, traceback, /):
        if unlikely(error_type is not None) and not isinstance(error, Exception):
            # A task that is being cancelled must not be kept waiting by a slow hook.
            pool = self.pool
            task = self.end(self.ending_for(error_type), MOVES_ON)
            if task is None or task is NO_OBJECT or pool.ledger.started:
                return DONE
            # The loop is closing its async generators, and nothing else will wait for the task.
            return (<TaskRuntime>pool.runtime).home.wind_down(task.get_loop())
        rest = self.end(self.ending_for(error_type), AWAITS)
        return DONE if rest is NO_OBJECT else joined(rest)

    def acquire(self):
        """Borrow the object, to be given back with `release`. Await the result."""
        return self.borrow(False)

    def release(self):
        """Give back the object that `acquire` returned. Await the result."""
        if self.phase == HELD:
            self.pool.runtime.enter(self.pool, False)
        return joined(self.end_explicitly(AWAITS))

    def release_nowait(self):
        """Give back the object from any thread, callback or finalizer."""
        self.end_explicitly(ELSEWHERE)

    def __enter__(self):
        raise TypeError("this pool is for asyncio: use `async with pool.lease()`")

    def __exit__(self, error_type, error, traceback, /):
        self.__enter__()
