# Giving out what has come free. Waiters wait for capacity, not only for objects, and every
# transition that changes either ends in `on_capacity_change`.

cdef void want_job(Ledger* ledger, int job) noexcept nogil:
    """Needs the lock."""
    if not ledger.jobs_requested & job:
        ledger.jobs_requested |= job
        ledger.jobs_wanted |= job
        ledger.waits.has_deferred = True


cdef void want_refill(Ledger* ledger) noexcept nogil:
    """Have the refill started, if it has work and could do it. Needs the lock."""
    if not (is_empty(&ledger.to_refill) or ledger.blocks_short_path) and has_capacity(&ledger.root):
        want_job(ledger, REFILL_JOB)


cdef void check_min_idle(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    if not is_linked(&subpool.refill_link) and is_below_min_idle(subpool) and has_capacity(subpool):
        link_before(&subpool.ledger.to_refill, &subpool.refill_link)
        want_refill(subpool.ledger)


cdef void give_permit(Ledger* ledger, Reservation* reservation) noexcept nogil:
    """Needs the lock."""
    reservation.permit = True
    reservation.hook = CREATE_HOOK
    reservation.generation = reservation.subpool.generation
    count(reservation.subpool, NUM_PLACES, 1)
    count(reservation.subpool, NUM_CREATING, 1)
    if reservation.subpool.failing_since:  # one try at a time, unless this one hangs
        reservation.subpool.retry_at = read_clock(&ledger.clock) + ledger.settings.create_grace


cdef void end_permit(Reservation* reservation) noexcept nogil:
    """Its place stays taken, for the caller to fill or free. Needs the lock."""
    reservation.permit = False
    count(reservation.subpool, NUM_CREATING, -1)
    count(reservation.subpool, NUM_FILLING, -reservation.filling)
    reservation.subpool.ledger.replacing -= reservation.slot != NULL
    if reservation.subpool.failing_since:
        reservation.subpool.retry_at = 0


cdef bint grant(Ledger* ledger, Request* request) noexcept nogil:
    """Give an idle object, a permit, or a permit and an object to replace. Needs the lock."""
    cdef Reservation* reservation = &request.reservation
    cdef SubPool* subpool = reservation.subpool
    cdef Slot* slot = find_idle(subpool, ledger.settings.lifo)
    cdef bint can_create = (
        (slot == NULL or request.prefers_create)
        and not request.creates and may_create(subpool) and total_allows_create(ledger)
    )
    request.prefers_create = False
    if slot != NULL and not (can_create and has_capacity(&ledger.root)):
        remove_idle(subpool, slot)
        slot.state = RESERVED
        reservation.slot = slot
    elif can_create:
        if not has_capacity(&ledger.root):
            slot = find_idle(&ledger.root, False)
            remove_idle(slot.subpool, slot)
            mark_for_destroy(slot, REPLACED, reservation)
            ledger.replacing += 1
            refile(slot.subpool)
        give_permit(ledger, reservation)
    else:
        return False
    check_min_idle(subpool)
    return True


cdef void dispatch(Ledger* ledger) noexcept nogil:
    """Serve waiters in order. One that may be overtaken is only told to ask. Needs the lock."""
    cdef Request* request = next_to_serve(ledger)
    while request != NULL:
        if not request.is_asking:
            notify(&ledger.waits, &request.waiter)
        if may_be_overtaken(ledger, request):
            return  # as it asks or leaves, it dispatches again for those behind it
        grant(ledger, request)
        dequeue(request, GRANTED)
        request = next_to_serve(ledger)


cdef inline void on_capacity_change(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    if unlikely(subpool.ledger.root.counts[NUM_WAITING]):
        refile(subpool)
        dispatch(subpool.ledger)
    if unlikely(subpool.counts[NUM_IDLE] < subpool.limits.min_idle):
        check_min_idle(subpool)


cdef inline void drop_if_unused(SubPool* subpool) noexcept nogil:
    """A key leaves the table the moment nothing uses it. Needs the lock."""
    cdef Ledger* ledger = subpool.ledger
    if subpool.root == NULL or subpool.counts[NUM_PLACES] or subpool.pins:
        return
    if subpool.keeps_min_idle or subpool.failing_since:
        return
    remove_entry(&ledger.keys, &subpool.entry)
    leave_ring(&subpool.refill_link)
    leave_ring(&subpool.held_link)
    subpool.entry.next = ledger.dead_keys
    ledger.dead_keys = &subpool.entry
    ledger.waits.has_deferred = True


cdef inline void check_closed_and_empty(Ledger* ledger) noexcept nogil:
    """Needs the lock."""
    if ledger.closed and ledger.root.counts[NUM_PLACES] == 0:
        notify_all(&ledger.waits)  # a `close` that waits for loans
        ledger.waits.has_deferred = True


cdef void free_place(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    cdef Ledger* ledger = subpool.ledger
    count(subpool, NUM_PLACES, -1)
    on_capacity_change(subpool)
    want_refill(ledger)
    check_closed_and_empty(ledger)
    drop_if_unused(subpool)


cdef void mark_idle_for_destroy(Slot* slot, Reason reason, Reservation* reservation) noexcept nogil:
    """Needs the lock."""
    remove_idle(slot.subpool, slot)
    count_as(slot, NUM_IN_MAINTENANCE)
    mark_for_destroy(slot, reason, reservation)
    on_capacity_change(slot.subpool)


cdef void requeue(Request* request) noexcept nogil:
    """Put a delegated borrower back in the queue. NULL is allowed. Needs the lock."""
    if request != NULL and request.state == DELEGATED:
        enqueue(request)
        notify(&request.reservation.subpool.ledger.waits, &request.waiter)
