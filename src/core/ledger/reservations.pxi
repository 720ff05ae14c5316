# What becomes of a permit or a slot that a flow owns.

cdef enum:
    SET_ASIDE_NS = 100000000

cdef enum Registration:
    REGISTERED
    ALREADY_POOLED
    NO_MEMORY


cdef SubPool* pin_for(Reservation* reservation, Ledger* ledger, object key,
                      bint create) except? NULL:
    """`pin_key`, for a reservation that is empty. Takes the lock."""
    reservation.subpool = pin_key(ledger, key, create)
    return reservation.subpool


cdef void unpin(Reservation* reservation) noexcept nogil:
    """Takes the lock."""
    change_pins(reservation.subpool, -1)
    reservation.subpool = NULL


cdef void split_off_slot(Reservation* source, Reservation* target) noexcept nogil:
    """The target relies on the source's pin. No lock: a reservation belongs to its flow."""
    target[0] = source[0]
    source.slot = NULL


cdef void move_reservation(Reservation* source, Reservation* target) noexcept nogil:
    """Pass a slot and a permit from one flow to another, with a pin of its own. Takes the lock."""
    split_off_slot(source, target)
    source.permit = False
    change_pins(target.subpool, 1)


cdef inline int next_hook(Reservation* reservation) noexcept nogil:
    """The hook to run next, or 0. No lock: a reservation belongs to its flow."""
    if reservation.hooks == 0 or reservation.subpool.ledger.inherited:
        return 0
    reservation.hook = reservation.hooks & -reservation.hooks
    reservation.hooks ^= reservation.hook
    return reservation.hook


cdef inline void note_no_hook_ran(Reservation* reservation) noexcept nogil:
    """No lock: a reservation belongs to its flow."""
    reservation.hook = NO_HOOK


cdef Registration register(Reservation* reservation, PyObject* obj, PyObject* share,
                           int64_t duration) noexcept nogil:
    """Turn a permit into a NEW slot for `obj`. Takes the lock."""
    cdef SubPool* subpool = reservation.subpool
    cdef Ledger* ledger = subpool.ledger
    cdef Slot* slot = <Slot*>allocate_zeroed(1, sizeof(Slot))
    if slot == NULL:
        return NO_MEMORY
    lock(ledger)
    if find_slot(ledger, obj) != NULL:
        unlock(ledger)
        deallocate(slot)
        return ALREADY_POOLED
    retain(obj)
    slot.entry.code = <size_t>obj
    retain(share)
    slot.share = share
    slot.subpool = subpool
    slot.state = NEW
    slot.generation = reservation.generation
    slot.failures_seen = subpool.failures
    slot.born = slot.since = read_clock(&ledger.clock)
    slot.jitter = <uint16_t>random_bits(&ledger.clock, 16)
    insert_entry(&ledger.slots, &slot.entry)
    end_permit(reservation)
    end_outage(subpool)
    reservation.slot = slot
    if reservation.filling:
        count_as(slot, NUM_FILLING)
    else:
        subpool.failed_refills = subpool.refill_at = 0
    count(subpool, NUM_CREATED, 1)
    record_time(subpool, CREATE_TIME, duration, EXACT)
    want_refill(ledger)  # max_creating may have held it back
    on_capacity_change(subpool)
    unlock(ledger)
    return REGISTERED


cdef void give_up_permit(Reservation* reservation, bint create_failed) noexcept nogil:
    """Takes the lock."""
    cdef Ledger* ledger = reservation.subpool.ledger
    lock(ledger)
    end_permit(reservation)
    if create_failed:
        count(reservation.subpool, NUM_CREATE_FAILURES, 1)
        note_create_failure(reservation.subpool)
    free_place(reservation.subpool)
    if create_failed:
        end_stale_outages(ledger, ledger.clock.now)
    unlock(ledger)


