# Making idle objects ahead of demand: for `add` and `prepare`, and to keep min_idle.

async def fill(Operation operation, int64_t wanted, bint up_to_min_idle):
    """Make up to `wanted` idle objects. Returns how many, and the error that ended it, if any."""
    cdef PoolState pool = operation.pool
    cdef Reservation* reservation = operation.reservation
    cdef int64_t made = 0
    cdef int64_t failures = 0
    while made < wanted and reserve_to_fill(reservation, up_to_min_idle):
        if (error := await create_object(operation, 0)) is not None:
            return made, error
        kept, failure = await await_return(operation, UNLIMITED)
        made += kept
        failures = 0 if kept else failures + 1
        if failures >= reservation.subpool.ledger.settings.max_validate_attempts:
            # Objects that passed but were unwanted, as when born too old, end the job quietly.
            if failure is None:
                break
            return made, validation_failed(pool, failures, reservation.hook, failure)
        await operation.yield_if_due()
    return made, None


async def fill_key(PoolState pool, object key, int64_t wanted, bint up_to_min_idle):
    """`add` and `prepare`. Returns as `fill` does."""
    cdef Operation operation = SlotOwner.__new__(SlotOwner, pool)
    enter(pool)
    cdef SubPool* subpool = pin_for(operation.reservation, pool.ledger, key, True)
    try:
        if up_to_min_idle:
            set_keeps_min_idle(subpool, True)
        result = await fill(operation, wanted, up_to_min_idle)
    finally:
        try:
            # Only now, so that the refill does not take a share of the caller's job.
            refill_if_short(subpool)
            start_maintenance(pool)
        finally:
            operation.clean_up()
    if result[1] is None:
        enter(pool)
    return result


async def refill(PoolState pool):
    """One round of keeping min_idle. Returns the seconds until the next is due, or None."""
    cdef Operation operation = SlotOwner.__new__(SlotOwner, pool)
    cdef Reservation* reservation = operation.reservation
    cdef Ledger* ledger = pool.ledger
    cdef int64_t retry_in = UNLIMITED
    cdef int64_t round = start_refill(ledger)
    cdef bint failed
    while next_to_refill(ledger, round, &retry_in, reservation):
        if reservation.subpool == NULL:
            await operation.yield_if_due()
            continue
        failed = True
        try:
            made, error = await fill(operation, UNLIMITED, True)
            failed = error is not None or made == 0 and reservation.is_new
            if error is not None:
                report_error(pool, reservation.subpool, "create", error)
        finally:
            retry_in = min(retry_in, finish_refill(reservation.subpool, failed))
            operation.clean_up()
    return None if retry_in == UNLIMITED else retry_in * 1e-9
