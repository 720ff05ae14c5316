# What becomes of a permit or a slot that a flow owns.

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


cdef Registration register(Reservation* reservation, PyObject* obj,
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
    slot.subpool = subpool
    slot.state = NEW
    slot.generation = reservation.generation
    slot.born = slot.since = read_clock(&ledger.clock)
    slot.jitter = <uint16_t>random_bits(&ledger.clock, 16)
    insert_entry(&ledger.slots, &slot.entry)
    end_permit(reservation)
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
    count(reservation.subpool, NUM_CREATE_FAILURES, create_failed)
    free_place(reservation.subpool)
    unlock(ledger)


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
            add_idle(subpool, slot, True)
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
    lock(ledger)
    if ledger.fixed and not ledger.closed:
        reservation.slot = NULL
        count_as(slot, 0)
        if slot.state == TESTING:
            slot.state = IDLE
        else:
            add_idle(slot.subpool, slot, not ledger.settings.lifo)
        requeue(requester)
        on_capacity_change(slot.subpool)
    elif slot.state == TESTING:
        mark_idle_for_destroy(slot, reason, reservation)
    else:
        mark_for_destroy(slot, reason, reservation)
    unlock(ledger)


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
    deallocate(slot)
    Py_XDECREF(site)
    if not inherited:  # a finalizer in the child could close what the parent still uses
        Py_XDECREF(obj)


cdef void free_detached(Reservation* reservation) noexcept:
    """No lock: the slot has left the ledger."""
    free_slot(reservation.slot, False)
    reservation.slot = NULL
