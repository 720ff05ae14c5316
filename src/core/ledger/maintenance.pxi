# The transitions of maintenance. Each handles one object or a short run of them, so that no
# pass holds the lock for long.

cdef enum:
    LONGEST_RUN = 64

cdef enum Finding:
    PASS_IS_OVER
    NOTHING_YET
    FOUND_IDLE
    FOUND_LEAK  # unused for `leak_after`
    FOUND_OVERDUE  # unused for `abandon_after`
    FOUND_UNREACHABLE


cdef Slot* advance(Slot* cursor, Link* head, int64_t started) noexcept nogil:
    """Move the cursor past the next slot that was listed when its pass began. Needs the lock."""
    cdef Link* link = cursor.link.next
    if not is_linked(&cursor.link):
        link = head.next
        cursor.since = started
    leave_ring(&cursor.link)
    if link == head or slot_of_link(link).since > cursor.since:
        return NULL
    link_before(link.next, &cursor.link)
    return slot_of_link(link)


cdef int64_t start_pass(Ledger* ledger, Slot* rewound) noexcept nogil:
    """The ledger's time. Sends a cursor, if given, back to the start. Takes the lock."""
    lock(ledger)
    update_clock(&ledger.clock)
    if rewound != NULL:
        leave_ring(&rewound.link)
    cdef int64_t now = read_clock(&ledger.clock)
    end_stale_outages(ledger, now)
    unlock(ledger)
    return now


# Idle objects

cdef Finding examine_idle(Ledger* ledger, int64_t started, int64_t* left, Reservation* reservation,
                          SlotSnapshot* snapshot) noexcept nogil:
    """Find an idle slot to destroy, or to put under test and describe. Takes the lock."""
    cdef Finding finding = NOTHING_YET
    cdef Reason reason
    cdef Slot* slot
    cdef int run = LONGEST_RUN
    lock(ledger)
    update_clock(&ledger.clock)
    while run and left[0] and finding == NOTHING_YET:
        run -= 1
        slot = advance(&ledger.idle_cursor, &ledger.root.idle, started)
        if slot == NULL:
            finding = PASS_IS_OVER
        elif slot.state == IDLE:
            left[0] -= 1
            reason = reason_to_evict(ledger, slot)
            if reason != KEEP:
                mark_idle_for_destroy(slot, reason, reservation)
                finding = FOUND_IDLE
            elif ledger.settings.idle_hooks or ledger.settings.has_policy:
                copy_slot(ledger, slot, snapshot)
                plan_hooks(slot, TESTING, ledger.settings.idle_hooks, reservation)
                count_as(slot, NUM_IN_MAINTENANCE)
                on_capacity_change(slot.subpool)
                finding = FOUND_IDLE
    unlock(ledger)
    return finding


cdef bint mark_oldest_idle(Reservation* reservation, Reason reason, int64_t started) noexcept nogil:
    """Mark the longest-idle slot, if it was idle when the pass started. Takes the lock."""
    cdef SubPool* subpool = reservation.subpool
    cdef Ledger* ledger = subpool.ledger
    lock(ledger)
    cdef Slot* slot = find_idle(subpool, False)
    cdef bint found = slot != NULL and (
        ledger.closed
        or (not ledger.fixed and slot.since <= started)
        and (reason != OVER_MAX_SIZE or is_oversize(subpool))
    )
    if found:
        mark_idle_for_destroy(slot, reason, reservation)
    unlock(ledger)
    return found


cdef void retire_tested(SubPool* subpool) noexcept nogil:
    """Make slots under test fail it, since `clear` cannot take them. Takes the lock."""
    cdef Ledger* ledger = subpool.ledger
    cdef Slot* slot
    lock(ledger)
    cdef Link* link = subpool.idle.next
    while link != &subpool.idle and not ledger.fixed:
        slot = slot_in_idle_list(subpool, link)
        if slot.state == IDLE:
            break  # all from here on came back after the clearing began
        slot.generation = subpool.generation - 1
        link = link.next
    unlock(ledger)


