# Loans begin and end. `take_idle` and `end_loan` are the whole of the short path.

cdef enum Taken:
    MISSED
    LENT_AT_ONCE
    NEEDS_HOOKS

# How a loan is to end.
cdef enum Ending:
    RELEASE
    DETACH
    UNLEASE  # it does not end, but goes on as a bare loan
    INVALIDATE
    FAIL_BLOCK  # an exception left the `with` block
    DROP  # its lease was dropped, and nothing else refers to the object

# What the ledger knows of a loan that a caller names.
cdef enum LoanStatus:
    CURRENT
    UNKNOWN_OBJECT
    NOT_LENT
    HELD_BY_LEASE
    RECLAIMED


cdef inline void lend(Ledger* ledger, SubPool* subpool, Slot* slot, Terms* terms,
                      Loan* loan) noexcept nogil:
    """Needs the lock."""
    begin_loan(subpool, slot, terms, ledger.root.counts[NUM_BORROWED] + 1, loan)
    link_before(&ledger.lent, &slot.link)


cdef inline Taken take_idle(SubPool* subpool, Terms* terms, Reservation* reservation,
                            Loan* loan) noexcept nogil:
    """Take an idle object if one is fit and nobody has a better right. Takes the lock."""
    cdef Ledger* ledger = subpool.ledger
    cdef Taken taken = MISSED
    cdef int hooks
    lock_without_recall(ledger)
    update_clock(&ledger.clock)
    cdef Slot* slot = find_idle(subpool, ledger.settings.lifo)
    # Once in each tick too, or threads that take turns would each keep an object from idling out.
    if not HAS_GIL and (slot == NULL or terms.priority > 0 or ledger.recalled != ledger.clock.tick):
        ledger.recalled = ledger.clock.tick
        recall_all(ledger)
        slot = find_idle(subpool, ledger.settings.lifo)
    if likely(
        slot != NULL
        and not ledger.blocks_short_path
        and reason_not_to_lend(ledger, subpool, slot, True) == KEEP
        and not (
            unlikely(ledger.root.counts[NUM_WAITING] | ledger.settings.reserved)
            and must_queue(subpool, terms.priority)
        )
    ):
        hooks = hooks_for_borrow(ledger, slot)
        remove_idle(subpool, slot)
        if likely(hooks == 0):
            switch_interval(&ledger.clock, subpool, slot, IDLE_TIME, HOLD_TIME)
            lend(ledger, subpool, slot, terms, loan)
            loan.duration = 0
            taken = LENT_AT_ONCE
        else:
            switch_interval(&ledger.clock, subpool, slot, IDLE_TIME, WAIT_TIME)
            plan_hooks(slot, PREPARING, hooks, reservation)
            reservation.subpool = subpool
            reservation.permit = reservation.filling = False
            taken = NEEDS_HOOKS
        on_capacity_change(subpool)
    unlock(ledger)
    return taken


cdef bint lend_prepared(Reservation* reservation, Terms* terms, int64_t arrived,
                        Loan* loan) noexcept nogil:
    """Lend a slot that passed its hooks, or mark it if it went out of date. Takes the lock.

    `arrived` is when the borrow began, or 0 if `take_idle` is already timing it.
    """
    cdef Slot* slot = reservation.slot
    cdef Ledger* ledger = slot.subpool.ledger
    cdef Reason reason = KEEP
    lock(ledger)
    update_clock(&ledger.clock)
    if ledger.closed:
        reason = POOL_CLOSED
    elif not reservation.is_new:  # a new object is always lent once, so a borrow cannot spin
        reason = reason_not_to_lend(ledger, slot.subpool, slot, False)
    if reason == KEEP:
        if arrived:
            slot.since = arrived
            slot.accuracy = EXACT
        loan.duration = switch_interval(&ledger.clock, slot.subpool, slot, WAIT_TIME, HOLD_TIME)
        count(slot.subpool, NUM_DELAYED, 1)
        lend(ledger, slot.subpool, slot, terms, loan)
        slot.waited = loan.duration
        if reservation.hook == VALIDATE_BORROWED:
            slot.failures_seen = slot.subpool.failures
        reservation.slot = NULL
        if unlikely(slot.urgent):  # it has moved to a reserved place
            on_capacity_change(slot.subpool)
    else:
        mark_for_destroy(slot, reason, reservation)
    unlock(ledger)
    return reason == KEEP


cdef inline LoanStatus status_of(Slot* slot, int64_t serial) noexcept nogil:
    """Needs the lock."""
    if unlikely(slot == NULL):
        return UNKNOWN_OBJECT
    if likely(is_current_loan(slot, serial)):
        return CURRENT
    return RECLAIMED if slot.reason == ABANDONED else NOT_LENT


