# Without a GIL, a thread that keeps borrowing the same object gets its slot into a cache of its
# own, and its loans then write nothing that other threads write. The ledger takes every cached
# slot back, with its counts, before any transition that could tell the difference: see `lock`.
# A slot is cached only while nobody waits, and a borrower starts to wait only after a recall, so
# a return to a cache never has anyone to wake. spec/caches.pml checks this protocol.
#
# A cache's mutex is taken alone or inside the ledger's, never the other way round. "The lock"
# below is always the ledger's.

cdef inline int own_cache_index() noexcept nogil:
    """Threads that get the same one share a cache, which only costs them speed. No lock."""
    return thread_id(current_thread_state()) % CACHE_COUNT


cdef inline Cache* own_cache(Ledger* ledger) noexcept nogil:
    """Or NULL. No lock."""
    return NULL if HAS_GIL else <Cache*>load_published(&ledger.caches[own_cache_index()])


cdef inline bint take_cached(Ledger* ledger, PyObject* key, Terms* terms,
                             Loan* loan) noexcept nogil:
    """Lend this thread's cached object, if it is idle, fit and for this very key. No lock."""
    cdef Cache* cache = own_cache(ledger)
    if cache == NULL or terms.priority > 0:
        return False
    cdef Slot* slot = &cache.copy
    lock_flag(&cache.mutex)
    cdef bint taken = cache.slot != NULL and slot.state == IDLE and cache.key in (key, NULL)
    if likely(taken):
        update_clock(&cache.clock)
        # The settings cannot change meanwhile: that takes a recall, which needs the mutex.
        taken = reason_of_age(&ledger.settings, &cache.clock, slot, True) == KEEP
    if likely(taken):
        switch_interval(&cache.clock, &cache.tally, slot, IDLE_TIME, HOLD_TIME)
        cache.serial -= CACHE_COUNT
        begin_loan(&cache.tally, slot, terms, cache.serial, loan)
        loan.duration = 0
    unlock_flag(&cache.mutex)
    return taken


cdef bint take_cached_for_equal_key(Ledger* ledger, object key, Terms* terms, Loan* loan) except -1:
    """For a key that is not the very object which the pool has. No lock, since it compares."""
    cdef Cache* cache = own_cache(ledger)
    if cache == NULL:
        return False
    cdef size_t code = <size_t>hash(key)
    lock_flag(&cache.mutex)
    cdef PyObject* known = cache.key if cache.slot != NULL and cache.key_code == code else NULL
    retain(known)
    unlock_flag(&cache.mutex)
    if known == NULL:
        return False
    candidate = adopt(known)  # held, so that no other key can take its address meanwhile
    return candidate == key and take_cached(ledger, known, terms, loan)


cdef inline bint return_cached(Ledger* ledger, PyObject* obj, int64_t serial, bint by_lease,
                               Loan* loan) noexcept nogil:
    """Release a loan that is in this thread's cache, if nothing else is to be done. No lock."""
    cdef Cache* cache = own_cache(ledger)
    if cache == NULL:
        return False
    cdef Slot* slot = &cache.copy
    lock_flag(&cache.mutex)
    cdef bint returned = (
        cache.slot != NULL and object_in(slot) == obj
        and is_current_loan(slot, serial) and (by_lease or not slot.leased)
    )
    if likely(returned):
        update_clock(&cache.clock)
        returned = reason_of_age(&ledger.settings, &cache.clock, slot, False) == KEEP
    if likely(returned):
        count(&cache.tally, NUM_RETURNED, 1)
        loan.duration = switch_interval(&cache.clock, &cache.tally, slot, HOLD_TIME, IDLE_TIME)
        slot.state = IDLE
    unlock_flag(&cache.mutex)
    return returned


