# A borrow, from start to end. `acquire` takes the first steps, which are all that most borrows
# need. One that must wait, create or try again becomes a Borrow, whose `advance` takes the rest.

from hotpool._errors import PoolExhausted, PoolOverloaded, PoolTimeout

cdef enum:
    POOL_TIMEOUT = -1  # as a timeout: whatever the pool's is
    MAINTENANCE_GRACE_NS = 1000000000  # how long `timeout=0` waits for maintenance to free a slot
    # A borrower whose check is slow asks for another object after a quarter of its time, or:
    SHORTEST_CHECK_WAIT_NS = 10000000
    LONGEST_CHECK_WAIT_NS = 250000000

cdef dict EVENT_KINDS = {NUM_TIMEOUTS: "timeout", NUM_REFUSALS: "refusal", NUM_SHED: "shed"}

cdef enum Step:
    ASK  # the ledger for an object or a permit
    SLEEP  # until there is news or the time is up
    CREATE
    CHECK  # run activate and validate
    AWAIT_CHECK  # one of them is async
    DISCARD  # the object failed, or went out of date
    HAND_OUT
    FAIL  # with the error in `outcome`
    OVER


cdef inline object acquire(PoolState pool, object key, Terms* terms, object cancel, Loan* loan):
    """Returns the object, with `loan` filled in; or a Borrow that has failed or is asleep.

    A failure is for the caller to raise: each function that it passes through adds a tenth to the
    time of a refusal.
    """
    cdef Reservation reservation
    cdef SubPool* subpool = NULL
    cdef Taken taken = MISSED
    check_for_fork()
    cdef Ledger* ledger = pool.ledger
    if likely(cancel is None):
        if take_cached(ledger, <PyObject*>key, terms, loan) or (
            not HAS_GIL and ledger.keyed and take_cached_for_equal_key(ledger, key, terms, loan)
        ):
            return hand_out(pool, ledger, key, loan)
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
        withdraw_deadline(token)


cdef inline Step after_hooks(Reservation* reservation, object outcome, Terms* terms,
                             int64_t arrived, Loan* loan) except? OVER:
    if outcome is None:
        return HAND_OUT if lend_prepared(reservation, terms, arrived, loan) else DISCARD
    return AWAIT_CHECK if is_pending(outcome) else DISCARD


cdef inline object hand_out(PoolState pool, Ledger* ledger, object key, Loan* loan):
    """The last step of every borrow."""
    if unlikely(pool.has_extras or ledger.waits.has_deferred):
        return hand_out_with_extras(pool, ledger, key, adopt(loan.obj), loan)
    return adopt(loan.obj)


cdef object hand_out_with_extras(PoolState pool, Ledger* ledger, object key, object obj,
                                 Loan* loan):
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
    init_request(&borrow.request, ledger, borrow.began, terms.priority, timeout == 0)
    return borrow


