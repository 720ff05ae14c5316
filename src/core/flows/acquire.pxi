# A borrow, from start to end. `acquire` takes the first steps, which are all that most borrows
# need. One that must wait, create or try again becomes a Borrow, whose `advance` takes the rest.

cdef enum:
    POOL_TIMEOUT = -1  # as a timeout: whatever the pool's is
    MAINTENANCE_GRACE_NS = 1000000000  # how long `timeout=0` waits for maintenance to free a slot

cdef enum Step:
    ASK  # the ledger for an object or a permit
    SLEEP  # until there is news or the time is up
    CREATE
    CHECK  # run activate and validate
    AWAIT_CHECK  # one of them is async
    DISCARD  # the object failed, or went out of date
    HAND_OUT
    OVER


cdef inline object acquire(PoolState pool, object key, Terms* terms, object cancel, Loan* loan):
    """Returns the object, with `loan` filled in; or, in an async pool, a Borrow that is asleep."""
    cdef Reservation reservation
    cdef SubPool* subpool = NULL
    cdef Taken taken = MISSED
    check_for_fork()
    cdef Ledger* ledger = pool.ledger
    if likely(cancel is None):
        subpool = pin_key(ledger, key, False) if unlikely(ledger.keyed) else &ledger.root
    if likely(subpool != NULL):
        taken = take_idle(subpool, terms, &reservation, loan)
        change_pins(subpool, -1)  # a slot that was taken keeps its sub-pool from being dropped
    if likely(taken == LENT_AT_ONCE):
        return hand_out(pool, ledger, key, loan)
    return acquire_with_more_to_do(
        pool, key, terms, cancel, loan, &reservation if taken == NEEDS_HOOKS else NULL
    )


cdef object acquire_with_more_to_do(PoolState pool, object key, Terms* terms, object cancel,
                                    Loan* loan, Reservation* reservation):
    cdef Ledger* ledger = pool.ledger
    cdef Step step = ASK
    cdef int64_t began = 0
    outcome = None
    if reservation != NULL:
        began = wait_began(reservation)
        outcome = run_borrow_hooks(pool, reservation, terms.timeout, 0)
        step = after_hooks(reservation, outcome, terms, 0, loan)
        if step == HAND_OUT:
            return hand_out(pool, ledger, key, loan)
    cdef Borrow borrow = new_borrow(pool, key, terms, cancel, began)
    if reservation != NULL:
        move_reservation(reservation, borrow.reservation)
    borrow.outcome = outcome
    borrow.step = step
    return borrow.advance(loan)


cdef inline object run_borrow_hooks(PoolState pool, Reservation* reservation, int64_t timeout,
                                    int64_t deadline):
    """A pool that bounds `create` also tells `validate` its time. The others save the cost."""
    cdef Ledger* ledger = reservation.subpool.ledger
    if not (reservation.hooks & VALIDATIONS and ledger.settings.validate_has_deadline):
        return run_hooks(pool, reservation)
    token = publish_deadline(deadline or deadline_for(ledger, timeout, perf_counter_ns()))
    try:
        return run_hooks(pool, reservation)
    finally:
        hook_deadline.reset(token)


cdef inline Step after_hooks(Reservation* reservation, object outcome, Terms* terms,
                             int64_t arrived, Loan* loan) except? OVER:
    if outcome is None:
        return HAND_OUT if lend_prepared(reservation, terms, arrived, loan) else DISCARD
    return AWAIT_CHECK if is_pending(outcome) else DISCARD


cdef inline object hand_out(PoolState pool, Ledger* ledger, object key, Loan* loan):
    """The last step of every borrow."""
    if unlikely(pool.decorates or ledger.waits.has_deferred):
        return decorate(pool, ledger, key, adopt(loan.obj), loan)
    return adopt(loan.obj)


cdef object decorate(PoolState pool, Ledger* ledger, object key, object obj, Loan* loan):
    """If anything fails on the way to the caller, the loan is ended again."""
    try:
        after_transition(pool, ledger)
        if ledger.settings.track_borrows:
            site = current_site()
            Py_XDECREF(swap_site(ledger, loan, <PyObject*>site))
        emit(pool, "borrow", key, loan.duration, None, None)
        after_transition(pool, ledger)  # a listener's own call may have been cut short
        return new_guard(pool, obj, loan.serial) if ledger.settings.guard else obj
    except BaseException:
        give_back(pool, obj, loan.serial, True, RELEASE, MOVES_ON)
        raise


cdef Borrow new_borrow(PoolState pool, object key, Terms* terms, object cancel, int64_t began):
    if cancel is not None and not isinstance(cancel, CancelToken):
        raise TypeError(f"cancel must be a CancelToken or None; got {type(cancel).__name__}")
    cdef Borrow borrow = Borrow.__new__(Borrow, pool)
    cdef Ledger* ledger = pool.ledger
    cdef int64_t now = perf_counter_ns()
    cdef int64_t timeout = terms.timeout
    if timeout == POOL_TIMEOUT:
        timeout = ledger.settings.timeout
    borrow.key = key
    borrow.terms = terms[0]
    borrow.cancel = <CancelToken>cancel
    borrow.began = min(now, began or now)
    borrow.deadline = deadline_for(ledger, timeout, borrow.began)
    init_request(&borrow.request, ledger, borrow.began, timeout == 0)
    return borrow


