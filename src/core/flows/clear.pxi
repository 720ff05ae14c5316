# Destroying idle objects in bulk, and closing.

async def clear_idle(PoolState pool, object key, Reason reason, int64_t most=UNLIMITED):
    """Destroy up to `most` idle objects, oldest first, and return how many.

    `key` is NO_OBJECT for the whole pool. On closing, an interrupted hook does not stop it.
    """
    check_for_fork()
    cdef Operation operation = SlotOperation.__new__(SlotOperation, pool)
    cdef Reservation* reservation = operation.reservation
    cdef Ledger* ledger = pool.ledger
    cdef int64_t started = start_pass(ledger, NULL)
    cdef int64_t destroyed = 0
    cdef list tasks = []
    interruption = None
    if pin_for(reservation, ledger, key, False) == NULL:
        return 0
    try:
        if reason == CLEARED:
            set_keeps_min_idle(reservation.subpool, False)
        while destroyed < most and mark_oldest_idle(reservation, reason, started):
            destroyed += 1
            try:
                if (task := destroy(pool, reservation, None)) is not None:
                    tasks.append(task)
                if not ledger.closed:
                    await operation.yield_if_due()
            except BaseException as error:
                if not ledger.closed:
                    raise
                interruption = error
        if reason == CLEARED:
            retire_tested(reservation.subpool)
    finally:
        operation.clean_up()
    if interruption is not None:
        raise interruption
    for task in tasks:
        await joined(pool, task)
    return destroyed


cdef int retire_key(PoolState pool, object key) except -1:
    check_for_fork()
    cdef SubPool* subpool = pin_key(pool.ledger, key, False)
    if subpool != NULL:
        retire(subpool)
        change_pins(subpool, -1)
    return 0


cdef object retire_all(PoolState pool, object key):
    retire_key(pool, key)
    return clear_idle(pool, key, RETIRED)


async def destroy_all(PoolState pool):
    try:
        await clear_idle(pool, NO_OBJECT, POOL_CLOSED)
    finally:
        await destroy_marked(pool)
    if pool._dropped_objects:
        destroy_dropped = _partial(pool._dropped_objects.destroy_unused, UNLIMITED)
        await joined(pool, pool.runtime.run_to_end(destroy_dropped, None))


cdef object destroy_all_within(PoolState pool, int64_t timeout):
    """Returns what to await. A slow `destroy` must not keep a caller past its `timeout`."""
    if 0 < timeout < UNLIMITED and pool.destroy is not None:
        try:
            pool.runtime.spawn(_partial(destroy_all, pool), None, True)
            return DONE
        except RuntimeError:
            pass  # no thread can be started, as when Python is exiting
    return destroy_all(pool)


async def close_pool(PoolState pool, int64_t timeout):
    """Returns whether no loan is left."""
    cdef Ledger* ledger = pool.ledger
    cdef int64_t deadline = perf_counter_ns() + timeout
    cdef Operation operation = SlotOperation.__new__(SlotOperation, pool)
    cdef Waiter* waiter = &operation.request.waiter
    cdef Parker parker
    try:
        close_ledger(ledger)
        after_transition(pool, ledger)
        pool._stop_maintenance()
    finally:
        await destroy_all_within(pool, timeout)
    if timeout:
        parker = pool.runtime.new_parker()
        set_parker(ledger, waiter, <PyObject*>parker)
        try:
            while not watch_for_emptiness(ledger, waiter):
                if perf_counter_ns() >= deadline or ledger.inherited:
                    break
                await parker.park(deadline)
        finally:
            stop_watching(ledger, waiter)
            parker.leave()
    return read_count(pool.ledger, NUM_BORROWED) == 0


cdef bint warn_of_loans(PoolState pool) except -1:
    """For a `close` that has left loans out. Returns False, as that does."""
    for oldest in describe_oldest_loans(pool.ledger, 1):
        count = max(read_count(pool.ledger, NUM_BORROWED), 1)
        _reports.closed_with_loans(pool, pool.reported, count, oldest)
    return False