@cython.internal
@cython.final
cdef class Borrow(SlotOperation):
    """It keeps its own state, which is cheaper than a coroutine, and awaits only its parker."""

    cdef Step step
    cdef bint is_running
    cdef object key
    cdef Terms terms
    cdef CancelToken cancel
    cdef Parker parker
    cdef int64_t began  # these five are by `perf_counter_ns`
    cdef int64_t deadline
    cdef int64_t look_for_overdue_at  # or 0
    cdef int64_t check_is_slow_at  # or 0
    cdef int64_t grace_ends  # once a create of its own has failed
    cdef int64_t check_wait  # for `check_is_slow_at`, which is set as the borrower goes to sleep
    cdef bint wants_spare  # its check is slow, so it has asked for another object as well
    cdef Answer answer
    cdef object reclaiming  # the task that is abandoning a loan for it
    cdef object last_failure  # of a hook that ran for it
    cdef int64_t failures  # of new objects, in their checks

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
        """Returns as `acquire` does. If that is this Borrow, and it has not failed,
        await its parker and call again."""
        cdef int64_t until
        self.take_turn()
        try:
            while self.step < HAND_OUT:
                if self.step == ASK:
                    self.step = self.ask()
                elif self.step == SLEEP:
                    self.step = self.plan_sleep(&until)
                    if self.step == SLEEP:
                        self.step = ASK
                        if self.parker.park(until) is not DONE:
                            self.is_running = False
                            return self
                elif self.step == CREATE:
                    self.step = self.create()
                elif self.step == CHECK:
                    self.step = self.check(loan)
                elif self.step == AWAIT_CHECK:
                    self.step = self.check_in_background()
                else:
                    self.step = self.discard()
        except BaseException:
            self.end()
            raise
        if self.step == FAIL:
            error, self.outcome = self.outcome, None
            self.end()
            self.outcome = error
            return self
        cdef Ledger* ledger = self.reservation.subpool.ledger
        try:
            self.end()
        except BaseException:
            give_back(self.pool, adopt(loan.obj), loan.serial, True, RELEASE, MOVES_ON)
            raise
        return hand_out(self.pool, ledger, self.key, loan)

    cdef object take_error(self):
        error, self.outcome = self.outcome, None
        return error

    cdef inline Step ask(self) except? OVER:
        cdef PoolState pool = self.pool
        if self.reservation.subpool == NULL:
            check_usable(pool)
            pin_for(self.reservation, pool.ledger, self.key, True)
            start_maintenance(pool)
        cdef Ledger* ledger = self.reservation.subpool.ledger
        if self.cancel is not None and self.cancel.cancelled:
            raise _reports.cancelled(pool)
        if ledger.settings.abandon_after != UNLIMITED:
            self.look_for_overdue_at = perf_counter_ns() + self.reclaim_overdue()
        self.answer = ask(&self.request)
        after_transition(pool, ledger)
        while self.failed_hooks:
            failure, hook, is_new = self.failed_hooks.pop(0)
            if self.after_failure(failure, hook, is_new) == FAIL:
                return FAIL
        if self.answer == SERVED:
            return CREATE if self.reservation.permit else CHECK
        if self.answer == WAIT_IN_QUEUE or self.answer == WAIT_FOR_HOOK:
            return SLEEP
        if self.answer != CLOSED:
            return self.refuse(self.answer)
        if ledger == pool.ledger:
            return self.fail(closed_error(pool))
        withdraw(&self.request, False)  # the process has forked, so ask the child's ledger
        self.clean_up()
        init_request(&self.request, pool.ledger, self.began, self.terms.priority,
                     self.request.no_wait)
        return ASK

    cdef inline Step plan_sleep(self, int64_t* until) except? OVER:
        """SLEEP, with the time to wake; or another step, if there is no point in sleeping."""
        cdef Ledger* ledger = self.reservation.subpool.ledger
        cdef bint waits_for_maintenance = self.request.no_wait and self.answer == WAIT_IN_QUEUE
        if self.parker is None:
            self.parker = self.pool.runtime.new_parker()
            if self.cancel is not None:
                self.cancel.parkers.add(self.parker)
            # A notification or a cancellation that came before this had nothing to wake.
            if not set_parker(ledger, &self.request.waiter, <PyObject*>self.parker) or (
                self.cancel is not None and self.cancel.cancelled
            ):
                return ASK
        cdef int64_t now = perf_counter_ns()
        until[0] = self.deadline
        if waits_for_maintenance:
            until[0] = min(until[0], self.began + MAINTENANCE_GRACE_NS)
        if now >= until[0]:
            return self.refuse(REFUSED if waits_for_maintenance else TIMED_OUT)
        if self.answer == WAIT_IN_QUEUE and self.look_for_overdue_at:
            until[0] = min(until[0], self.look_for_overdue_at)
        if self.check_wait:  # only now, since a task's check has had no turn yet
            self.check_is_slow_at, self.check_wait = now + self.check_wait, 0
        if self.check_is_slow_at and self.request.state == DELEGATED:
            if now >= self.check_is_slow_at:
                self.check_is_slow_at = 0
                self.wants_spare = True
                requeue_delegated(ledger, &self.request, True)
                return ASK
            until[0] = min(until[0], self.check_is_slow_at)
        until[0] = min(until[0], real_time(ledger, self.request.ask_again_at))
        return SLEEP

    cdef Step create(self) except? OVER:
        cdef BackgroundCreate operation
        if not self.reservation.subpool.ledger.settings.create_in_background:
            error = drive(create_object(self, self.deadline))
            hook = NO_HOOK if self.reservation.hook == NO_HOOK else CREATE_HOOK
            return CHECK if error is None else self.after_failure(error, hook, False)
        operation = BackgroundCreate(self.pool)
        operation.is_create = True
        operation.deadline = self.deadline
        if self.reservation.subpool.failing_since and self.deadline < UNLIMITED:
            # The retry goes to the oldest waiter, and would fail if it had only that one's time.
            operation.deadline += perf_counter_ns() - self.began
        # One that must first destroy the object that it replaces counts as cleaning up.
        cdef bint replaces = self.reservation.slot != NULL
        self.hand_to(operation)
        wait_while_creating(&self.request)
        self.pool.runtime.spawn(operation.run, operation.abort, replaces)
        return ASK

    cdef inline Step check(self, Loan* loan) except? OVER:
        if self.reservation.slot.state == NEW:
            plan_next(self.reservation, True)
        if self.reservation.slot.state == MARKED:
            return DISCARD
        if self.reservation.hooks:
            self.outcome = run_borrow_hooks(self.pool, self.reservation, 0, self.deadline)
        return after_hooks(self.reservation, self.outcome, &self.terms, self.request.arrived, loan)

    cdef Step check_in_background(self) except? OVER:
        cdef BackgroundCheck operation = BackgroundCheck(self.pool)
        cdef int64_t wait = max((self.deadline - self.began) // 4, SHORTEST_CHECK_WAIT_NS)
        self.check_is_slow_at = self.check_wait = 0
        if not (self.reservation.is_new or self.request.no_wait):  # another would be no quicker
            self.check_wait = min(wait, LONGEST_CHECK_WAIT_NS)
        self.hand_to(operation)
        delegate(&self.request, True)
        self.pool.runtime.spawn(operation.run, operation.abort, False)
        return ASK

    cdef int hand_to(self, Delegate operation) except -1:
        if self.failed_hooks is None:
            self.failed_hooks = []
        outcome, self.outcome = self.outcome, None
        operation.take_over(self.reservation, outcome)
        operation.requester = self
        return 0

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
        if failure is not None and self.after_failure(
            failure, discarded.hook, discarded.is_new
        ) == FAIL:
            return FAIL
        return ASK if perf_counter_ns() < self.deadline else self.refuse(TIMED_OUT)

    cdef Step after_failure(self, object failure, int hook, bint is_new) except? OVER:
        """ASK if the borrow may go on after a hook has failed."""
        cdef Ledger* ledger = self.reservation.subpool.ledger
        cdef int64_t now = perf_counter_ns()
        if is_interruption(failure) or hook == NO_HOOK:
            return self.fail(failure)
        cdef Slot* slot = self.reservation.slot if self.request.state == OUTSIDE else NULL
        cdef bint has_another = slot != NULL and slot.state != MARKED
        if failure is OVER_BUDGET:
            return self.refuse(REFUSED) if self.request.no_wait and not has_another else ASK
        self.last_failure = failure
        if hook == CREATE_HOOK and self.wants_spare:
            self.wants_spare = False
            wait_for_check(&self.request)
            return ASK
        if hook == CREATE_HOOK:
            if not self.grace_ends:
                self.grace_ends = min(now + ledger.settings.create_grace, self.deadline)
            if has_another or (
                grace_applies(ledger) and now < self.grace_ends and not self.request.no_wait
            ):
                return ASK
            return self.fail(failure)
        if ledger.fixed:  # a sound member may yet come back
            self.failures += not another_is_due_back(&self.request)
            allowed = ledger.settings.total.max_size
        else:
            self.failures += is_new
            allowed = ledger.settings.max_validate_attempts
        if self.failures < allowed or (has_another and not ledger.fixed):
            return ASK
        return self.fail(validation_failed(self.pool, self.failures, hook, failure))

    cdef int64_t reclaim_overdue(self) except -1:
        """Take back overdue loans that are in the way. Returns how soon to look again."""
        cdef Ledger* ledger = self.reservation.subpool.ledger
        cdef SlotSnapshot snapshot
        cdef int64_t delay
        while (self.reclaiming is None or self.reclaiming.done()) and would_wait(&self.request):
            if (delay := find_overdue(self.reservation.subpool, &snapshot)):
                return delay
            self.reclaiming = reclaim(self.pool, ledger, &snapshot, False, self)
            requeue_delegated(ledger, &self.request)
        return ledger.settings.abandon_after

    cdef Step fail(self, object error, int counter=0) except? OVER:
        """Leave the queue, and have the borrow raise `error`."""
        withdraw(&self.request, counter == NUM_TIMEOUTS)
        self.step = FAIL
        waited = count_failed_borrow(&self.request, counter)
        if self.reservation.slot != NULL:  # granted just now, so `outcome` is not about it
            self.give_up_slot()
        after_transition(self.pool, self.reservation.subpool.ledger)
        if counter and self.pool.has_listeners:
            emit(self.pool, EVENT_KINDS[counter], self.key, waited, None, None)
        self.outcome = error
        return FAIL

    cdef Step refuse(self, Answer answer) except? OVER:
        """Fail a borrow that has been given nothing."""
        cdef SubPool* subpool = self.reservation.subpool
        cdef int counter = (
            NUM_TIMEOUTS if answer == TIMED_OUT else NUM_SHED if answer == OVERLOADED
            else NUM_REFUSALS
        )
        cause = None if subpool.create_error == NULL else swap_create_error(subpool, NO_OBJECT)
        if cause is not None and (answer == CREATE_IS_FAILING or (
            answer == TIMED_OUT and subpool.failing_since and not self.request.creates
            and has_capacity(subpool)
        )):
            own = self.grace_ends and isinstance(self.last_failure, type(cause))
            return self.fail(self.last_failure if own else _without_frames(cause), counter)
        if answer == CREATE_IS_FAILING:
            return ASK  # it has just recovered
        cdef Shortage shortage = new_shortage(self.pool, &self.request, self.key, answer)
        shortage.waited = 0 if counter == NUM_REFUSALS else perf_counter_ns() - self.began
        error = (
            PoolTimeout if answer == TIMED_OUT else PoolOverloaded if answer == OVERLOADED
            else PoolExhausted
        )(shortage)
        if isinstance(self.last_failure, Exception):
            cause = self.last_failure
        return self.fail(with_cause(cause, error), counter)

    cdef int end(self) except -1:
        """However the borrow ends, pass on whatever it holds or was granted."""
        if self.step == OVER:
            return 0
        cdef bint cancelled = self.step < HAND_OUT and self.reservation.subpool != NULL
        cdef int64_t waited = 0
        self.step = OVER
        self.is_running = True
        self.last_failure = None
        if self.failed_hooks:
            self.failed_hooks.clear()
        try:
            if self.reservation.subpool != NULL:
                withdraw(&self.request, cancelled)
                if cancelled:
                    waited = count_failed_borrow(&self.request, NUM_CANCELLED)
                self.clean_up()
        finally:
            if self.parker is not None:
                if self.cancel is not None:
                    self.cancel.parkers.discard(self.parker)
                self.parker.leave()
        return emit(self.pool, "cancel", self.key, waited, None, None) if cancelled else 0
