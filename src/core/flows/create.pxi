# Making an object: destroy the one that it replaces, ask the budget, call the hook,
# and give the object a slot.

from hotpool._cpython import CONTEXT_WRAPPERS as _CONTEXT_WRAPPERS
from hotpool._errors import without_frames as _without_frames

cdef object OVER_BUDGET = object()
cdef tuple CONTEXT_WRAPPERS = _CONTEXT_WRAPPERS


async def create_object(Operation operation, int64_t deadline):
    """Turn the operation's permit into a NEW slot. Returns None, OVER_BUDGET or an error.

    The error is returned since a StopIteration could not leave a coroutine unchanged.
    """
    cdef PoolState pool = operation.pool
    cdef Reservation* reservation = operation.reservation
    cdef SubPool* subpool = reservation.subpool
    if reservation.slot != NULL:
        await joined(pool, destroy(pool, reservation, None, operation))
    if pool._dropped_objects:  # they may hold what the new object needs
        await joined(pool, pool.runtime.run_to_end(pool._dropped_objects.destroy_unused, None))
    cdef int64_t began = perf_counter_ns()
    cdef int64_t allowances = subpool.ledger.allowances
    account, share = pool._budget_account, None
    token = publish_deadline(deadline)
    try:
        if account is not None:
            try:
                share = await account.take(key_of(subpool), not reservation.filling)
            except Exception as refusal:  # no fault of the back end's
                give_up_permit(reservation, False)
                note_no_hook_ran(reservation)
                return refusal
            if share is None:
                hold_back(&operation.request, operation.request.was_admitted, allowances)
                after_transition(pool, subpool.ledger)
                return OVER_BUDGET
            began = perf_counter_ns()
        obj = pool.create() if subpool.key == NULL else pool.create(<object>subpool.key)
        if must_await(pool, obj, "create"):
            obj = await pool.runtime.await_hook(obj, 0)
        if type(obj) is CONTEXT_WRAPPERS[0] or type(obj) is CONTEXT_WRAPPERS[1]:
            raise _reports.makes_contexts()
        duration = perf_counter_ns() - began
        registration = register(
            reservation, <PyObject*>obj, NULL if share is None else <PyObject*>share, duration
        )
        if registration != REGISTERED:
            raise MemoryError if registration == NO_MEMORY else _reports.already_pooled(pool, obj)
    except Exception as error:
        pool.shared["create_error"] = kept = _without_frames(error)
        swap_create_error(subpool, kept)
        give_up_permit(reservation, True)
        after_transition(pool, subpool.ledger)
        emit(pool, "create_failure", key_of(subpool), perf_counter_ns() - began, None, error)
        return error
    except GeneratorExit:
        token = None  # a collected task is closed in some other context
        raise
    finally:
        if token is not None:
            withdraw_deadline(token)
        if share is not None and reservation.slot == NULL and not subpool.ledger.inherited:
            share.repay()
    if subpool.create_error != NULL:
        swap_create_error(subpool, None)
    pool.shared["create_error"] = None
    after_transition(pool, subpool.ledger)
    emit(pool, "create", key_of(subpool), duration, None, None)


@cython.internal
cdef class Delegate(SlotOperation):
    """Runs a hook beside a borrower. An object that comes too late for it joins the pool."""

    cdef bint is_create

    cdef bint tell_requester(self, object failure) except -1:
        """Give the borrower the slot, or else the failure. False if it has left."""
        cdef Operation requester
        requester, self.requester = self.requester, None
        if requester is None:
            return False
        if failure is not None and not isinstance(failure, GeneratorExit):
            # Before the transition that wakes it.
            requester.failed_hooks.append((failure, self.reservation.hook, self.reservation.is_new))
        return end_delegation(&requester.request, self.reservation, self.is_create, failure is None)

    cdef int clean_up(self) except -1:
        if self.requester is not None:  # it was cut short, so the borrower must ask again
            end_delegation(&self.requester.request, self.reservation, self.is_create, False)
            self.requester = None
        return Operation.clean_up(self)


@cython.internal
@cython.final
cdef class BackgroundCreate(Delegate):
    cdef int64_t deadline

    async def work(self):
        try:
            error = await create_object(self, self.deadline)
        except BaseException as interruption:
            if not self.tell_requester(interruption) or isinstance(interruption, GeneratorExit):
                raise
        else:
            if not self.tell_requester(error) and isinstance(error, Exception):
                report_error(self.pool, self.reservation.subpool, "create", error)
