# A maintenance pass: loans that are leaking, then the idle objects.

from libc.math cimport ceil

from weakref import getweakrefcount as _count_weak_references


cdef object reclaim(PoolState pool, Ledger* ledger, SlotSnapshot* snapshot, bint unreachable,
                    Operation requester):
    """End a loan without its holder. Returns what `joined` takes."""
    cdef Reservation reservation
    cdef Loan loan
    obj, info = adopt_snapshot(snapshot)
    if unreachable and _count_weak_references(obj):
        return None
    if not reclaim_loan(ledger, <PyObject*>obj, snapshot.serial, request_of(requester),
                        &reservation, &loan):
        return None
    try:
        if not unreachable:
            pool._reclaimed.add(obj)
        _reports.taken_back(pool, info, unreachable)
        emit(pool, "abandon", info.key, loan.duration, None, None)
    finally:
        if reservation.slot.state == MARKED:
            rest = destroy(pool, &reservation, requester)
        else:
            rest = put_back(pool, &reservation, MOVES_ON, request_of(requester))
    return rest


async def sweep_loans(PoolState pool, bint seek_unreachable, bint resume):
    cdef Operation operation = SlotOperation.__new__(SlotOperation, pool)
    cdef Ledger* ledger = pool.ledger
    cdef int64_t started = start_pass(ledger, NULL if resume else &ledger.lent_cursor)
    cdef Finding finding = NOTHING_YET
    cdef SlotSnapshot snapshot
    while finding != PASS_IS_OVER and not ledger.closed:
        finding = examine_loans(ledger, started, seek_unreachable, &snapshot)
        if finding == FOUND_LEAK:
            info = adopt_snapshot(&snapshot)[1]
            _reports.leaking(pool, info)
            emit(pool, "leak", info.key, snapshot.unused, None, None)
        elif finding in (FOUND_OVERDUE, FOUND_UNREACHABLE):
            await joined(pool, reclaim(pool, ledger, &snapshot, finding != FOUND_OVERDUE, None))
        await operation.yield_if_due()


async def sweep_idle(PoolState pool, bint resume):
    cdef Operation operation = SlotOperation.__new__(SlotOperation, pool)
    cdef Reservation* reservation = operation.reservation
    cdef Ledger* ledger = pool.ledger
    cdef SlotSnapshot snapshot
    cdef Finding finding
    config = pool.shared["config"]
    batch = config.eviction_batch
    cdef int64_t left = read_count(ledger, NUM_IDLE)
    if batch is not None:
        left = min(left, <int64_t>ceil(left * batch) if type(batch) is float else batch)
    cdef bint may_wrap = batch is not None  # a batch goes on from where the last one stopped
    cdef int64_t started = start_pass(ledger, NULL if may_wrap or resume else &ledger.idle_cursor)
    pin_for(reservation, ledger, NO_OBJECT, False)
    try:
        while left and not ledger.closed:
            finding = examine_idle(ledger, started, &left, reservation, &snapshot)
            if finding == PASS_IS_OVER:
                if not may_wrap:
                    break
                may_wrap = False
            elif finding == FOUND_IDLE:
                if reservation.slot.state == TESTING:
                    consult_policy(pool, reservation, config, &snapshot)
                await await_return(operation)
            await operation.yield_if_due()
    finally:
        operation.clean_up()


cdef int consult_policy(PoolState pool, Reservation* reservation, object config,
                        SlotSnapshot* snapshot) except -1:
    info = adopt_snapshot(snapshot)[1]
    after_transition(pool, reservation.subpool.ledger)
    try:
        policy = config.eviction_policy
        if policy is not None and policy(info, snapshot.num_idle, config):
            reject_slot(reservation, POLICY, NULL)
    except Exception as error:
        report_error(pool, reservation.slot.subpool, "eviction_policy", error)
    return 0


async def sweep(PoolState pool, bint resume):
    """With `resume`, carry on from where another pass is held up by a hook."""
    await sweep_loans(pool, True, resume)
    pool._reclaimed.prune()
    await sweep_idle(pool, resume)


async def evict(PoolState pool):
    check_usable(pool)
    await destroy_marked(pool)
    await sweep(pool, False)
    await refill(pool, missing_idle(&pool.ledger.root))  # as of now, so that it ends under traffic
