# The ledger as a whole: its start, its switches and its end.

cdef void init_lists(Ledger* ledger) noexcept nogil:
    """No lock: nothing else can reach it."""
    init_table(&ledger.slots, 4)  # objects are aligned
    init_table(&ledger.keys, 0)
    init_subpool(ledger, &ledger.root, &ledger.settings.total)
    init_ring(&ledger.lent)
    init_ring(&ledger.to_refill)
    init_ring(&ledger.outages)
    init_ring(&ledger.marked)
    init_ring(&ledger.held_back)
    ledger.idle_cursor.link.next = ledger.lent_cursor.link.next = NULL
    ledger.root.refill_link.next = ledger.root.outage_link.next = ledger.root.held_link.next = NULL
    ledger.closed = ledger.blocks_short_path = True


cdef inline int visit_if_set(PyObject* obj, visitproc visit, void* argument) noexcept:
    """No lock, as below."""
    return 0 if obj == NULL else visit(obj, argument)


cdef int visit_ledger(void* records, visitproc visit, void* argument) noexcept:
    """No lock: the collector has stopped every thread, and none stops inside a transition."""
    cdef Ledger* ledger = <Ledger*>records
    cdef int stop = 0
    cdef Entry* entry = next_entry(&ledger.slots, NULL)
    while entry != NULL and not stop:
        stop = visit(<PyObject*>entry.code, argument)
        stop = stop or visit_if_set(slot_of_entry(entry).share, visit, argument)
        entry = next_entry(&ledger.slots, entry)
    entry = next_entry(&ledger.keys, NULL)
    while entry != NULL and not stop:
        stop = visit(subpool_of_entry(entry).key, argument)
        stop = stop or visit_if_set(subpool_of_entry(entry).create_error, visit, argument)
        entry = next_entry(&ledger.keys, entry)
    return stop or visit_if_set(ledger.root.create_error, visit, argument)


cdef Entry* chain_all(Table* table, Entry* chain) noexcept nogil:
    """Move every entry to the front of a chain, leaving the table unusable. No lock."""
    cdef Entry* entry = next_entry(table, NULL)
    cdef Entry* following
    while entry != NULL:
        following = next_entry(table, entry)
        entry.next = chain
        chain = entry
        entry = following
    free_cells(table, table.cells)
    return chain


cdef void empty_ledger(void* records) noexcept:
    """Release all that it holds. No lock: nothing else can reach it."""
    cdef Ledger* ledger = <Ledger*>records
    cdef Entry* slots = chain_all(&ledger.slots, NULL)
    cdef Entry* subpools = chain_all(&ledger.keys, ledger.dead_keys)
    cdef Slot* slot
    ledger.dead_keys = NULL
    init_lists(ledger)
    free_bins(&ledger.root)
    free_caches(ledger)
    memset(ledger.root.counts, 0, sizeof(ledger.root.counts))
    while slots != NULL:
        slot = slot_of_entry(slots)
        slots = slots.next
        # The collector may have cleared its share already. Dropping one repays it too.
        share, slot.share = slot.share, NULL
        free_slot(slot, False)
        Py_XDECREF(share)
    free_subpools(subpools)
    error, ledger.root.create_error = ledger.root.create_error, NULL
    Py_XDECREF(error)


cdef GcOwner new_ledger():
    """A closed ledger, so that a pool whose `__init__` never ran can do nothing. No lock."""
    cdef GcOwner owner = allocate_records(sizeof(Ledger), visit_ledger, empty_ledger)
    cdef Ledger* ledger = <Ledger*>owner.records
    init_wait_queue(&ledger.waits)
    init_lists(ledger)
    ledger.root.keeps_min_idle = True
    ledger.idle_cursor.state = ledger.lent_cursor.state = CURSOR
    ledger.clock.suspended = time_suspended()
    ledger.clock.random = <uint64_t>perf_counter_ns() ^ <size_t>ledger
    return owner


cdef void open_ledger(Ledger* ledger, bint keyed, bint fixed) noexcept nogil:
    """No lock: the pool is still being built."""
    ledger.keyed = keyed
    ledger.fixed = fixed
    ledger.closed = False


cdef void outdate(SubPool* subpool) noexcept nogil:
    """Put its objects, and those being made, out of date; from the root, all. Needs the lock."""
    cdef Table* keys = &subpool.ledger.keys
    cdef Entry* entry = next_entry(keys, NULL) if subpool.root == NULL else NULL
    subpool.generation += 1
    while entry != NULL:
        subpool_of_entry(entry).generation += 1
        entry = next_entry(keys, entry)


cdef void retire(SubPool* subpool) noexcept nogil:
    """Takes the lock."""
    lock(subpool.ledger)
    if not subpool.ledger.fixed:
        outdate(subpool)
    unlock(subpool.ledger)


cdef void close_ledger(Ledger* ledger) noexcept nogil:
    """Takes the lock."""
    lock(ledger)
    ledger.closed = ledger.blocks_short_path = True
    if not ledger.inherited:  # whose lists a fork may have caught half changed
        outdate(&ledger.root)
        restore_set_aside(&ledger.root)
    notify_all(&ledger.waits)
    unlock(ledger)


