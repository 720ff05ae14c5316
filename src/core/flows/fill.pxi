# Making idle objects ahead of demand: for `add` and `prepare`, and to keep min_idle.

cdef enum:
    SLOW_CREATE_NS = 5000000  # `add` and `prepare` make such objects side by side
    MOST_SIDE_BY_SIDE = 16


@cython.internal
@cython.final
cdef class Fill(SlotOperation):
    cdef int64_t wanted
    cdef bint up_to_min_idle
    cdef int64_t made
    cdef object error  # what ended it, if anything did
    cdef Parker caller  # of one that runs beside it
    cdef bint ended

    async def work(self):
        """Make objects until `wanted` are made, or a limit or an error is met."""
        cdef Reservation* reservation = self.reservation
        cdef Ledger* ledger = reservation.subpool.ledger
        cdef int64_t failures = 0
        while self.made < self.wanted and self.error is None:
            if not reservation.permit and not reserve_to_fill(reservation, self.up_to_min_idle):
                break
            after_transition(self.pool, ledger)
            error = await create_object(self, deadline_for(ledger, 0, perf_counter_ns()))
            if error is OVER_BUDGET:
                break
            self.error = error
            if error is None:
                kept, failure = await await_return(self)
                self.made += kept
                failures = 0 if kept else failures + 1
                if failures >= ledger.settings.max_validate_attempts:
                    # Objects that passed but were unwanted, as when born too old, end it quietly.
                    if failure is not None:
                        hook = reservation.hook
                        self.error = validation_failed(self.pool, failures, hook, failure)
                    break
                await self.yield_if_due()

    cdef int clean_up(self) except -1:
        try:
            return Operation.clean_up(self)
        finally:
            self.ended = True
            if self.caller is not None:
                self.caller.wake()


async def fill_side_by_side(Fill first, int64_t wanted):
    """Share the rest of a job among operations that run at once, and add up their results."""
    cdef PoolState pool = first.pool
    cdef int64_t lanes = min(wanted, MOST_SIDE_BY_SIDE, pool.ledger.settings.max_creating)
    cdef Parker parker = pool.runtime.new_parker()
    cdef list fills = []
    cdef Fill fill
    try:
        for lane in range(lanes):
            fill = Fill(pool)
            fill.take_over(first.reservation, None)
            fill.wanted = (wanted + lane) // lanes
            fill.up_to_min_idle = first.up_to_min_idle
            fill.caller = parker
            fills.append(fill)
            pool.runtime.spawn(fill.run, fill.abort, False)
        while not all([(<Fill>each).ended for each in fills]):
            await parker.park(UNLIMITED)
    finally:
        for fill in fills:
            fill.wanted = 0  # if the caller was interrupted, only the creates under way go on
            first.made += fill.made
            if first.error is None:
                first.error = fill.error
        parker.leave()


async def fill_key(PoolState pool, object key, int64_t wanted, bint up_to_min_idle):
    """`add` and `prepare`. Returns how many were made, and the error that ended it, if any."""
    cdef Fill fill = Fill(pool)
    check_usable(pool)
    cdef SubPool* subpool = pin_for(fill.reservation, pool.ledger, key, True)
    cdef int64_t began = perf_counter_ns()
    try:
        if up_to_min_idle:
            set_keeps_min_idle(subpool, True)
            wanted = missing_idle(subpool)  # as of now, or steady traffic would keep it here
        fill.up_to_min_idle = up_to_min_idle
        fill.wanted = min(wanted, 1)
        await fill.work()  # one alone, which shows whether it works and how long it takes
        if fill.made and wanted > 2 and perf_counter_ns() - began >= SLOW_CREATE_NS:
            await fill_side_by_side(fill, wanted - 1)
        if fill.made:
            fill.wanted = wanted
            await fill.work()
    finally:
        try:
            # Only now, so that the refill does not take a share of the caller's job.
            refill_if_short(subpool)
            start_maintenance(pool)
        finally:
            fill.clean_up()
    error, fill.error = fill.error, None
    if error is None:
        check_usable(pool)
    return fill.made, error


async def refill(PoolState pool, int64_t most):
    """Keep min_idle, making at most so many objects. Returns the seconds until the next try.

    The keys take turns, one object each. Several of these may run at once.
    """
    cdef Fill fill = Fill(pool)
    cdef Reservation* reservation = fill.reservation
    cdef Ledger* ledger = pool.ledger
    cdef int64_t retry_in = UNLIMITED
    cdef int64_t round
    cdef bint made_any = True
    fill.up_to_min_idle = True
    while made_any and fill.made < most:
        made_any = False
        round = start_refill(ledger)
        while fill.made < most and reserve_to_refill(ledger, round, &retry_in, reservation):
            if reservation.subpool == NULL:
                await fill.yield_if_due()
                continue
            fill.wanted = fill.made + 1
            try:
                await fill.work()
                error, fill.error = fill.error, None
                if error is not None:
                    report_error(pool, reservation.subpool, "create", error)
            finally:
                made_any |= fill.made == fill.wanted
                failed = fill.made < fill.wanted
                retry_in = min(retry_in, finish_refill(reservation.subpool, failed))
                fill.clean_up()
    return None if retry_in == UNLIMITED else retry_in * 1e-9
