# Loans begin and end. `take_idle` and `end_loan` are the whole of the hot path.

cdef enum Taken:
    MISSED
    LENT_AT_ONCE
    NEEDS_PREPARING

cdef enum Ending:
    RELEASE
    INVALIDATE
    SPOIL  # an exception left the `with` block
    UNREACHABLE_DROP  # the lease was dropped, and nothing else refers to the object
    DETACH
    DROP  # the lease was dropped: the holder keeps the object as a bare loan

cdef enum Outcome:
    ENDED  # nothing is left to do
    CLAIMED  # the claim has a slot: returning, doomed or, after DETACH, out of the ledger
    UNKNOWN_OBJECT
    NOT_LENT
    HELD_BY_LEASE
    TAKEN_BACK


cdef inline int borrow_steps(Ledger* ledger, Slot* slot) noexcept nogil:
    cdef int steps = ledger.settings.borrow_steps
    if steps and ledger.clock.now + TICK - slot.since < ledger.settings.validate_after:
        steps &= ~(<int>VALIDATE_BORROWED)
    return steps


cdef inline void plan_hooks(Slot* slot, State state, int steps, Claim* claim) noexcept nogil:
    slot.state = state
    claim.slot = slot
    claim.steps = steps
    claim.step = 0


cdef inline void start_preparing(Slot* slot, int steps, Claim* claim) noexcept nogil:
    claim.fresh = slot.state == NEW
    plan_hooks(slot, PREPARING, steps, claim)


cdef inline void lend(Ledger* ledger, Bucket* bucket, Slot* slot, bint leased,
                      Loan* loan) noexcept nogil:
    count(bucket, BORROWED, 1)
    slot.state = LENT
    slot.leased = leased
    slot.leak_reported = False
    slot.loans += 1
    slot.serial = ledger.root.counts[<int>BORROWED]
    link_before(&ledger.lent, &slot.link)
    loan.serial = slot.serial
    loan.obj = object_in(slot)
    retain(loan.obj)


cdef bint must_queue(Ledger* ledger) noexcept nogil:
    cdef Request* request = next_to_serve(ledger)
    return request != NULL and not may_be_overtaken(ledger, request)


cdef inline Taken take_idle(Bucket* bucket, bint leased, Claim* claim, Loan* loan) noexcept nogil:
    """Take an idle object if one is fit and nobody has a better right. Takes the lock."""
    cdef Ledger* ledger = bucket.ledger
    cdef Taken taken = MISSED
    cdef Slot* slot
    cdef int steps
    lock(ledger)
    observe(&ledger.clock)
    slot = idle_slot(bucket, ledger.settings.lifo)
    if likely(
        slot != NULL
        and not ledger.gated
        and unfitness(ledger, bucket, slot, True) == KEEP
        and not (ledger.root.counts[<int>WAITING] and must_queue(ledger))
    ):
        steps = borrow_steps(ledger, slot)
        unshelve(bucket, slot)
        if likely(steps == 0):
            lap(&ledger.clock, bucket, slot, IDLE_TIME, HOLD_TIME)
            lend(ledger, bucket, slot, leased, loan)
            loan.duration = 0
            taken = LENT_AT_ONCE
        else:
            lap(&ledger.clock, bucket, slot, IDLE_TIME, WAIT_TIME)
            start_preparing(slot, steps, claim)
            taken = NEEDS_PREPARING
        settle(bucket)
    unlock(ledger)
    return taken


cdef bint lend_prepared(Claim* claim, bint leased, int64_t arrived, Loan* loan) noexcept nogil:
    """Lend the claim's slot, or doom it if it went out of date meanwhile. Takes the lock.

    `arrived` is when the borrow began, or 0 if `take_idle` is already timing it.
    """
    cdef Slot* slot = claim.slot
    cdef Ledger* ledger = slot.bucket.ledger
    cdef Reason reason = KEEP
    lock(ledger)
    observe(&ledger.clock)
    if ledger.closed:
        reason = POOL_CLOSED
    elif not claim.fresh:  # a new object is always lent once, so that a borrow cannot spin
        reason = unfitness(ledger, slot.bucket, slot, False)
    if reason == KEEP:
        if arrived:
            slot.since = arrived + ledger.clock.skew
            slot.accuracy = EXACT
        loan.duration = lap(&ledger.clock, slot.bucket, slot, WAIT_TIME, HOLD_TIME)
        count(slot.bucket, DELAYED, 1)
        lend(ledger, slot.bucket, slot, leased, loan)
        claim.slot = NULL
    else:
        doom(slot, reason, claim)
    unlock(ledger)
    return reason == KEEP


