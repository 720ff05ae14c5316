# The ledger's lock, and the invariants that hold whenever it is released.

cdef extern from "Python.h" nogil:
    void Py_FatalError(const char* message)

cdef enum:
    LARGEST_CHECKED = 64  # the check walks every record


cdef inline void require(bint holds, const char* invariant) noexcept nogil:
    """No lock."""
    if not holds:
        Py_FatalError(invariant)


cdef int64_t count_slots(Ledger* ledger, SubPool* subpool, int states) noexcept nogil:
    """Those of a sub-pool whose state is among these bits. Needs the lock."""
    cdef int64_t found = 0
    cdef Entry* entry = next_entry(&ledger.slots, NULL)
    while entry != NULL:
        if subpool.root == NULL or slot_of_entry(entry).subpool == subpool:
            found += (states >> slot_of_entry(entry).state) & 1
        entry = next_entry(&ledger.slots, entry)
    return found


cdef void check_subpool(Ledger* ledger, SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    cdef int64_t* counts = subpool.counts
    cdef int64_t listed = 0
    cdef int idle_states = 1 << IDLE | 1 << TESTING | 1 << SET_ASIDE
    cdef Link* link = subpool.idle.next
    while link != &subpool.idle:
        listed += slot_in_idle_list(subpool, link).state != CURSOR
        link = link.next
    require(
        counts[NUM_IDLE] == listed == count_slots(ledger, subpool, idle_states),
        "the idle list holds exactly the idle slots",
    )
    require(loans_out(subpool) == count_slots(ledger, subpool, 1 << LENT), "loans are lent slots")
    require(
        counts[NUM_DESTROYING] == count_slots(ledger, subpool, 1 << MARKED | 1 << DESTROYING),
        "every slot on its way out is counted",
    )
    require(
        counts[NUM_PLACES] == count_slots(ledger, subpool, -1) + counts[NUM_CREATING],
        "every place is a slot or a permit",
    )
    require(
        ledger.has_shrunk or counts[NUM_PLACES] - ledger.replacing <= subpool.limits.max_size,
        "no more places are taken than max_size",
    )


cdef void check_invariants(Ledger* ledger) noexcept nogil:
    """Needs the lock."""
    cdef Request* first = first_servable(ledger)
    cdef Entry* entry = next_entry(&ledger.keys, NULL)
    require(first == NULL or first.waiter.notified, "a waiter that could be served has been told")
    require(
        not (ledger.full_caches and ledger.root.counts[NUM_WAITING]),
        "no slot is cached while a borrower waits",
    )
    check_subpool(ledger, &ledger.root)
    while entry != NULL:
        check_subpool(ledger, subpool_of_entry(entry))
        entry = next_entry(&ledger.keys, entry)


cdef inline void lock_without_recall(Ledger* ledger) noexcept nogil:
    """For the transitions that are right whatever the cached slots are doing. Takes the lock."""
    lock_mutex(&ledger.waits.mutex)


cdef inline void lock(Ledger* ledger) noexcept nogil:
    """Takes the lock."""
    lock_without_recall(ledger)
    recall_all(ledger)


cdef inline void unlock(Ledger* ledger) noexcept nogil:
    """Needs the lock."""
    if CHECKS_INVARIANTS and not ledger.inherited:  # a fork may have cut a transition short
        if ledger.slots.count + ledger.keys.count <= LARGEST_CHECKED:
            check_invariants(ledger)
    unlock_mutex(&ledger.waits.mutex)