cdef object swap_create_error(SubPool* subpool, object error):
    """Keep a sub-pool's latest error, or None; or with NO_OBJECT leave it. Returns the old one.

    Takes the lock.
    """
    cdef PyObject* new = NULL if error is None else <PyObject*>error
    lock(subpool.ledger)
    cdef PyObject* old = subpool.create_error
    # Another create may have failed since this one worked, and an outage must have its error.
    if error is not NO_OBJECT and not (new == NULL and subpool.failing_since):
        subpool.create_error = new
    retain(subpool.create_error)
    unlock(subpool.ledger)
    return adopt_or_none(old)


cdef void plan_next(Reservation* reservation, bint for_borrower) noexcept nogil:
    """Plan the hooks of a NEW slot, or of a prepared one whose borrower left. Takes the lock."""
    cdef Slot* slot = reservation.slot
    cdef Ledger* ledger = slot.subpool.ledger
    cdef int hooks = ledger.settings.new_hooks
    lock(ledger)
    if ledger.closed:
        mark_for_destroy(slot, POOL_CLOSED, reservation)
    elif for_borrower:
        plan_hooks(slot, PREPARING, hooks | hooks_for_borrow(ledger, slot), reservation)
    elif slot.state == NEW:
        plan_hooks(slot, RETURNING, ledger.settings.fill_hooks, reservation)
    else:
        if reservation.hook == VALIDATE_BORROWED:
            slot.just_validated = ledger.root.counts[NUM_WAITING] > 0
            slot.failures_seen = slot.subpool.failures
        plan_hooks(slot, RETURNING, ledger.settings.return_hooks & PASSIVATE, reservation)
    unlock(ledger)


cdef void make_idle(Reservation* reservation) noexcept nogil:
    """Make a slot that passed its hooks idle, or mark it if it is unwanted. Takes the lock."""
    cdef Slot* slot = reservation.slot
    cdef SubPool* subpool = slot.subpool
    cdef Ledger* ledger = subpool.ledger
    cdef bint tested = slot.state == TESTING
    lock(ledger)
    update_clock(&ledger.clock)
    cdef Reason reason = (
        reason_not_to_lend(ledger, subpool, slot, True) if tested
        else reason_not_to_keep(ledger, subpool, slot)
    )
    if reason == KEEP:
        reservation.slot = NULL
        if slot.counted_as:
            count_as(slot, 0)
        if tested:
            slot.state = IDLE
        else:
            switch_interval(&ledger.clock, subpool, slot, NO_INTERVAL, IDLE_TIME)
            add_idle(subpool, slot, not (slot.failed and ledger.settings.lifo))
        on_capacity_change(subpool)
    elif tested:
        mark_idle_for_destroy(slot, reason, reservation)
    else:
        mark_for_destroy(slot, reason, reservation)
    unlock(ledger)


cdef void reject_slot(Reservation* reservation, Reason reason, Request* requester) noexcept nogil:
    """Mark a slot that failed. In a fixed set it goes last in line instead. Takes the lock."""
    cdef Slot* slot = reservation.slot
    cdef Ledger* ledger = slot.subpool.ledger
    cdef bint for_borrower = slot.state == PREPARING and reason != INTERRUPTED
    lock(ledger)
    if ledger.fixed and not ledger.closed:
        reservation.slot = NULL
        count_as(slot, 0)
        if slot.state == TESTING:
            remove_idle(slot.subpool, slot)
        add_idle(slot.subpool, slot, not ledger.settings.lifo)
        if for_borrower and members_due_back(slot.subpool):
            # A sound one is due back, so the borrower waits rather than meet this one again.
            slot.state = SET_ASIDE
            if not slot.subpool.retry_at:
                slot.subpool.retry_at = read_clock(&ledger.clock) + SET_ASIDE_NS
            notify_timekeeper(slot.subpool)
        requeue(requester)
        on_capacity_change(slot.subpool)
    elif slot.state == TESTING:
        mark_idle_for_destroy(slot, reason, reservation)
    else:
        mark_for_destroy(slot, reason, reservation)
    unlock(ledger)


