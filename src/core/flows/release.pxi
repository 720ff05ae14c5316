# Ending a loan: the transition, the hooks of a return, and then the idle list or `destroy`.
# Release, invalidate and detach all come this way, for bare loans and leases alike.

# Who is ending the loan, which decides where the hooks run.
cdef enum Caller:
    MOVES_ON  # runs sync hooks, and leaves async ones to a task
    AWAITS
    ELSEWHERE  # may be off the pool's loop, so it leaves every hook to the runtime


cdef extern from "Python.h":
    PyObject* PyErr_GetHandledException()


cdef bint is_giving_up() noexcept:
    """Whether the caller is in the `finally` or `__exit__` of a cancellation or a time-out."""
    error = adopt_or_none(PyErr_GetHandledException())
    return error is not None and (
        isinstance(error, TimeoutError) or not isinstance(error, Exception)
    )


cdef object give_back(PoolState pool, object obj, int64_t serial, bint by_lease, Ending ending,
                      Caller caller):
    """Returns what `joined` takes."""
    cdef Reservation reservation
    cdef Loan loan
    if is_in_fork_finalizer():
        return None
    cdef Ledger* ledger = pool.ledger
    if unlikely(ledger.root.counts[NUM_WAITING]) and is_giving_up():
        note_cancelled_loan(ledger, <PyObject*>obj, serial)
    cdef LoanStatus status = end_loan(
        ledger, <PyObject*>obj, serial, by_lease, ending, &reservation, &loan
    )
    if unlikely(status != CURRENT):
        return give_back_unknown(pool, obj, by_lease, ending, caller, status)
    if likely(not (reservation.slot or loan.key or pool.has_listeners)):
        if likely(not ledger.waits.has_deferred):
            return None  # the short path: it is idle already
    return after_loan(pool, ledger, obj, ending, caller, &reservation, &loan)


cdef object after_loan(PoolState pool, Ledger* ledger, object obj, Ending ending, Caller caller,
                       Reservation* reservation, Loan* loan):
    key = adopt_or_none(loan.key)
    if ending == DETACH:
        free_detached(reservation)
    try:
        after_transition(pool, ledger)
        if caller == ELSEWHERE:
            pool.runtime.wake_loop()
        if ending != UNLEASE:
            emit(pool, "return", key, loan.duration, None, None)
    finally:
        rest = None if reservation.slot == NULL else put_back(pool, reservation, caller)
    if ending == DETACH:
        pool._detached(obj)
    return rest


cdef object put_back(PoolState pool, Reservation* reservation, Caller caller,
                     Request* requester=NULL):
    """Take a slot that nobody holds to the idle list or to `destroy`. Returns as `give_back`."""
    outcome = None
    if caller != ELSEWHERE:
        outcome = start_return(pool, reservation)
        if unlikely(requester != NULL):  # it gets its place back before the slot is idle
            requeue_delegated(reservation.subpool.ledger, requester)
        if not is_pending(outcome):
            return finish_return(pool, reservation, outcome)
    return continue_return(pool, reservation, outcome, caller)


cdef inline object start_return(PoolState pool, Reservation* reservation):
    if reservation.slot.state in (NEW, PREPARING):
        plan_next(reservation, False)
    return None if reservation.slot.state == MARKED else run_hooks(pool, reservation)


cdef object continue_return(PoolState pool, Reservation* reservation, object outcome,
                            Caller caller):
    cdef Return operation = Return.__new__(Return, pool)
    operation.take_over(reservation, outcome)
    operation.may_be_forgotten = caller == AWAITS
    if caller == AWAITS:
        return operation.run()
    return pool.runtime.run_to_end(operation.run, operation.abort)


async def await_return(Operation operation):
    """`put_back` for an operation's own slot. Returns whether it was kept, and its failure."""
    if operation.outcome is None:
        operation.outcome = start_return(operation.pool, operation.reservation)
    failure = await finish_hooks(operation, check_deadline(operation.reservation.subpool.ledger))
    if failure is None and operation.reservation.slot.state != MARKED:
        make_idle(operation.reservation)
    cdef bint kept = operation.reservation.slot == NULL
    await joined(operation.pool, finish_return(operation.pool, operation.reservation, failure))
    return kept, failure


cdef object finish_return(PoolState pool, Reservation* reservation, object failure):
    cdef Ledger* ledger = reservation.subpool.ledger
    if failure is not None:
        return reject(pool, reservation, failure, None)
    if reservation.slot != NULL and reservation.slot.state != MARKED:
        make_idle(reservation)
    if reservation.slot != NULL:
        return destroy(pool, reservation, None)
    after_transition(pool, ledger)
    return None


@cython.internal
cdef class SlotOperation(Operation):
    """An operation that saves its object, if it ends early with no hook half run."""

    cdef int give_up_slot(self) except -1:
        outcome, self.outcome = self.outcome, None
        cdef int state = self.reservation.slot.state
        if self.may_save_slot() and (
            state == NEW
            or (state == PREPARING and self.reservation.is_prepared)
            or (state == RETURNING and is_pending(outcome))
        ):
            continue_return(self.pool, self.reservation, outcome, MOVES_ON)
            return 0
        close_if_unstarted(outcome)
        if state == DESTROYING:
            finish_destroy(self.pool, self.reservation, None, 0)
        else:
            if state != MARKED:
                reject_slot(self.reservation, INTERRUPTED, NULL)
            destroy(self.pool, self.reservation, None)
        return 0

    cdef bint may_save_slot(self) noexcept:
        return True


@cython.internal
@cython.final
cdef class Return(SlotOperation):
    cdef bint may_be_forgotten  # its caller may forget to await it; a task is the last resort

    def work(self):
        return await_return(self)

    cdef bint may_save_slot(self) noexcept:
        return self.may_be_forgotten


cdef object give_back_unknown(PoolState pool, object obj, bint by_lease, Ending ending,
                              Caller caller, LoanStatus status):
    """The ledger has no such loan: a guard, a loan that was ended for its holder, or misuse."""
    cdef Guard guard
    if status == UNKNOWN_OBJECT and is_guard_of(pool, obj):
        guard = <Guard>obj
        was_live = guard.is_live()
        rest = give_back(pool, guard.obj, guard.serial, by_lease, ending, caller)
        guard.detached = was_live and ending == DETACH
        return rest
    if not was_ended_for_holder(pool, obj, status, True) and not by_lease:
        raise not_borrowed(pool, obj, status)
    return None


cdef bint was_ended_for_holder(PoolState pool, object obj, LoanStatus status,
                               bint returning) except -1:
    """Whether the loan was reclaimed, or was made by a parent process."""
    check_initialised(pool)
    if status == HELD_BY_LEASE:
        return False
    if status == RECLAIMED or is_inherited(pool, obj):
        return True
    return pool._reclaimed.discard(obj) if returning else pool._reclaimed.holds(obj)


cdef object not_borrowed(PoolState pool, object obj, LoanStatus status):
    check_initialised(pool)
    return _reports.not_borrowed(pool, obj, status != UNKNOWN_OBJECT, status == HELD_BY_LEASE)
