# The borrow that need not wait or create, and the last step of every borrow.

cdef enum:
    POOL_TIMEOUT = -1

cdef object NO_OBJECT = object()


cdef inline int64_t read_timeout(object timeout) except? -2:
    return POOL_TIMEOUT if timeout is Ellipsis else read_duration(timeout)


cdef inline object hand_out(PoolCore pool, Bucket* bucket, Loan* loan, LeaseCore lease):
    """The last step of every borrow. If anything in it fails, the loan is ended again."""
    if unlikely(pool.decorates or bucket.ledger.room.has_errands):
        return decorate(pool, bucket, adopt(loan.obj), loan, lease)
    if lease is not None:
        lease.begin(<object>loan.obj, loan.serial)
    return adopt(loan.obj)


cdef object decorate(PoolCore pool, Bucket* bucket, object obj, Loan* loan, LeaseCore lease):
    cdef Ledger* ledger = bucket.ledger
    try:
        after_transition(pool, ledger)
        if ledger.settings.track_borrows:
            site = current_site()
            Py_XDECREF(swap_site(ledger, loan, <PyObject*>site))
        emit(pool, "borrow", bucket.key, loan.duration, None, None)
        lent = new_guard(pool, obj, loan.serial) if ledger.settings.guard else obj
    except BaseException:
        give_back(pool, obj, loan.serial, True, RELEASE, MOVES_ON)
        raise
    if lease is not None:
        lease.begin(obj, loan.serial)
    return lent


cdef object lend_now(PoolCore pool, Bucket* bucket, int64_t timeout, LeaseCore lease):
    """The object; NO_OBJECT if none is at hand; or, in an async pool, a Borrow to carry on."""
    cdef Claim claim
    cdef Loan loan
    cdef Taken taken = take_idle(bucket, lease is not None, &claim, &loan)
    if likely(taken == LENT_AT_ONCE):
        return hand_out(pool, bucket, &loan, lease)
    if taken == MISSED:
        return NO_OBJECT
    claim.bucket = bucket
    claim.permit = claim.stocking = False
    return prepare_now(pool, &claim, timeout, lease)


cdef int64_t deadline_for(PoolCore pool, int64_t timeout, int64_t arrived) noexcept:
    """With `timeout=0` a borrower waits for no one, but its own hooks get the pool's time."""
    if timeout <= 0:
        timeout = pool.ledger.settings.timeout or UNLIMITED
    return min(arrived + timeout, UNLIMITED)


cdef inline object run_borrow_hooks(PoolCore pool, Claim* claim, int64_t timeout, int64_t deadline):
    """A pool that bounds `create` also tells `validate` its time. The others save the cost."""
    if not (claim.steps & VALIDATIONS and pool.ledger.settings.create_in_background):
        return run_hooks(pool, claim)
    token = publish_deadline(deadline or deadline_for(pool, timeout, perf_counter_ns()))
    try:
        return run_hooks(pool, claim)
    finally:
        hook_deadline.reset(token)


cdef object prepare_now(PoolCore pool, Claim* claim, int64_t timeout, LeaseCore lease):
    cdef Loan loan
    cdef Borrow borrow
    cdef Ledger* ledger = claim.bucket.ledger
    try:
        after_transition(pool, ledger)
        failure = run_borrow_hooks(pool, claim, timeout, 0)
    except BaseException:
        abandon_slot(pool, claim, None, False)
        raise
    if failure is None and lend_prepared(claim, lease is not None, 0, &loan):
        return hand_out(pool, claim.bucket, &loan, lease)
    try:
        borrow = new_borrow(pool, key_or_none(claim.bucket.key), timeout, None, lease)
    except BaseException:
        abandon_slot(pool, claim, None, False)
        raise
    borrow.request.arrived = min(
        borrow.request.arrived,
        claim.slot.since - ledger.clock.skew + (TICK if claim.slot.accuracy == UNTIMED else 0),
    )
    borrow.take_over(claim)
    borrow.failure = failure
    return borrow if pool.runtime.awaits else borrow.advance()


cdef inline object lend_key_now(PoolCore pool, object key, int64_t timeout, LeaseCore lease):
    check_for_fork()
    if pool.ledger.keyed:
        return pin_and_lend_now(pool, key, timeout, lease)
    return lend_now(pool, &pool.ledger.root, timeout, lease)


cdef object pin_and_lend_now(PoolCore pool, object key, int64_t timeout, LeaseCore lease):
    cdef Bucket* bucket = pin_key(pool.ledger, key, False)
    if bucket == NULL:
        return NO_OBJECT
    try:
        return lend_now(pool, bucket, timeout, lease)
    finally:
        change_pins(bucket, -1)


cdef inline object borrow_blocking(PoolCore pool, object key, int64_t timeout, object cancel,
                                   LeaseCore lease):
    if likely(cancel is None):
        obj = lend_key_now(pool, key, timeout, lease)
        if likely(obj is not NO_OBJECT):
            return obj
    return new_borrow(pool, key, timeout, cancel, lease).advance()