cdef void move_tally(SubPool* tally, SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    cdef int interval
    count(subpool, NUM_BORROWED, tally.counts[NUM_BORROWED])
    count(subpool, NUM_RETURNED, tally.counts[NUM_RETURNED])
    tally.counts[NUM_BORROWED] = tally.counts[NUM_RETURNED] = 0
    for interval in range(HOLD_TIME, NO_INTERVAL):
        add_timing(&subpool.timings[interval], &tally.timings[interval])
        if subpool.root != NULL:
            add_timing(&subpool.root.timings[interval], &tally.timings[interval])
        clear_timing(&tally.timings[interval])


cdef void move_to_its_turn(SubPool* subpool, Link* head, Link* link, int64_t since) noexcept nogil:
    """Move a list's last slot ahead of those that joined while it was cached. Needs the lock."""
    cdef Link* position = head
    unlink(link)
    while position.previous != head and slot_in_idle_list(subpool, position.previous).since > since:
        position = position.previous
    link_before(position, link)


cdef void recall(Ledger* ledger, int index, bint only_if_idle) noexcept nogil:
    """Leave the ledger as if a cache's loans had all gone through it. Needs the lock."""
    cdef Cache* cache = ledger.caches[index]
    cdef Slot* slot = cache.slot
    lock_flag(&cache.mutex)
    if only_if_idle and cache.copy.state != IDLE:
        unlock_flag(&cache.mutex)
        return
    cache.slot = NULL  # from here on, its thread leaves the rest alone
    unlock_flag(&cache.mutex)
    ledger.full_caches &= ~(<uint64_t>1 << index)
    ledger.clock.now = max(ledger.clock.now, cache.clock.now)
    cdef SubPool* subpool = slot.subpool
    cache.copy.entry = slot.entry  # the table may have grown
    cache.copy.subpool = subpool
    slot[0] = cache.copy
    move_tally(&cache.tally, subpool)
    if slot.state == LENT:
        link_before(&ledger.lent, &slot.link)
        move_to_its_turn(&ledger.root, &ledger.lent, &slot.link, slot.since)
        return
    add_idle(subpool, slot, True)
    move_to_its_turn(&ledger.root, &ledger.root.idle, &slot.link, slot.since)
    if subpool.root != NULL:
        move_to_its_turn(subpool, &subpool.idle, &slot.key_link, slot.since)


cdef inline void recall_all(Ledger* ledger) noexcept nogil:
    """Needs the lock."""
    while not HAS_GIL and ledger.full_caches:
        recall(ledger, top_bit(ledger.full_caches), False)


cdef inline bint may_cache(Ledger* ledger, SubPool* subpool) noexcept nogil:
    """Whether its next loans would need nothing of the ledger but counting. Needs the lock."""
    cdef Settings* settings = &ledger.settings
    return settings.lifo and not (
        ledger.root.counts[NUM_WAITING] or ledger.blocks_short_path or ledger.clock.always_exact
        or settings.borrow_hooks or settings.caps_idle or settings.reserved
        or settings.guard or settings.track_borrows
        or (is_below_min_idle(subpool) and has_capacity(subpool))
    )


cdef Cache* add_cache(Ledger* ledger, int index) noexcept nogil:
    """CPython allocates from pages of the thread's own, so it needs no padding. Needs the lock."""
    cdef Cache* cache = <Cache*>allocate_zeroed(1, sizeof(Cache))
    if cache != NULL:
        cache.serial = -index  # below the ledger's serials, and apart from each other cache's
        publish(&ledger.caches[index], cache)
        ledger.caches_made += 1
        if ledger.caches_made == 2:
            ledger.waits.has_deferred = True  # for `share_between_threads`
    return cache


cdef bint cache_slot(Ledger* ledger, Slot* slot) noexcept nogil:
    """Cache a returned slot, if it is the one that this thread returned last. Needs the lock."""
    cdef int interval, index = own_cache_index()
    cdef Cache* cache = ledger.caches[index]
    if cache != NULL and cache.slot != NULL:
        recall(ledger, index, True)  # or it would be lent before this newer one
    if not may_cache(ledger, slot.subpool):
        return False
    cache = cache if cache != NULL else add_cache(ledger, index)
    if cache == NULL or cache.slot != NULL:
        return False
    if cache.last_returned != slot:
        cache.last_returned = slot
        return False
    lock_flag(&cache.mutex)
    cache.slot = slot
    cache.key = slot.subpool.key
    cache.key_code = slot.subpool.entry.code
    cache.clock = ledger.clock
    cache.copy = slot[0]
    cache.copy.subpool = &cache.tally
    cache.copy.state = IDLE
    for interval in range(HOLD_TIME, NO_INTERVAL):
        cache.tally.timings[interval].sample = slot.subpool.timings[interval].sample
    unlock_flag(&cache.mutex)
    slot.state = CACHED
    ledger.full_caches |= <uint64_t>1 << index
    return True


cdef void forget_caches(Ledger* ledger) noexcept nogil:
    """For a forked child, where their mutexes may be held for good. No lock."""
    ledger.full_caches = ledger.caches_made = 0
    memset(ledger.caches, 0, sizeof(ledger.caches))


cdef void free_caches(Ledger* ledger) noexcept nogil:
    """No lock: nothing else can reach it."""
    cdef int index
    for index in range(CACHE_COUNT):
        if ledger.caches[index] != NULL:
            free_bins(&ledger.caches[index].tally)
            deallocate(ledger.caches[index])
    forget_caches(ledger)
