# Calling the user's hooks, and the work that transitions leave for after the lock.

cdef object REJECTED = object()  # a validate hook returned something falsy

cdef enum:
    VALIDATIONS = VALIDATE_NEW | VALIDATE_BORROWED | VALIDATE_RETURNED | VALIDATE_IDLE


cdef inline int after_transition(PoolCore pool, Ledger* ledger) except -1:
    if unlikely(ledger.room.has_errands):
        run_errands(pool, ledger)
    return 0


cdef int run_errands(PoolCore pool, Ledger* ledger) except -1:
    cdef bint refill = False
    wake_signalled(&ledger.room)
    release_buckets(take_errands(ledger, &refill))
    if ledger.closed and not ledger.inherited:
        pool._stop_maintenance()  # again, since an async pool stays on its loop until it is empty
    elif refill:
        try:
            pool._request_refill()
        except BaseException:
            want_refill_again(ledger)
            raise
    return 0


cdef inline bint is_pending(PoolCore pool, object result, str hook) except -1:
    """Whether a hook's result is still to be awaited."""
    if likely(not is_awaitable(result)):
        return False
    if not pool.runtime.awaits and isinstance(result, _Coroutine):
        result.close()
        raise pool.reports.NotAwaited(
            f"the {hook} hook of pool {pool.name!r} returned a coroutine, which a threaded "
            "pool cannot await; use AsyncPool or AsyncKeyedPool"
        )
    return pool.runtime.awaits


cdef inline str hook_name(int step):
    return "activate" if step == ACTIVATE else "passivate" if step == PASSIVATE else "validate"


cdef object run_hooks(PoolCore pool, Claim* claim):
    """Run the claim's remaining hooks.

    Returns None if all pass, REJECTED or the exception if one fails, or the awaitable of an
    async hook. It does not raise, so that every caller settles the slot in the same way.
    """
    obj = <object>object_in(claim.slot)
    try:
        while claim.steps and not claim.bucket.ledger.inherited:
            claim.step = claim.steps & -claim.steps
            claim.steps ^= claim.step
            if claim.step == ACTIVATE:
                result = pool.activate(obj)
            elif claim.step == PASSIVATE:
                result = pool.passivate(obj)
            else:
                result = pool.validate(obj)
            if is_pending(pool, result, hook_name(claim.step)):
                return result
            if claim.step & VALIDATIONS and not result:
                return REJECTED
    except BaseException as error:
        return error
    return None


cdef inline bint is_unfinished(object outcome) except -1:
    return outcome is not None and is_awaitable(outcome) and not isinstance(outcome, BaseException)


cdef inline bint is_interruption(object failure) except -1:
    return isinstance(failure, BaseException) and not isinstance(failure, Exception)


cdef Reason reason_for(object failure, int step) except KEEP:
    if is_interruption(failure):
        return INTERRUPTED
    return <Reason>(<int>FAILED_NEW + top_bit(step))


cdef int report_error(PoolCore pool, Bucket* bucket, str source, object error) except -1:
    """For an error that has no caller to reach."""
    if isinstance(error, _Escape):
        error = error.args[0]
    pool.reports.hook_failed(pool, source, error)
    return emit(pool, "error", bucket.key, 0, source, error)
