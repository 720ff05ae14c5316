# Ending a loan: release, invalidate and detach, for bare loans and leases alike.

cdef enum Caller:
    MOVES_ON  # runs sync hooks, and leaves async ones to a task
    AWAITS
    ELSEWHERE  # may be off the pool's loop, so it runs no hook at all


cdef object give_back(PoolCore pool, object obj, int64_t serial, bint by_lease, Ending ending,
                      Caller caller):
    """Returns None, or what an async caller may wait for."""
    cdef Claim claim
    cdef Loan loan
    check_for_fork()
    cdef Ledger* ledger = pool.ledger
    loan.key = NULL
    loan.duration = 0
    cdef Outcome outcome = end_loan(ledger, <PyObject*>obj, serial, by_lease, ending, &claim, &loan)
    if likely(outcome == ENDED and not (ledger.room.has_errands or pool.listening or loan.key)):
        return None
    if outcome == ENDED or outcome == CLAIMED:
        if outcome == ENDED:
            claim.slot = NULL
        rest = after_loan(pool, ledger, ending, caller, &claim, &loan)
        if ending == DETACH:
            pool._detached(obj)
        return rest
    return give_back_stranger(pool, obj, by_lease, ending, caller, outcome)


cdef object after_loan(PoolCore pool, Ledger* ledger, Ending ending, Caller caller,
                       Claim* claim, Loan* loan):
    key = None if loan.key == NULL else adopt(loan.key)
    if claim.slot != NULL and ending == DETACH:
        release_slot(claim.slot, False)
        claim.slot = NULL
    try:
        after_transition(pool, ledger)
        if caller == ELSEWHERE:
            pool.runtime.stir()
        if ending != DROP:
            emit(pool, "return", <PyObject*>key, loan.duration, None, None)
    finally:
        rest = None if claim.slot == NULL else check_in(pool, claim, caller)
    return rest


cdef object check_in(PoolCore pool, Claim* claim, Caller caller):
    """Take a slot whose loan has ended to the idle list, or to its destruction."""
    cdef Restock restock
    claim.bucket = claim.slot.bucket
    claim.permit = claim.stocking = False
    outcome = None
    if caller != ELSEWHERE:
        if claim.slot.state == RETURNING:
            outcome = run_hooks(pool, claim)
        if not is_unfinished(outcome):
            return finish_return(pool, claim, outcome)
    restock = Restock.__new__(Restock, pool)
    restock.take_over(claim)
    restock.pending = outcome
    return restock.run() if caller == AWAITS else pool.runtime.see_through(restock)


cdef object finish_return(PoolCore pool, Claim* claim, object failure):
    """Settle a slot that was on its way to the idle list. Returns None, or a task to wait for."""
    cdef Ledger* ledger = claim.slot.bucket.ledger
    if failure is not None:
        return reject(pool, claim, failure, None)
    if claim.slot.state != DOOMED:
        put_back(claim)
    if claim.slot != NULL:
        return dispose(pool, claim, None)
    after_transition(pool, ledger)
    return None


cdef inline object joined(object rest):
    """What to await for the result of `give_back`, `dispose` and their kin."""
    return DONE if likely(rest is None) else join_task(rest)


@cython.internal
@cython.final
cdef class Restock(Errand):
    """Runs the hooks that stand between a slot and the idle list."""

    async def run(self):
        cdef Claim* claim = self.claim
        self.unstarted = False
        try:
            outcome, self.pending = self.pending, None
            if claim.slot.state == NEW:
                prepare_new(claim, False)
            if outcome is None and claim.slot.state == RETURNING:
                outcome = run_hooks(self.pool, claim)
            outcome = await self.finish_hooks(outcome, UNLIMITED)
            await joined(finish_return(self.pool, claim, outcome))
        finally:
            self.settle_up()


cdef object give_back_stranger(PoolCore pool, object obj, bint by_lease, Ending ending,
                               Caller caller, Outcome outcome):
    """The ledger has no such loan: a guard, a loan that was ended for its holder, or misuse."""
    if outcome == UNKNOWN_OBJECT and is_guard_of(pool, obj):
        was_live = (<Guard>obj).is_live()
        rest = give_back(pool, (<Guard>obj).obj, (<Guard>obj).serial, by_lease, ending, caller)
        (<Guard>obj).detached = was_live and ending == DETACH
        return rest
    if not is_excused(pool, obj, outcome, True) and not by_lease:
        raise not_borrowed(pool, obj, outcome)
    return None


cdef bint is_excused(PoolCore pool, object obj, Outcome outcome, bint returning) except -1:
    """Whether the loan was taken back, or was made by a parent process."""
    if outcome == HELD_BY_LEASE:
        return False
    if outcome == TAKEN_BACK or is_inherited(pool, obj):
        return True
    return pool.taken_back.discard(obj) if returning else pool.taken_back.holds(obj)


cdef object not_borrowed(PoolCore pool, object obj, Outcome outcome):
    pool.check_initialised()
    return pool.reports.not_borrowed(pool, obj, outcome != UNKNOWN_OBJECT, outcome == HELD_BY_LEASE)
