# Finding the sub-pool of a key. `hash` and `==` are foreign code, so they run outside the lock.
# A flow pins the sub-pool that it finds, which keeps it from being dropped.

cdef void init_subpool(Ledger* ledger, SubPool* subpool, Limits* limits) noexcept nogil:
    """Needs the lock."""
    subpool.ledger = ledger
    subpool.limits = limits
    init_ring(&subpool.idle)


cdef SubPool* add_subpool(Ledger* ledger, PyObject* key, size_t code) noexcept nogil:
    """Needs the lock."""
    cdef SubPool* subpool = <SubPool*>allocate_zeroed(1, sizeof(SubPool))
    if subpool != NULL:
        init_subpool(ledger, subpool, &ledger.settings.per_key)
        retain(key)
        subpool.key = key
        subpool.root = &ledger.root
        subpool.entry.code = code
        ledger.keys_made += 1
        subpool.number = ledger.keys_made
        insert_entry(&ledger.keys, &subpool.entry)
    return subpool


cdef inline SubPool* pin_candidate(Ledger* ledger, PyObject* key, size_t code, int64_t after,
                                   bint create) noexcept nogil:
    """Pin the oldest sub-pool with this hash that is newer than number `after`. Takes the lock.

    Two threads may add equal keys at once. Going by number, the second meets the first's sub-pool
    before it runs out of candidates, so no key gets two.
    """
    cdef SubPool* found = NULL
    cdef SubPool* subpool
    lock_without_recall(ledger)
    cdef Entry* entry = find_entry(&ledger.keys, code)
    while entry != NULL:
        subpool = subpool_of_entry(entry)
        if subpool.number > after and (found == NULL or subpool.number < found.number):
            found = subpool
        entry = first_match(entry.next, code)
    if unlikely(found == NULL) and create:
        found = add_subpool(ledger, key, code)
    if found != NULL:
        found.pins += 1
    unlock(ledger)
    return found


cdef inline void change_pins(SubPool* subpool, int change) noexcept nogil:
    """Takes the lock."""
    cdef Ledger* ledger = subpool.ledger
    if subpool.root != NULL:
        lock_without_recall(ledger)
        subpool.pins += change
        drop_if_unused(subpool)
        unlock(ledger)


cdef SubPool* pin_equal_key(Ledger* ledger, object key, size_t code, SubPool* subpool,
                            bint create) except? NULL:
    """Takes the lock, but not while it compares."""
    cdef int64_t ruled_out
    cdef bint equal
    while subpool != NULL:
        ruled_out = subpool.number
        equal = False
        try:
            equal = subpool.key == <PyObject*>key or <object>subpool.key == key
        finally:
            if not equal:
                change_pins(subpool, -1)
        if equal:
            return subpool
        subpool = pin_candidate(ledger, <PyObject*>key, code, ruled_out, create)
    if create:
        raise MemoryError
    return NULL


cdef inline SubPool* pin_key(Ledger* ledger, object key, bint create) except? NULL:
    """The key's sub-pool, or the root in a plain pool and for NO_OBJECT. Without `create`, an
    unknown key gives NULL. Takes the lock, but not while it hashes or compares."""
    if not ledger.keyed or key is NO_OBJECT:
        return &ledger.root
    cdef size_t code = <size_t>hash(key)
    cdef SubPool* subpool = pin_candidate(ledger, <PyObject*>key, code, 0, create)
    if likely(subpool != NULL and subpool.key == <PyObject*>key):
        return subpool
    return pin_equal_key(ledger, key, code, subpool, create)


cdef void free_subpools(Entry* dead) noexcept:
    """Free a chain of sub-pools that have left the ledger. No lock, since it runs finalizers."""
    cdef SubPool* subpool
    while dead != NULL:
        subpool = subpool_of_entry(dead)
        dead = dead.next
        free_bins(subpool)
        Py_XDECREF(subpool.key)
        Py_XDECREF(subpool.create_error)
        deallocate(subpool)