@cython.internal
@cython.final
cdef class Borrow(SlotOwner):
    """It keeps its own state, which is cheaper than a coroutine, and awaits only its parker."""

    cdef Step step
    cdef bint is_running
    cdef object key
    cdef Terms terms
    cdef CancelToken cancel
    cdef Parker parker
    cdef int64_t began  # these three are by `perf_counter_ns`
    cdef int64_t deadline
    cdef int64_t next_overdue  # when a loan in its way can be abandoned, or 0
    cdef Answer answer
    cdef object reclaiming  # the task that is abandoning a loan for it
    cdef int64_t failures  # of new objects, in their hooks
    cdef bint counted  # its end is in the statistics

    def __del__(self):
        # One that is asleep must leave the queue before it is freed, even as Python exits.
        self.end()

    cdef inline int take_turn(self) except -1:
        """A hook, or without a GIL another thread, could try to drive it at the same time."""
        with cython.critical_section(self):
            taken, self.is_running = self.is_running, True
        if unlikely(taken):
            raise RuntimeError("this borrow has already been awaited")
        return 0

    cdef object advance(self, Loan* loan):
        """Returns as `acquire` does. If that is this Borrow, await its parker and call again."""
        self.take_turn()
        try:
            while self.step != HAND_OUT:
                if self.step == ASK:
                    self.step = self.ask()
                elif self.step == SLEEP:
                    self.step = ASK
                    if self.sleep() is not DONE:
                        self.is_running = False
                        return self
                elif self.step == CREATE:
                    self.step = self.create()
                elif self.step == CHECK:
                    self.step = self.check(loan)
                elif self.step == AWAIT_CHECK:
                    self.step = self.delegate_to(BackgroundCheck(self.pool))
                else:
                    self.step = self.discard()
        except BaseException:
            self.end()
            raise
        cdef Ledger* ledger = self.reservation.subpool.ledger
        self.counted = True
        try:
            self.end()
        except BaseException:
            give_back(self.pool, adopt(loan.obj), loan.serial, True, RELEASE, MOVES_ON)
            raise
        return hand_out(self.pool, ledger, self.key, loan)

    cdef inline Step ask(self) except? OVER:
        cdef PoolState pool = self.pool
        if self.reservation.subpool == NULL:
            enter(pool)
            pin_for(self.reservation, pool.ledger, self.key, True)
            start_maintenance(pool)
        cdef Ledger* ledger = self.reservation.subpool.ledger
        if self.cancel is not None and self.cancel.cancelled:
            raise _reports.cancelled(pool)
        if ledger.settings.abandon_after != UNLIMITED:
            self.next_overdue = perf_counter_ns() + self.reclaim_overdue()
        self.answer = ask(&self.request)
        after_transition(pool, ledger)
        while self.reports:
            self.count_failure(*self.reports.pop(0))
        if self.answer == SERVED:
            return CREATE if self.reservation.permit else CHECK
        if self.answer == WAIT_IN_QUEUE or self.answer == WAIT_FOR_HOOK:
            return SLEEP
        if ledger == pool.ledger:
            self.refuse(self.answer, None)
        withdraw(&self.request)  # the process has forked, so ask the child's ledger
        self.clean_up()
        return ASK

    cdef inline object sleep(self):
        """Returns what to await before asking again."""
        cdef int64_t until = self.deadline
        cdef bint waits_for_maintenance = self.request.no_wait and self.answer == WAIT_IN_QUEUE
        if self.parker is None:
            self.parker = self.pool.runtime.new_parker()
            if self.cancel is not None:
                self.cancel.parkers.add(self.parker)
            # A notification or a cancellation that came before this had nothing to wake.
            if not set_parker(
                self.reservation.subpool.ledger, &self.request.waiter, <PyObject*>self.parker
            ) or (self.cancel is not None and self.cancel.cancelled):
                return DONE
        if waits_for_maintenance:
            until = min(until, self.began + MAINTENANCE_GRACE_NS)
        if perf_counter_ns() >= until:
            self.refuse(REFUSED if waits_for_maintenance else TIMED_OUT, None)
        if self.answer == WAIT_IN_QUEUE and self.next_overdue:
            until = min(until, self.next_overdue)
        return self.parker.park(until)

    cdef Step create(self) except? OVER:
        if self.reservation.subpool.ledger.settings.create_in_background:
            return self.delegate_to(BackgroundCreate.__new__(BackgroundCreate, self.pool))
        if (error := drive(create_object(self, self.deadline))) is not None:
            try:
                raise error
            finally:
                error = None  # or this frame and the error would keep each other alive
        return CHECK

    cdef inline Step check(self, Loan* loan) except? OVER:
        if self.reservation.slot.state == NEW:
            plan_next(self.reservation, True)
        if self.reservation.slot.state == MARKED:
            return DISCARD
        if self.reservation.hooks:
            self.outcome = run_borrow_hooks(self.pool, self.reservation, 0, self.deadline)
        return after_hooks(self.reservation, self.outcome, &self.terms, self.request.arrived, loan)

    cdef Step delegate_to(self, Delegate operation) except? OVER:
        if self.reports is None:
            self.reports = []
        outcome, self.outcome = self.outcome, None
        operation.take_over(self.reservation, outcome)
        operation.deadline = self.deadline
        operation.requester = self
        delegate(&self.request)
        # One that must first destroy the object that it replaces counts as cleaning up.
        cdef bint replaces = operation.reservation.permit and operation.reservation.slot != NULL
        self.pool.runtime.spawn(operation.run, operation.abort, replaces)
        return ASK

    cdef Step discard(self) except? OVER:
        """Destroy the object, keeping the borrower's place in the queue."""
        # Once it is back in the queue, its own reservation may be filled again.
        cdef Reservation discarded
        failure, self.outcome = self.outcome, None
        split_off_slot(self.reservation, &discarded)
        if is_interruption(failure):
            reject(self.pool, &discarded, failure, None)  # raises it
        delegate(&self.request)
        if failure is None:
            destroy(self.pool, &discarded, self)
        else:
            reject(self.pool, &discarded, failure, self)
        requeue_delegated(discarded.subpool.ledger, &self.request)  # past an async destroy
        self.count_failure(failure, discarded.hook, discarded.is_new)
        return ASK

    def count_failure(self, object failure, int hook, bint is_new):
        """Raise, unless the borrow may go on after this failure. A `hook` of 0 is `create`."""
        cdef Ledger* ledger = self.reservation.subpool.ledger
        if failure is not None and (hook == 0 or is_interruption(failure)):
            try:
                raise failure
            finally:
                failure = None
        if perf_counter_ns() >= self.deadline:
            self.refuse(TIMED_OUT, failure)
        if failure is not None and (is_new or ledger.fixed):
            self.failures += 1
            if self.failures >= (
                ledger.settings.total.max_size if ledger.fixed
                else ledger.settings.max_validate_attempts
            ):
                raise validation_failed(self.pool, self.failures, hook, failure)

    cdef int64_t reclaim_overdue(self) except -1:
        """Take back overdue loans that are in the way. Returns how soon to look again."""
        cdef Ledger* ledger = self.reservation.subpool.ledger
        cdef SlotSnapshot snapshot
        cdef int64_t delay
        while (self.reclaiming is None or self.reclaiming.done()) and would_wait(&self.request):
            if (delay := find_overdue(ledger, &snapshot)):
                return delay
            # Out of the queue while the hook runs, or what comes back meanwhile would wait for it.
            was_queued = self.request.state != OUTSIDE
            if was_queued and not delegate(&self.request):
                adopt_snapshot(&snapshot)
                break
            self.reclaiming = reclaim(self.pool, ledger, &snapshot, False, self)
            requeue_delegated(ledger, &self.request)
        return ledger.settings.abandon_after

    cdef int refuse(self, Answer answer, object failure) except -1:
        """Raise for a borrow that cannot be served."""
        cdef PoolState pool = self.pool
        cdef SubPool* subpool = self.reservation.subpool
        cdef bint timed_out = answer == TIMED_OUT
        if answer == CLOSED:
            enter(pool)
        withdraw(&self.request)
        after_transition(pool, subpool.ledger)
        self.counted = True
        cdef int64_t waited = count_failed_borrow(
            &self.request, NUM_TIMEOUTS if timed_out else NUM_REFUSALS
        )
        emit(pool, "timeout" if timed_out else "refusal", self.key, waited, None, None)
        cause, key_hash = pool.shared["create_error"]
        if isinstance(failure, Exception):
            cause = failure
        elif key_hash != subpool.entry.code:
            cause = None  # another key's trouble
        raise with_cause(cause, _reports.exhausted(
            pool, waited * 1e-9 if timed_out else None, answer == QUEUE_FULL,
            describe_shortage(subpool),
        ))

    cdef int end(self) except -1:
        """However the borrow ends, pass on whatever it holds or was granted."""
        if self.step == OVER:
            return 0
        self.step = OVER
        self.is_running = True
        self.reports = None if self.reports is None else []
        try:
            if self.reservation.subpool != NULL:
                if not self.counted:
                    count_failed_borrow(&self.request, 0)
                withdraw(&self.request)
                self.clean_up()
        finally:
            if self.parker is not None:
                if self.cancel is not None:
                    self.cancel.parkers.discard(self.parker)
                self.parker.leave()
        return 0