cdef void retire_contemporaries(Slot* hung) noexcept nogil:
    """Objects that stayed idle through a check that hung would very likely hang too.

    Takes the lock.
    """
    cdef SubPool* subpool = hung.subpool
    cdef Slot* slot
    lock(subpool.ledger)
    cdef Link* link = subpool.idle.next
    while link != &subpool.idle and not subpool.ledger.fixed:
        slot = slot_in_idle_list(subpool, link)
        if slot.state == IDLE and slot.since > hung.since:
            break
        slot.generation = subpool.generation - 1
        link = link.next
    unlock(subpool.ledger)


cdef bint leave_to_background(Reservation* reservation, Request* requester) noexcept nogil:
    """Leave a marked slot to a job, unless its borrower has nothing better to do than destroy it.

    Takes the lock.
    """
    cdef Slot* slot = reservation.slot
    cdef SubPool* subpool = requester.reservation.subpool
    cdef Ledger* ledger = subpool.ledger
    lock(ledger)
    cdef bint may_leave = not ledger.closed and slot.reason != ABANDONED
    cdef bint left = may_leave and ledger.settings.destroy_blocks and (
        ledger.settings.create_in_background
        or find_idle(subpool, True) != NULL
        or (may_create(subpool) and has_capacity(&ledger.root) and is_under_max_creating(ledger))
    )
    if left:
        reservation.slot = NULL
        count_as(slot, NUM_IN_MAINTENANCE)
        link_before(&ledger.marked, &slot.link)
        want_job(ledger, DESTROY_JOB)
    unlock(ledger)
    return left


cdef bint take_marked(Ledger* ledger, Reservation* reservation) noexcept nogil:
    """Take a slot that a borrower left. If more remain, another job is wanted. Takes the lock."""
    lock(ledger)
    ledger.jobs_requested &= ~DESTROY_JOB
    if not is_empty(&ledger.marked):
        reservation.slot = slot_of_link(ledger.marked.next)
        unlink(ledger.marked.next)
    if not is_empty(&ledger.marked):
        want_job(ledger, DESTROY_JOB)
    unlock(ledger)
    return reservation.slot != NULL


cdef void start_destroying(Slot* slot) noexcept nogil:
    """Note that the destroy hook is being called, so that it is called once. Takes the lock."""
    lock(slot.subpool.ledger)
    slot.state = DESTROYING
    unlock(slot.subpool.ledger)


cdef Slot* remove_slot(Reservation* reservation, Request* requester) noexcept nogil:
    """Free a destroyed object's place, and return its slot to be freed. Takes the lock.

    The requester is queued in the same transition, so that no later arrival gets the place.
    """
    cdef Slot* slot = reservation.slot
    cdef SubPool* subpool = slot.subpool
    cdef Ledger* ledger = subpool.ledger
    lock(ledger)
    reservation.slot = NULL
    ledger.replacing -= reservation.permit
    remove_entry(&ledger.slots, &slot.entry)
    count_as(slot, 0)
    count(subpool, NUM_DESTROYING, -1)
    count(subpool, NUM_DESTROYED + slot.reason, 1)
    requeue(requester)
    free_place(subpool)
    unlock(ledger)
    return slot


cdef void free_slot(Slot* slot, bint inherited) noexcept:
    """Free a slot that has left the ledger. No lock, since it runs finalizers."""
    cdef PyObject* obj = object_in(slot)
    cdef PyObject* site = slot.site
    cdef PyObject* share = slot.share
    deallocate(slot)
    Py_XDECREF(site)
    if not inherited:  # a finalizer in the child could close what the parent still uses
        Py_XDECREF(obj)
        if share != NULL:
            adopt(share).repay()


cdef void free_detached(Reservation* reservation) noexcept:
    """No lock: the slot has left the ledger."""
    free_slot(reservation.slot, False)
    reservation.slot = NULL
