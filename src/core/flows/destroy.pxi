# Destroying an object: call the hook, await it if it is async, and free the place. The place stays
# taken until the hook has ended, however it ends.

cdef object destroy(PoolState pool, Reservation* reservation, Operation requester,
                    Operation awaiter=None):
    """Destroy the reservation's marked object, if it has one. Returns what `joined` takes.

    `requester` is a delegated borrower that has first call on the place. An async hook gets a task
    of its own, where no cancellation reaches it, unless the reservation's owner is its `awaiter`.
    """
    cdef Slot* slot = reservation.slot
    if slot == NULL:
        return None
    if requester is not None and leave_to_background(reservation, &requester.request):
        return None
    cdef int64_t began = perf_counter_ns() if pool.has_listeners else 0
    cdef Destroy operation
    hook = pool.abandon if slot.reason == ABANDONED else pool.destroy
    rest = None
    try:
        start_destroying(slot)
        if hook is not None and not slot.subpool.ledger.inherited:
            result = hook(<object>object_in(slot))
            if must_await(pool, result, "destroy"):
                if awaiter is not None:
                    return (rest := await_destroy(awaiter, result, began))
                operation = Destroy.__new__(Destroy, pool)
                operation.take_over(reservation, result)
                operation.began = began
                return pool.runtime.run_to_end(operation.run, operation.abort)
    except Exception as error:
        report_error(pool, (slot.subpool if reservation.slot else reservation.subpool),
                     "destroy", error)
    finally:
        if reservation.slot != NULL and rest is None:
            finish_destroy(pool, reservation, requester, began)
    return None


async def await_destroy(Operation operation, object awaitable, int64_t began):
    try:
        await operation.pool.runtime.await_hook(awaitable, 0)
    except Exception as error:
        report_error(operation.pool, operation.reservation.slot.subpool, "destroy", error)
    finally:
        finish_destroy(operation.pool, operation.reservation, None, began)


cdef int finish_destroy(PoolState pool, Reservation* reservation, Operation requester,
                        int64_t began) except -1:
    cdef Ledger* ledger = reservation.slot.subpool.ledger
    reason = DESTROY_REASONS[reservation.slot.reason - 1] if pool.has_listeners else None
    key = key_of(reservation.slot.subpool)
    free_slot(remove_slot(reservation, request_of(requester)), ledger.inherited)
    after_transition(pool, ledger)
    return emit(pool, "destroy", key, perf_counter_ns() - began if began else 0, reason, None)


@cython.internal
@cython.final
cdef class Destroy(Operation):
    cdef int64_t began

    def work(self):
        return await_destroy(self, self.outcome, self.began)

    cdef int give_up_slot(self) except -1:
        close_if_unstarted(self.outcome)
        return finish_destroy(self.pool, self.reservation, None, self.began)


async def destroy_marked(PoolState pool):
    """Destroy what borrowers have left to the background. Several of these may run at once."""
    cdef Destroy operation = Destroy(pool)
    cdef Ledger* ledger = pool.ledger
    pin_for(operation.reservation, ledger, NO_OBJECT, False)
    while take_marked(ledger, operation.reservation):
        try:
            after_transition(pool, ledger)
        finally:
            destroy(pool, operation.reservation, None)


cdef int note_if_hung(Reservation* reservation, object failure) except -1:
    if isinstance(failure, TimeoutError) and reservation.hook & VALIDATIONS:
        retire_contemporaries(reservation.slot)
    return 0


cdef object reject(PoolState pool, Reservation* reservation, object failure, Operation requester):
    """Destroy an object that failed a hook, and raise the failure if it was an interruption."""
    cdef SubPool* subpool = reservation.slot.subpool
    cdef Ledger* ledger = subpool.ledger
    cdef Reason reason = INTERRUPTED
    if not is_interruption(failure):
        reason = <Reason>(<int>FAILED_NEW + top_bit(reservation.hook or PASSIVATE))
    try:
        note_if_hung(reservation, failure)
        if isinstance(failure, Exception):
            report_error(pool, subpool, hook_name(reservation.hook), failure)
        elif failure is REJECTED_BY_NONE:
            _reports.validate_returned_none(pool, pool.reported)
    finally:
        reject_slot(reservation, reason, request_of(requester))
        rest = destroy(pool, reservation, requester)
        after_transition(pool, ledger)
    if reason == INTERRUPTED:
        raise failure
    return rest
