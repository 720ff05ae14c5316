# The ledger's small part in a budget, which lives in Python. A sub-pool that the budget has refused
# is held back: its waiters get objects that come back, but no permits until the budget says so.

cdef void hold_back(Request* request, bint is_borrower, int64_t allowances) noexcept nogil:
    """Give up a permit that the budget refused. Takes the lock.

    `allowances` is the ledger's count from before the budget was asked. If it has changed, the
    budget has freed something since it refused, and holding back would lose that news.
    """
    cdef Reservation* reservation = &request.reservation
    cdef SubPool* subpool = reservation.subpool
    cdef Ledger* ledger = subpool.ledger
    lock(ledger)
    if not (reservation.filling or is_linked(&subpool.held_link)):
        if allowances == ledger.allowances:
            link_before(&ledger.held_back, &subpool.held_link)
    end_permit(reservation)
    count(subpool, NUM_PLACES, -1)  # not `free_place`, whose refill would only be refused too
    if is_borrower:  # now, so that the budget never finds the key without its waiter
        enqueue(request)
    on_capacity_change(subpool)
    check_closed_and_empty(ledger)
    unlock(ledger)


cdef void stop_holding_back(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    leave_ring(&subpool.held_link)
    refile(subpool)


cdef void allow_creates(SubPool* subpool) noexcept nogil:
    """Let a key ask the budget again; or, with the root, every key. Takes the lock."""
    cdef Ledger* ledger = subpool.ledger
    lock(ledger)
    ledger.allowances += 1
    if subpool.root != NULL:
        stop_holding_back(subpool)
    while subpool.root == NULL and not is_empty(&ledger.held_back):
        stop_holding_back(subpool_of_held_link(ledger.held_back.next))
    dispatch(ledger)
    unlock(ledger)


cdef list list_held_back(Ledger* ledger):
    """The keys with borrowers that wait for the budget. Takes the lock."""
    cdef size_t found = 0
    cdef SubPool* subpool
    lock(ledger)
    cdef PyObject** keys = <PyObject**>allocate((ledger.keys.count + 1) * sizeof(PyObject*))
    cdef Link* link = ledger.held_back.next
    while keys != NULL and link != &ledger.held_back:
        subpool = subpool_of_held_link(link)
        if has_capacity(subpool) and subpool.counts[NUM_WAITING]:
            keys[found] = <PyObject*>None if subpool.key == NULL else subpool.key
            retain(keys[found])
            found += 1
        link = link.next
    unlock(ledger)
    return adopt_all(keys, found)


cdef int64_t longest_idle(Ledger* ledger) noexcept nogil:
    """Or -1 if nothing is idle. Takes the lock."""
    lock(ledger)
    cdef Slot* slot = find_idle(&ledger.root, False)
    cdef int64_t idle_for = -1 if slot == NULL else max(read_clock(&ledger.clock) - slot.since, 0)
    unlock(ledger)
    return idle_for


cdef void set_owed(Ledger* ledger, int64_t objects) noexcept nogil:
    """Takes the lock."""
    lock(ledger)
    ledger.owed = objects
    unlock(ledger)