# Loans

cdef inline bint only_the_pool_holds(Slot* slot) noexcept nogil:
    """Needs the lock."""
    # Without a GIL the count is the sum of two fields, so one reading can be torn.
    return reference_count(object_in(slot)) == 1 and reference_count(object_in(slot)) == 1


cdef Finding examine_loans(Ledger* ledger, int64_t started, bint seek_unreachable,
                           SlotSnapshot* snapshot) noexcept nogil:
    """Find a loan to report or reclaim, and describe it. Takes the lock."""
    cdef Finding finding = NOTHING_YET
    cdef Slot* slot
    cdef int64_t unused
    cdef int run = LONGEST_RUN
    lock(ledger)
    update_clock(&ledger.clock)
    while run and finding == NOTHING_YET:
        run -= 1
        slot = advance(&ledger.lent_cursor, &ledger.lent, started)
        if slot == NULL:
            finding = PASS_IS_OVER
            break
        unused = ledger.clock.now - TICK - last_use(slot)
        if unused >= ledger.settings.abandon_after:
            finding = FOUND_OVERDUE
        elif seek_unreachable and only_the_pool_holds(slot):
            finding = FOUND_UNREACHABLE
        elif unused >= ledger.settings.leak_after and not slot.leak_reported:
            finding = FOUND_LEAK
            slot.leak_reported = True
        else:
            continue
        copy_slot(ledger, slot, snapshot)
    unlock(ledger)
    return finding


cdef int64_t find_overdue(SubPool* subpool, SlotSnapshot* snapshot) noexcept nogil:
    """Describe an overdue loan that is in a sub-pool's way and return 0, or return the time until
    there can be one. Takes the lock."""
    cdef Ledger* ledger = subpool.ledger
    cdef int64_t allowed = ledger.settings.abandon_after + TICK
    cdef Slot* slot
    lock(ledger)
    cdef int64_t now = read_clock(&ledger.clock)
    cdef SubPool* scope = shared_queue(subpool)
    cdef int64_t due = ledger.next_overdue
    cdef Link* link = ledger.lent.next
    if due <= now:
        due = now + allowed
        while link != &ledger.lent and due > now:
            slot = slot_of_link(link)
            link = link.next
            if slot.state == LENT and (scope.root == NULL or slot.subpool == scope):
                if slot.since + allowed >= due:
                    break  # the list is in order, so no later loan can be due sooner
                due = min(due, last_use(slot) + allowed)
                if due <= now:
                    copy_slot(ledger, slot, snapshot)
        if scope.root == NULL:
            ledger.next_overdue = due
    unlock(ledger)
    return max(due - now, 0)


cdef bint reclaim_loan(Ledger* ledger, PyObject* obj, int64_t serial, Request* requester,
                       Reservation* reservation, Loan* loan) noexcept nogil:
    """End a loan without its holder, unless it has ended or `requester` has been served meanwhile.

    A requester leaves the queue while the hook runs, or what comes back would wait for it. It does
    so only if it wins the loan, or the waiter that won would also get its turn. Takes the lock.
    """
    lock(ledger)
    cdef Slot* slot = find_slot(ledger, obj)
    cdef RequestState state = OUTSIDE if requester == NULL else requester.state
    cdef bint current = status_of(slot, serial) == CURRENT and state != GRANTED
    cdef Reason reason = KEEP if ledger.fixed and not ledger.closed else ABANDONED
    if current:
        update_clock(&ledger.clock)
        end_with_more_to_do(ledger, slot, RELEASE, reason, reservation, loan)
        count_as(slot, NUM_IN_MAINTENANCE)
        if state == QUEUED:
            dequeue(requester, DELEGATED)
            dispatch(ledger)
    unlock(ledger)
    return current
