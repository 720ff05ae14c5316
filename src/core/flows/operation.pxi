# An operation is one run of a flow that may wait. It owns a reservation, and however it ends,
# `clean_up` gives back whatever that still holds.

from sys import is_finalizing as _is_finalizing

cdef object is_finalizing = _is_finalizing  # a module's globals may be gone by then

cdef enum:
    TIME_SLICE_NS = 300000  # the longest that a long job runs without letting borrowers in


@cython.internal
cdef class Operation:
    cdef PoolState pool
    cdef Request request
    cdef Reservation* reservation  # the request's
    cdef Operation requester  # the borrower that it works for, which is free to leave meanwhile
    cdef object outcome  # of the hooks so far
    cdef list failed_hooks  # of a borrower: those that ran beside it
    cdef bint unstarted  # it has taken a reservation over, and `run` has yet to begin
    cdef int64_t slice_ends

    def __cinit__(self, PoolState pool not None):
        self.pool = pool
        self.reservation = &self.request.reservation

    def __del__(self):
        # A forgotten `await`, or a loop that ended first.
        if self.unstarted and not is_finalizing():
            self.abort()

    cdef void take_over(self, Reservation* reservation, object outcome) noexcept:
        move_reservation(reservation, self.reservation)
        self.outcome = outcome
        self.unstarted = True

    cdef bint take_start(self) noexcept:
        """True for just one of `run` and `abort`, which may be called on two threads at once."""
        with cython.critical_section(self):
            unstarted, self.unstarted = self.unstarted, False
        return unstarted

    async def run(self):
        if self.take_start():
            try:
                await self.work()
            finally:
                self.clean_up()

    def abort(self):
        if self.take_start():
            self.clean_up()

    cdef int give_up_slot(self) except -1:
        """Deal with the slot of a flow that has ended early, without making its caller wait."""
        raise NotImplementedError

    cdef int clean_up(self) except -1:
        cdef SubPool* subpool = self.reservation.subpool
        if subpool == NULL:
            return 0
        cdef Ledger* ledger = subpool.ledger
        try:
            if self.reservation.permit:
                give_up_permit(self.reservation, False)
            if self.reservation.slot != NULL:
                self.give_up_slot()
        finally:
            unpin(self.reservation)
            after_transition(self.pool, ledger)
        return 0

    cdef object yield_if_due(self):
        """Returns what to await between two steps of a long job."""
        cdef int64_t now = perf_counter_ns()
        if self.slice_ends == 0:
            self.slice_ends = now + TIME_SLICE_NS
        elif now >= self.slice_ends:
            self.slice_ends = 0
            return self.pool.runtime.yield_now()
        return DONE


cdef inline Request* request_of(Operation requester) noexcept:
    return NULL if requester is None else &requester.request


cdef inline object joined(PoolState pool, object rest):
    """What to await for the result of a flow that returns None, a coroutine or a task."""
    return DONE if likely(rest is None) else pool.runtime.join(rest)


async def finish_hooks(Operation operation, int64_t deadline):
    """Await the hooks that `run_hooks` left, and return the outcome. A cancellation is raised."""
    outcome, operation.outcome = operation.outcome, None
    while is_pending(outcome):
        try:
            result = await operation.pool.runtime.await_hook(outcome, deadline)
            if operation.reservation.hook & VALIDATIONS and not result:
                return REJECTED_BY_NONE if result is None else REJECTED
        except Exception as error:
            return error
        outcome = run_hooks(operation.pool, operation.reservation)
    return outcome
