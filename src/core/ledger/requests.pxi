# A borrower that found nothing at hand: asking, waiting and giving up.

cdef enum Answer:
    SERVED
    WAIT_IN_QUEUE
    WAIT_FOR_HOOK
    REFUSED
    QUEUE_FULL
    OVERLOADED
    CREATE_IS_FAILING
    CLOSED
    TIMED_OUT  # the flow's own conclusion; the ledger knows no deadlines


cdef inline void init_request(Request* request, Ledger* ledger, int64_t began, int priority,
                              bint no_wait) noexcept nogil:
    """`began` is by `perf_counter_ns`. No lock: the ledger does not know the request yet."""
    request.arrived = began + ledger.clock.skew
    request.priority = priority
    request.no_wait = no_wait
    request.creates = request.checks = 0


cdef inline int64_t wait_began(Reservation* reservation) noexcept nogil:
    """The latest time at which `take_idle` can have taken this slot. No lock: it is the flow's."""
    cdef Slot* slot = reservation.slot
    return slot.since - slot.subpool.ledger.clock.skew + (TICK if slot.accuracy == UNTIMED else 0)


cdef bint maintenance_is_in_the_way(SubPool* subpool) noexcept nogil:
    """Whether maintenance holds a slot that would be this borrower's. Needs the lock."""
    cdef SubPool* scope = shared_queue(subpool)
    cdef int64_t held = scope.counts[NUM_FILLING] + scope.counts[NUM_IN_MAINTENANCE]
    return not subpool.ledger.paused and held > waiters_in(scope)  # who each get one first


cdef Answer admit(Ledger* ledger, Request* request) noexcept nogil:
    """Serve, queue or refuse a borrower that is not in the queue. Needs the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    cdef bint is_newcomer = not request.was_admitted
    request.was_admitted = True
    dispatch(ledger)  # afterwards, whoever could still be served may be overtaken
    if not ledger.paused and not must_queue(subpool, request.priority) and grant(ledger, request):
        request.state = GRANTED
        on_capacity_change(subpool)
        return SERVED
    if is_newcomer and not maintenance_is_in_the_way(subpool):
        if request.no_wait and not subpool.failing_since:
            return REFUSED
        if request.priority <= 0 and waiters_in(&ledger.root) >= ledger.settings.max_waiters:
            return QUEUE_FULL
    enqueue(request)
    dispatch(ledger)
    return WAIT_IN_QUEUE


cdef Answer keep_waiting(Request* request) noexcept nogil:
    """The answer for one that is in the queue, and when to ask again. Needs the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    if request.creates:
        return WAIT_FOR_HOOK
    if likely(
        not (subpool.retry_at or subpool.failing_since)
        and subpool.ledger.settings.target_wait == UNLIMITED
    ):
        return WAIT_IN_QUEUE
    cdef int64_t now = read_clock(&subpool.ledger.clock)
    cdef int64_t out_of_grace = grace_ends(request, now)
    if out_of_grace <= now:
        return CREATE_IS_FAILING
    if shed_at(request) <= now:
        dequeue(request, SHED)
        dispatch(subpool.ledger)
        return OVERLOADED
    request.ask_again_at = min(out_of_grace, shed_at(request))
    if subpool.retry_at and subpool.queue == &request.node:
        request.ask_again_at = min(request.ask_again_at, subpool.retry_at)
    return WAIT_IN_QUEUE


cdef void pick_up(Ledger* ledger, Reservation* reservation) noexcept nogil:
    """Plan the hooks of a slot that was granted, or mark it if it is unfit. Needs the lock."""
    cdef Slot* slot = reservation.slot
    if slot == NULL or slot.state != RESERVED:
        return
    update_clock(&ledger.clock)
    cdef Reason reason = reason_not_to_lend(ledger, slot.subpool, slot, True)
    if reason != KEEP:
        mark_for_destroy(slot, reason, reservation)
        return
    plan_hooks(slot, PREPARING, hooks_for_borrow(ledger, slot), reservation)
    switch_interval(&ledger.clock, slot.subpool, slot, IDLE_TIME, NO_INTERVAL)