cdef void replace_after_fork(Ledger* ledger, Ledger* parent) noexcept nogil:
    """In a forked child, make a new ledger stand in for the parent's. Takes the lock."""
    ledger.settings = parent.settings
    open_ledger(ledger, parent.keyed, parent.fixed)
    ledger.closed = parent.closed
    ledger.paused = parent.paused
    ledger.clock.always_exact = parent.clock.always_exact
    ledger.forked_from = parent
    parent.inherited = True
    parent.jobs_wanted = 0
    close_ledger(parent)


cdef void reconsider(Ledger* ledger) noexcept nogil:
    """After a switch or a limit changed, serve whoever can now be served. Needs the lock."""
    ledger.blocks_short_path = ledger.closed or ledger.paused or not ledger.started
    ledger.next_overdue = 0
    ledger.jobs_requested &= ~REFILL_JOB
    cdef Entry* entry = next_entry(&ledger.keys, NULL)
    while entry != NULL:
        refile(subpool_of_entry(entry))
        check_min_idle(subpool_of_entry(entry))
        entry = next_entry(&ledger.keys, entry)
    on_capacity_change(&ledger.root)
    want_refill(ledger)


cdef void set_switch(Ledger* ledger, bint* switch, bint on) noexcept nogil:
    """Set `paused` or `started`. Takes the lock."""
    lock(ledger)
    switch[0] = on
    reconsider(ledger)
    unlock(ledger)


cdef void restart_queue_ages(Ledger* ledger) noexcept nogil:
    """For a new `target_wait`. The waiters work out afresh when they are due. Needs the lock."""
    cdef Entry* entry = next_entry(&ledger.keys, NULL)
    ledger.root.load.queue_began = read_clock(&ledger.clock)
    while entry != NULL:
        subpool_of_entry(entry).load.queue_began = ledger.clock.now
        entry = next_entry(&ledger.keys, entry)
    notify_all(&ledger.waits)


cdef void stop_keeping_keys(Ledger* ledger) noexcept nogil:
    """Needs the lock."""
    cdef SubPool* subpool
    cdef Link kept  # gathered first, since dropping a key may rearrange the table
    cdef Entry* entry = next_entry(&ledger.keys, NULL)
    init_ring(&kept)
    while entry != NULL:
        leave_ring(&subpool_of_entry(entry).refill_link)
        link_before(&kept, &subpool_of_entry(entry).refill_link)
        entry = next_entry(&ledger.keys, entry)
    while not is_empty(&kept):
        subpool = subpool_of_refill_link(kept.next)
        leave_ring(&subpool.refill_link)
        subpool.keeps_min_idle = False
        drop_if_unused(subpool)


cdef void apply_settings(Ledger* ledger, Settings* settings) noexcept nogil:
    """Takes the lock."""
    lock(ledger)
    ledger.has_shrunk |= (
        settings.total.max_size < ledger.settings.total.max_size
        or settings.per_key.max_size < ledger.settings.per_key.max_size
    )
    cdef bint stops_keeping = ledger.settings.per_key.min_idle and not settings.per_key.min_idle
    if settings.target_wait != ledger.settings.target_wait:
        restart_queue_ages(ledger)
    ledger.settings = settings[0]
    if stops_keeping:
        stop_keeping_keys(ledger)
    reconsider(ledger)
    unlock(ledger)


cdef void set_exact_timing(Ledger* ledger, bint exact) noexcept nogil:
    """Listeners are told each duration, so none may be sampled. Takes the lock."""
    lock(ledger)
    ledger.clock.always_exact = exact
    ledger.clock.tick = 0
    unlock(ledger)


cdef void advance_clock(Ledger* ledger, int64_t duration) noexcept nogil:
    """Takes the lock."""
    lock(ledger)
    ledger.clock.skew += duration
    read_clock(&ledger.clock)
    notify_all(&ledger.waits)  # their timers go by real time
    unlock(ledger)


cdef bint watch_for_emptiness(Ledger* ledger, Waiter* waiter) noexcept nogil:
    """Whether a closed ledger is empty; if not, the waiter is told when it is. Takes the lock."""
    lock(ledger)
    add_waiter(&ledger.waits, waiter)
    cdef bint empty = ledger.root.counts[NUM_PLACES] == 0
    unlock(ledger)
    return empty


cdef void stop_watching(Ledger* ledger, Waiter* waiter) noexcept nogil:
    """Takes the lock."""
    lock(ledger)
    remove_waiter(waiter)
    unlock(ledger)


cdef Entry* take_deferred(Ledger* ledger, int* jobs) noexcept nogil:
    """The dead keys to release, and the jobs to ask for. Takes the lock."""
    lock(ledger)
    cdef Entry* dead = ledger.dead_keys
    ledger.dead_keys = NULL
    jobs[0] = ledger.jobs_wanted
    ledger.jobs_wanted = 0
    unlock(ledger)
    return dead


cdef void defer_jobs_again(Ledger* ledger, int jobs) noexcept nogil:
    """Asking for them was interrupted. Takes the lock."""
    lock(ledger)
    ledger.jobs_wanted |= jobs
    ledger.waits.has_deferred = True
    unlock(ledger)
