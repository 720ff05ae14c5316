# The borrow that must wait, create or await. It also takes over from `lend_now` when an idle
# object fails a hook. It keeps its own state, which is cheaper than a coroutine.

cdef enum:
    # How long `timeout=0` waits for maintenance to let go of a slot.
    UPKEEP_GRACE_NS = 1000000000
    LONG_PATIENCE_NS = 100000000  # a first sleep with this long to go need not read the clock

cdef enum Progress:
    PAUSED  # first, for one that has not begun
    ADVANCING
    OVER


cdef Borrow new_borrow(PoolCore pool, object key, int64_t timeout, object cancel, LeaseCore lease):
    if cancel is not None and not isinstance(cancel, CancelToken):
        raise TypeError(f"cancel must be a CancelToken or None; got a {type(cancel).__name__}")
    cdef Borrow borrow = Borrow(pool)
    borrow.key = key
    borrow.cancel = <CancelToken>cancel
    borrow.lease = lease
    borrow.timeout = pool.ledger.settings.timeout if timeout == POOL_TIMEOUT else timeout
    borrow.request.impatient = borrow.timeout == 0
    borrow.request.arrived = perf_counter_ns()
    return borrow


@cython.internal
@cython.final
cdef class Borrow(Maker):
    cdef object key
    cdef CancelToken cancel
    cdef LeaseCore lease
    cdef int64_t timeout
    cdef object failure  # what `run_hooks` made of the claim's slot
    cdef int64_t next_overdue  # when a loan in its way can be abandoned, or 0
    cdef object reclaiming  # the task that is abandoning a loan for it
    cdef bint counted  # its failure is in the statistics
    cdef bint holding  # the claim's slot is being made ready
    cdef Progress progress

    def __del__(self):
        # One that is asleep must leave the queue before it is freed, even as Python exits.
        if self.progress == PAUSED and not (self.unstarted and is_finalizing()):
            self.end()

    cdef inline int take_turn(self) except -1:
        with cython.critical_section(self):
            progress = self.progress
            if progress == PAUSED:
                self.progress = ADVANCING
        if unlikely(progress != PAUSED):
            raise RuntimeError("this borrow has already been awaited")
        return 0

    cdef object advance(self):
        """Returns the object. In an async pool it may instead pause, and return NO_OBJECT:
        await the hook in `failure` if there is one, or else the parker, and call this again."""
        self.take_turn()
        obj = None
        try:
            obj = self.pursue()
            return obj
        finally:
            if obj is NO_OBJECT:
                self.progress = PAUSED
            elif self.progress != OVER:
                self.end()

    cdef int abort(self) except -1:
        if self.progress != OVER:
            self.take_turn()
            self.end()
        return 0

    async def await_rest(self):
        """Carry on from a pause for an async hook."""
        obj = NO_OBJECT
        try:
            while obj is NO_OBJECT:
                if self.holding:
                    self.failure = await self.finish_hooks(self.failure, self.deadline)
                else:
                    await self.parker
                obj = self.advance()
            return obj
        finally:
            self.abort()

    cdef inline object pursue(self):
        cdef PoolCore pool = self.pool
        cdef Claim* claim = self.claim
        cdef Answer answer
        cdef Loan loan
        if self.deadline == 0:
            self.unstarted = False
            self.holding = claim.slot != NULL
            self.begin()
        while True:
            if self.holding:
                if is_unfinished(self.failure):
                    if self.parker is not None:
                        self.parker.leave()  # now, since a finalizer may be on another thread
                    return NO_OBJECT
                if self.failure is None and claim.slot.state != DOOMED and lend_prepared(
                    claim, self.lease is not None, self.request.arrived, &loan
                ):
                    return self.deliver(&loan)
                self.turn_down()
                self.holding = False
            answer = self.ask()
            if answer == WAIT or answer == WAIT_FOR_HELPER:
                if self.sleep(answer) is not DONE:
                    return NO_OBJECT
                continue
            if answer != SERVED:
                if claim.bucket.ledger == pool.ledger:
                    self.refuse(answer)
                self.settle_up()  # forked meanwhile: ask the child's ledger
                pool.enter()
                self.begin()
                continue
            if claim.permit:
                if pool.runtime.awaits or pool.ledger.settings.create_in_background:
                    self.commission()
                    continue
                drive(self.create())
            if claim.slot == NULL:
                continue
            if claim.slot.state == NEW:
                prepare_new(claim, True)
            if claim.slot.state != DOOMED and claim.steps:
                self.failure = run_borrow_hooks(pool, claim, self.timeout, self.deadline)
            self.holding = True

    cdef inline int begin(self) except -1:
        self.deadline = deadline_for(self.pool, self.timeout, self.request.arrived)
        if self.claim.bucket == NULL:
            self.pool.check_open()
            self.claim.bucket = self.pool.pin(self.key)
            self.pool.start(NULL)
        return 0

    cdef inline object deliver(self, Loan* loan):
        """If anything fails on the way to the caller, the loan is ended again."""
        obj = <object>loan.obj
        stop_waiting(&self.claim.bucket.ledger.room, &self.request.waiter)
        self.request.arrived = 0
        self.counted = True
        lent = hand_out(self.pool, self.claim.bucket, loan, None)
        try:
            self.end()  # it may find errands that another thread has yet to run
        except BaseException:
            give_back(self.pool, obj, loan.serial, True, RELEASE, MOVES_ON)
            raise
        if self.lease is not None:
            self.lease.begin(obj, loan.serial)
        return lent

    cdef int end(self) except -1:
        self.progress = OVER
        if not self.counted and self.claim.bucket != NULL:
            count_failed_borrow(&self.request, 0)
        self.failure = self.error = None
        try:
            self.settle_up()
        finally:
            if self.cancel is not None:
                self.cancel.parkers.discard(self.parker)
        return 0

    cdef inline bint has_a_task(self) noexcept:
        return self.parker is not None and (<TaskParker>self.parker).resume is not None

    cdef inline bint is_cancelled(self) noexcept:
        return self.cancel is not None and self.cancel.cancelled

    cdef inline Answer ask(self) except? SHUT:
        cdef Ledger* ledger = self.claim.bucket.ledger
        cdef Answer answer
        if self.is_cancelled():
            raise self.pool.reports.cancelled(self.pool)
        self.next_overdue = 0
        if ledger.settings.abandon_after != UNLIMITED:
            self.next_overdue = perf_counter_ns() + self.reclaim()
        answer = ask(&self.request)
        after_transition(self.pool, ledger)
        if answer == SERVED and self.error is not None:
            raise self.error
        return answer

    cdef int64_t reclaim(self) except -1:
        """Take back overdue loans that are in the way. Returns how soon to look again."""
        cdef Ledger* ledger = self.claim.bucket.ledger
        cdef Sighting sighting
        cdef int64_t delay
        while self.reclaiming is None or self.reclaiming.done():
            if self.request.standing in (GRANTED, ASIDE) or not would_wait(self.claim.bucket):
                break
            delay = find_overdue(ledger, &sighting)
            if delay:
                return delay
            overdue = adopt_sighting(&sighting)
            # Out of line while the hook runs, or what comes back meanwhile would wait for it.
            was_queued = step_out_of_line(&self.request)
            if was_queued or self.request.standing == FREE:
                self.reclaiming = take_back_sighted(self.pool, ledger, overdue, False, self)
            if was_queued:
                rejoin(&self.request)
        return ledger.settings.abandon_after

    cdef inline object sleep(self, Answer answer):
        """Returns what to await before asking again."""
        cdef int64_t until = self.deadline
        cdef bint on_sufferance = self.request.impatient and answer == WAIT
        cdef bint first = self.parker is None
        if first:
            self.parker = self.pool.runtime.new_parker()
            if self.cancel is not None:
                self.cancel.parkers.add(self.parker)
            if not leave_parker(&self.request, <PyObject*>self.parker) or self.is_cancelled():
                return DONE
        if on_sufferance:
            until = min(until, self.request.arrived + UPKEEP_GRACE_NS)
        cdef bint surely_early = first and until - self.request.arrived >= LONG_PATIENCE_NS
        if not surely_early and perf_counter_ns() >= until:
            self.refuse(REFUSED if on_sufferance else WAIT)
        if answer == WAIT and self.next_overdue:
            until = min(until, self.next_overdue)
        return self.parker.park(until)

    cdef int refuse(self, Answer answer, object failure=None) except -1:
        """Raise for a borrow that cannot be served. WAIT stands for one whose time is up."""
        cdef PoolCore pool = self.pool
        cdef int64_t waited = perf_counter_ns() - self.request.arrived
        cdef bint timed_out = answer == WAIT
        if answer == SHUT:
            pool.check_open()
        withdraw(&self.request)
        after_transition(pool, self.claim.bucket.ledger)
        self.counted = True
        count_failed_borrow(&self.request, TIMEOUTS if timed_out else REFUSALS)
        emit(pool, "timeout" if timed_out else "refusal", self.claim.bucket.key, waited, None, None)
        error = pool.reports.exhausted(
            pool, waited * 1e-9 if timed_out else None, answer == QUEUE_FULL,
            describe_shortage(pool, self.claim.bucket),
        )
        try:
            cause, key_hash = pool.latest["create_error"]
            if key_hash != self.claim.bucket.entry.code:
                cause = None  # another key's trouble
            if isinstance(failure, Exception):
                cause = failure
            if cause is not None:
                error.__cause__ = cause
            raise error
        finally:
            error = None

    cdef int turn_down(self) except -1:
        """Destroy the claim's object, keeping the borrower's place in line."""
        cdef Ledger* ledger = self.claim.bucket.ledger
        cdef Claim refused = self.claim[0]  # once back in line, its own claim may be filled again
        self.claim.slot = NULL
        failure, self.failure = self.failure, None
        if is_interruption(failure):
            reject(self.pool, &refused, failure, None)  # raises it
        step_aside(&self.request)
        if failure is None:
            dispose(self.pool, &refused, self)
        else:
            reject(self.pool, &refused, failure, self)
        rejoin(&self.request)  # an async destroy is not waited for
        if perf_counter_ns() >= self.deadline:
            self.refuse(WAIT, failure)
        if failure is not None and ledger.fixed:
            self.count_failure(failure, ledger.settings.total.max_size)
        elif failure is not None and refused.fresh:
            self.count_failure(failure, ledger.settings.max_validate_attempts)
        return 0

    cdef int commission(self) except -1:
        cdef Commission helper = Commission.__new__(Commission, self.pool)
        helper.take_over(self.claim)
        helper.deadline = self.deadline
        helper.heir = self
        step_aside(&self.request)
        try:
            self.pool.runtime.spawn(helper)
        except BaseException:
            if not self.pool.runtime.awaits and helper.unstarted:
                helper.unstarted = False
                helper.settle_up()
            raise
        return 0
