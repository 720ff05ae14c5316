# The two leases that users see.

@cython.final
@cython.no_gc_clear
cdef class Lease(LeaseState):
    """One loan from a threaded pool. It can only ever give back its own."""

    cdef inline object borrow(self, bint by_statement):
        cdef Loan loan
        cdef PyObject* pool = self.kept_pool
        self.start_acquiring(by_statement)
        try:
            obj = acquire(<PoolState>pool, self.obj, &self.terms, self.cancel, &loan)
            if unlikely(type(obj) is Borrow):
                raise (<Borrow>obj).take_error()
        except BaseException:
            self.move(ACQUIRING, UNUSED)
            raise
        self.begin(&loan)
        return obj

    def __enter__(self):
        return self.borrow(True)

    def __exit__(self, error_type, error, traceback, /):
        if unlikely(self.on_exit is not None) and self.phase == HELD:
            on_exit, self.on_exit = self.on_exit, None
            try:
                on_exit(self.obj, error, self.is_current())
            except BaseException as failure:
                self.end_block(type(failure), failure, MOVES_ON)
                raise
        self.end_block(error_type, error, MOVES_ON)

    def _on_exit(self, function):
        """Call `function(obj, error, held)` as the block ends, as for a commit.

        `held` is False if the loan was ended by other means, and `obj` is no longer the block's.
        """
        check_unused(self.phase)
        self.on_exit = function
        return self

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
cdef class AsyncLease(LeaseState):
    """One loan from an async pool. It can only ever give back its own."""

    cdef inline Borrowing borrow(self, bint by_statement):
        check_unused(self.phase)
        cdef Borrowing coroutine = new_borrowing(self.pool(), self.obj, &self.terms, self.cancel)
        coroutine.lease = self
        coroutine.by_statement = by_statement
        return coroutine

    def __aenter__(self):
        return self.borrow(True)

    def __aexit__(self, error_type, error, traceback, /):
        pool = self.pool()
        # A task that is being cancelled must not be kept waiting by a slow hook.
        cdef bint interrupted = error_type is not None and not isinstance(error, Exception)
        rest = self.end_block(error_type, error, MOVES_ON if interrupted else AWAITS)
        if likely(rest is None) or rest is NO_OBJECT or (interrupted and pool.ledger.started):
            return DONE
        if interrupted:
            # The loop is closing its async generators, and nothing else will wait for the task.
            return (<TaskRuntime>pool.runtime).owner.wind_down(rest.get_loop())
        return joined(pool, rest)

    def acquire(self):
        """Borrow the object, to be given back with `release`."""
        return self.borrow(False)

    def release(self):
        """Give back the object that `acquire` returned."""
        pool = self.pool()
        if self.phase == HELD:
            pool.runtime.enter(pool, False)
        return joined(pool, self.end_explicitly(AWAITS))

    def release_nowait(self):
        """Give back the object from any thread, callback or finalizer."""
        self.end_explicitly(ELSEWHERE)

    def _exit_nowait(self, error):
        """End the loan from any thread, as a block does that raised `error`, or None."""
        self.end_block(None if error is None else type(error), error, ELSEWHERE)

    def __enter__(self):
        raise TypeError("this pool is for asyncio: use `async with pool.lease()`")

    def __exit__(self, error_type, error, traceback, /):
        self.__enter__()


cdef inline LeaseState new_lease(type kind, PoolState pool, object key, object timeout,
                                 object cancel, object priority, object keep_on):
    global spare_lease
    cdef Terms terms
    cdef LeaseState lease
    read_terms(&terms, timeout, priority, True)
    if unlikely(keep_on is not None):
        keep_on = read_keep_on(keep_on)
    if likely(
        spare_lease != NULL and reference_count(spare_lease) == 1
        and type(<object>spare_lease) is kind
    ):
        lease = <LeaseState>adopt(spare_lease)
        spare_lease = NULL
        PyObject_GC_Track(<void*>lease)
    elif kind is Lease:
        lease = Lease.__new__(Lease)
    else:
        lease = AsyncLease.__new__(AsyncLease)
    lease.terms = terms
    lease.keeper = keeper_of(pool)
    lease.kept_pool = <PyObject*>pool
    if key is not None:  # on 3.11 even storing None costs: all of them count on one word
        lease.obj = key
    if cancel is not None:
        lease.cancel = cancel
    if keep_on is not None:
        lease.keep_on = keep_on
    lease.phase = UNUSED
    return lease
