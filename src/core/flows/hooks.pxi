# Calling the hooks between create and destroy: activate, validate and passivate.
#
# These functions return an outcome and do not raise, so that every caller deals with its slot in
# the same way. An outcome is None if all passed, a rejection, an exception or a hook's awaitable.

cdef object REJECTED = object()  # a validate hook returned something falsy
cdef object REJECTED_BY_NONE = object()  # it returned None, so it may only lack a `return`

cdef enum:
    VALIDATIONS = VALIDATE_NEW | VALIDATE_BORROWED | VALIDATE_RETURNED | VALIDATE_IDLE


cdef int64_t deadline_for(Ledger* ledger, int64_t timeout, int64_t start) noexcept:
    """With `timeout=0` a borrower waits for no one, but its own hooks get the pool's time."""
    if timeout <= 0:
        timeout = ledger.settings.timeout or UNLIMITED
    return min(start + timeout, UNLIMITED)


cdef inline int64_t check_deadline(Ledger* ledger) noexcept:
    return min(perf_counter_ns() + ledger.settings.check_timeout, UNLIMITED)


cdef inline str hook_name(int hook):
    return "activate" if hook == ACTIVATE else "passivate" if hook == PASSIVATE else "validate"


cdef object with_cause(object cause, object error):
    if isinstance(cause, BaseException):
        error.__cause__ = cause
    return error


cdef object validation_failed(PoolState pool, int64_t attempts, int hook, object failure):
    error = _reports.validation_failed(pool, attempts, hook_name(hook), failure is REJECTED_BY_NONE)
    return with_cause(failure, error)


cdef inline bint is_pending(object outcome) except -1:
    return outcome is not None and is_awaitable(outcome) and not isinstance(outcome, BaseException)


cdef inline bint is_interruption(object outcome) except -1:
    return isinstance(outcome, BaseException) and not isinstance(outcome, Exception)


cdef int close_if_unstarted(object outcome) except -1:
    """For a hook's coroutine that will never be awaited, which Python would warn of."""
    if isinstance(outcome, _Coroutine):
        outcome.close()
    return 0


cdef object run_hooks(PoolState pool, Reservation* reservation):
    """Run the remaining hooks, up to the first that fails or must be awaited."""
    cdef int hook
    obj = <object>object_in(reservation.slot)
    try:
        after_transition(pool, reservation.subpool.ledger)
        while (hook := next_hook(reservation)):
            if hook == ACTIVATE:
                result = pool.activate(obj)
            elif hook == PASSIVATE:
                result = pool.passivate(obj)
            else:
                result = pool.validate(obj)
            if must_await(pool, result, hook_name(hook)):
                awaitable = result
                if (result := pool.runtime.call_if_quick(awaitable)) is NO_OBJECT:
                    return awaitable
            if hook & VALIDATIONS and not result:
                return REJECTED_BY_NONE if result is None else REJECTED
    except BaseException as error:
        return error
    return None