cdef inline int64_t close_loan(Ledger* ledger, SubPool* subpool, Slot* slot,
                               int starting) noexcept nogil:
    """Returns how long it was held. Needs the lock."""
    unlink(&slot.link)
    count(subpool, NUM_RETURNED, 1)
    if unlikely(slot.urgent):
        count(subpool, NUM_URGENT, -1)
    return switch_interval(&ledger.clock, subpool, slot, HOLD_TIME, starting)


cdef void end_with_more_to_do(Ledger* ledger, Slot* slot, Ending ending, Reason reason,
                              Reservation* reservation, Loan* loan) noexcept nogil:
    """Give the slot to the flow: to be returned, destroyed or, if detached, freed.

    Needs the lock.
    """
    if ending == UNLEASE:
        slot.leased = False
        return
    loan.duration = close_loan(ledger, slot.subpool, slot, NO_INTERVAL)
    reservation.subpool = slot.subpool  # the slot keeps it from being dropped
    reservation.permit = reservation.filling = False
    if ending == DETACH:
        reservation.slot = slot
        remove_entry(&ledger.slots, &slot.entry)
        count(slot.subpool, NUM_DETACHED, 1)
        free_place(slot.subpool)
        return
    slot.failed = ending != RELEASE
    if slot.failed and not ledger.fixed:
        reason = INVALIDATED if ending == INVALIDATE else BLOCK_FAILED
        if ending == DROP:
            reason = DROPPED
    if reason == KEEP:
        plan_hooks(slot, RETURNING, ledger.settings.return_hooks, reservation)
    else:
        mark_for_destroy(slot, reason, reservation)


cdef inline LoanStatus end_loan(Ledger* ledger, PyObject* obj, int64_t serial, bint by_lease,
                                Ending ending, Reservation* reservation, Loan* loan) noexcept nogil:
    """End the loan of `obj` if it is CURRENT, or else change nothing. Takes the lock."""
    cdef Reason reason
    cdef SubPool* subpool = &ledger.root
    reservation.slot = NULL
    loan.key = NULL
    if ending == RELEASE and return_cached(ledger, obj, serial, by_lease, loan):
        return CURRENT
    lock_without_recall(ledger)
    update_clock(&ledger.clock)
    cdef Slot* slot = find_slot(ledger, obj)
    if not HAS_GIL and slot != NULL and (slot.state == CACHED or ending != RELEASE):
        recall_all(ledger)
    cdef LoanStatus status = status_of(slot, serial)
    if likely(status == CURRENT) and unlikely(ending == RELEASE and slot.leased and not by_lease):
        status = HELD_BY_LEASE
    if likely(status == CURRENT):
        if unlikely(ledger.keyed):
            subpool = slot.subpool
        if unlikely(ledger.clock.always_exact):  # there are listeners
            loan.key = subpool.key
            retain(loan.key)
        reason = reason_not_to_keep(ledger, subpool, slot)
        if likely(ending == RELEASE and reason == KEEP and not ledger.settings.return_hooks):
            loan.duration = close_loan(ledger, subpool, slot, IDLE_TIME)
            if HAS_GIL or not cache_slot(ledger, slot):
                add_idle(subpool, slot, True)
                on_capacity_change(subpool)
        else:
            end_with_more_to_do(ledger, slot, ending, reason, reservation, loan)
    unlock(ledger)
    return status


cdef void note_cancelled_loan(Ledger* ledger, PyObject* obj, int64_t serial) noexcept nogil:
    """A borrower is giving up. If it waited longer than it held, it was served too late.

    Takes the lock.
    """
    lock(ledger)
    cdef Slot* slot = find_slot(ledger, obj)
    if status_of(slot, serial) == CURRENT and not slot.urgent:
        if slot.waited > read_clock(&ledger.clock) - slot.since:
            note_give_up(slot.subpool, slot.since - slot.waited, True)
    unlock(ledger)


cdef inline LoanStatus touch_loan(Ledger* ledger, PyObject* obj, int64_t serial) noexcept nogil:
    """Mark a loan as in use, if it is CURRENT. Takes the lock."""
    lock(ledger)
    cdef Slot* slot = find_slot(ledger, obj)
    cdef LoanStatus status = status_of(slot, serial)
    if status == CURRENT:
        update_clock(&ledger.clock)
        slot.touched = ledger.clock.now
        slot.leak_reported = False
    unlock(ledger)
    return status


cdef PyObject* swap_site(Ledger* ledger, Loan* loan, PyObject* site) noexcept nogil:
    """Note where a loan began. Returns a reference to release. Takes the lock."""
    lock(ledger)
    cdef Slot* slot = find_slot(ledger, loan.obj)
    retain(site)
    if status_of(slot, loan.serial) == CURRENT:
        slot.site, site = site, slot.site
    unlock(ledger)
    return site