cdef Answer ask(Request* request) noexcept nogil:
    """Ask for an object, or ask again after a sleep. Takes the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    cdef Ledger* ledger = subpool.ledger
    cdef Answer answer = WAIT_FOR_HOOK
    lock(ledger)
    add_waiter(&ledger.waits, &request.waiter)
    request.ask_again_at = UNLIMITED
    request.is_asking = True
    if unlikely(subpool.retry_at or subpool.failing_since):
        check_retry(subpool, read_clock(&ledger.clock))
    if request.state == OUTSIDE and not ledger.closed:
        answer = admit(ledger, request)
    else:
        dispatch(ledger)
    if ledger.closed:
        answer = CLOSED
    elif request.state == QUEUED:
        answer = keep_waiting(request)
    elif request.state == SHED:
        answer = OVERLOADED
    elif request.state == GRANTED:
        request.state = OUTSIDE
        pick_up(ledger, &request.reservation)
        answer = SERVED
    request.is_asking = False
    unlock(ledger)
    return answer


cdef inline int64_t real_time(Ledger* ledger, int64_t time) noexcept nogil:
    """From the ledger's clock to `perf_counter_ns`. No lock."""
    return time if time >= UNLIMITED else time - ledger.clock.skew


cdef bint set_parker(Ledger* ledger, Waiter* waiter, PyObject* parker) noexcept nogil:
    """Say where a waiter sleeps. False if it was notified before it had a place. Takes the lock."""
    lock(ledger)
    waiter.parker = parker
    cdef bint may_sleep = not waiter.notified
    unlock(ledger)
    return may_sleep


cdef void delegate(Request* request, bint to_check=False) noexcept nogil:
    """Stay out of the queue while a hook runs on the slot that it took. Takes the lock."""
    cdef Ledger* ledger = request.reservation.subpool.ledger
    lock(ledger)
    if CHECKS_INVARIANTS:
        require(request.state == OUTSIDE, "a borrower with a slot is not waiting")
    request.checks += to_check
    request.state = DELEGATED
    unlock(ledger)


cdef void wait_while_creating(Request* request) noexcept nogil:
    """Queue a borrower whose create is to run beside it, for whichever is first. Takes the lock."""
    cdef Ledger* ledger = request.reservation.subpool.ledger
    lock(ledger)
    request.creates += 1
    enqueue(request)
    dispatch(ledger)
    unlock(ledger)


cdef void wait_for_check(Request* request) noexcept nogil:
    """Go back to waiting for a slow check, if it still runs. Takes the lock."""
    cdef Reservation* reservation = &request.reservation
    lock(reservation.subpool.ledger)
    if request.checks and request.state == OUTSIDE and not (reservation.permit or reservation.slot):
        request.state = DELEGATED
    unlock(reservation.subpool.ledger)


cdef void requeue_delegated(Ledger* ledger, Request* request,
                            bint prefers_create=False) noexcept nogil:
    """Takes the lock."""
    lock(ledger)
    request.prefers_create = prefers_create
    requeue(request)
    dispatch(ledger)
    unlock(ledger)


cdef bint end_delegation(Request* request, Reservation* result, bint was_create,
                         bint succeeded) noexcept nogil:
    """Give a borrower the slot that was made ready for it, or else have it ask again.

    False if it has left, or has been served in another way. Takes the lock.
    """
    cdef Ledger* ledger = result.subpool.ledger
    result.is_prepared = succeeded and not was_create
    lock(ledger)
    cdef RequestState state = request.state
    if request.reservation.subpool != result.subpool:  # it has ended, or moved on after a fork
        unlock(ledger)
        return False
    cdef bint waiting = state == QUEUED or state == DELEGATED
    if state == QUEUED:
        dequeue(request, DELEGATED)
    request.creates -= was_create
    request.checks -= not was_create
    if waiting and succeeded:
        request.reservation = result[0]
        result.slot = NULL
        request.state = GRANTED
    elif waiting and not (was_create and (request.checks or state == DELEGATED)):
        enqueue(request)  # otherwise it waits on for its check
    if waiting:
        notify(&ledger.waits, &request.waiter)
        dispatch(ledger)
    unlock(ledger)
    return waiting