cdef inline Outcome check_holder(Slot* slot, int64_t serial) noexcept nogil:
    if unlikely(slot == NULL):
        return UNKNOWN_OBJECT
    if likely(slot.state == LENT and (serial == 0 or serial == slot.serial)):
        return ENDED
    return TAKEN_BACK if slot.reason == ABANDONED else NOT_LENT


cdef inline int64_t close_loan(Ledger* ledger, Bucket* bucket, Slot* slot,
                               int starting) noexcept nogil:
    unlink(&slot.link)
    count(bucket, RETURNED, 1)
    return lap(&ledger.clock, bucket, slot, HOLD_TIME, starting)


cdef Outcome end_otherwise(Ledger* ledger, Slot* slot, Ending ending, Reason reason,
                           Claim* claim, Loan* loan) noexcept nogil:
    if ending == DROP:
        slot.leased = False
        return ENDED
    loan.duration = close_loan(ledger, slot.bucket, slot, NO_INTERVAL)
    if ending == DETACH:
        claim.slot = slot
        remove_entry(&ledger.slots, &slot.entry)
        count(slot.bucket, DETACHED, 1)
        vacate(ledger, slot.bucket)
        return CLAIMED
    if ending != RELEASE and not ledger.fixed:
        reason = (
            INVALIDATED if ending == INVALIDATE else BLOCK_RAISED if ending == SPOIL else DROPPED
        )
    if reason == KEEP:
        plan_hooks(slot, RETURNING, ledger.settings.return_steps, claim)
    else:
        doom(slot, reason, claim)
    return CLAIMED


cdef inline Outcome end_loan(Ledger* ledger, PyObject* obj, int64_t serial, bint by_lease,
                             Ending ending, Claim* claim, Loan* loan) noexcept nogil:
    """End the loan of `obj`, or change nothing and say why not. Takes the lock.

    A serial of 0 stands for whichever loan is current.
    """
    cdef Reason reason
    cdef Bucket* bucket = &ledger.root
    lock(ledger)
    observe(&ledger.clock)
    cdef Slot* slot = find_slot(ledger, obj)
    cdef Outcome outcome = check_holder(slot, serial)
    if likely(outcome == ENDED):
        if unlikely(ending == RELEASE and slot.leased and not by_lease):
            outcome = HELD_BY_LEASE
        else:
            if unlikely(ledger.keyed):
                bucket = slot.bucket
            if unlikely(ledger.clock.always_exact):
                loan.key = bucket.key
                retain(loan.key)
            reason = reason_to_discard(ledger, bucket, slot)
            if likely(ending == RELEASE and reason == KEEP and not ledger.settings.return_steps):
                loan.duration = close_loan(ledger, bucket, slot, IDLE_TIME)
                shelve(bucket, slot, True)
                settle(bucket)
            else:
                outcome = end_otherwise(ledger, slot, ending, reason, claim, loan)
    unlock(ledger)
    return outcome


cdef inline Outcome touch_loan(Ledger* ledger, PyObject* obj, int64_t serial) noexcept nogil:
    """Mark a loan as in use; ENDED here means that it is current. Takes the lock."""
    lock(ledger)
    cdef Slot* slot = find_slot(ledger, obj)
    cdef Outcome outcome = check_holder(slot, serial)
    if outcome == ENDED:
        observe(&ledger.clock)
        slot.touched = ledger.clock.now
        slot.leak_reported = False
    unlock(ledger)
    return outcome


cdef PyObject* swap_site(Ledger* ledger, Loan* loan, PyObject* site) noexcept nogil:
    """Note where a loan began. Returns a reference to release. Takes the lock."""
    lock(ledger)
    cdef Slot* slot = find_slot(ledger, loan.obj)
    retain(site)
    if check_holder(slot, loan.serial) == ENDED:
        slot.site, site = site, slot.site
    unlock(ledger)
    return site