cdef void leave_queue(Ledger* ledger, Request* request) noexcept nogil:
    """Give up a place in the queue, or a grant that was not picked up. Needs the lock."""
    cdef Reservation* reservation = &request.reservation
    cdef Slot* slot = reservation.slot
    if request.state == QUEUED:
        dequeue(request, OUTSIDE)
    elif request.state == GRANTED and ledger.closed:
        if slot != NULL and slot.state == RESERVED:
            mark_for_destroy(slot, POOL_CLOSED, reservation)
    elif request.state == GRANTED and reservation.permit:
        end_permit(reservation)
        count(reservation.subpool, NUM_PLACES, -1)
        want_refill(ledger)
        if slot != NULL:  # the object that it was to replace is kept after all
            reservation.slot = NULL
            count(slot.subpool, NUM_DESTROYING, -1)
            add_idle(slot.subpool, slot, False)
            refile(slot.subpool)
    elif request.state == GRANTED and slot.state == RESERVED:
        reservation.slot = NULL
        add_idle(slot.subpool, slot, ledger.settings.lifo)
    request.state = OUTSIDE
    if reservation.subpool != NULL:
        refile(reservation.subpool)


cdef void withdraw(Request* request, bint gives_up) noexcept nogil:
    """Stop waiting, for whatever cause, and pass on an unused grant. Takes the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    lock(subpool.ledger)
    remove_waiter(&request.waiter)
    if gives_up and request.state == QUEUED and request.priority <= 0 and not request.no_wait:
        note_give_up(
            subpool, request.arrived, subpool.queue == &request.node and not is_passed_over(request)
        )
    if request.state != OUTSIDE:
        leave_queue(subpool.ledger, request)
        on_capacity_change(subpool)
    unlock(subpool.ledger)


cdef void restart_waiters(Ledger* ledger) noexcept nogil:
    """Make every waiter ask afresh, so that one on a dead loop holds nothing. Takes the lock.

    What they were granted goes to the idle list, which the caller retires next.
    """
    cdef Request* request
    cdef Slot* slot
    lock(ledger)
    cdef Link* link = ledger.waits.waiters.next
    while link != &ledger.waits.waiters and not ledger.closed:
        request = request_of_waiter(waiter_of(link))
        link = link.next
        if request.state != OUTSIDE:
            leave_queue(ledger, request)
            slot = request.reservation.slot
            if slot != NULL:  # a hook's result, which it had not picked up
                request.reservation.slot = NULL
                add_idle(slot.subpool, slot, True)
            notify(&ledger.waits, &request.waiter)
    unlock(ledger)


cdef int64_t count_failed_borrow(Request* request, int counter) noexcept nogil:
    """Count it under `counter`, unless that is 0. Returns its wait. Takes the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    lock(subpool.ledger)
    cdef int64_t waited = max(read_clock(&subpool.ledger.clock) - request.arrived, 0)
    if counter:
        count(subpool, counter, 1)
    if counter != NUM_REFUSALS:
        record_time(subpool, WAIT_TIME, waited, EXACT)
    unlock(subpool.ledger)
    return waited


cdef bint would_wait(Request* request) noexcept nogil:
    """Whether only another's loan coming back could serve this borrower. Takes the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    lock(subpool.ledger)
    cdef bint is_full = (
        request.state in (OUTSIDE, QUEUED)
        and find_idle(subpool, True) == NULL
        and not (request.creates or has_capacity(subpool) and total_allows_create(subpool.ledger))
    )
    unlock(subpool.ledger)
    return is_full
