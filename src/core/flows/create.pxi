# Making objects: for a borrower, on its thread or beside it, and ahead of demand.

from hotpool._errors import without_frames

cdef object hook_deadline = _contextvars.ContextVar("hotpool.hook_deadline", default=None)


cdef object publish_deadline(int64_t deadline):
    """Returns the token that takes it back."""
    return hook_deadline.set(deadline if 0 < deadline < UNLIMITED else None)


def time_left():
    """Inside `create`, the seconds left of the borrower's deadline; None if there is none.

    It is never below a millisecond, because drivers read a timeout of 0 as "none" or "now".
    With `create_in_background`, it also works inside the `validate` of a borrow.
    """
    deadline = hook_deadline.get()
    return None if deadline is None else max(seconds_until(deadline), 0.001)


@cython.internal
cdef class Maker(Helper):
    cdef int64_t deadline  # 0 when no borrower is waiting
    cdef int64_t failures

    async def create(self):
        """Turn the claim's permit into a NEW slot, first destroying the object it replaces."""
        cdef PoolCore pool = self.pool
        cdef Claim* claim = self.claim
        cdef PyObject* key = claim.bucket.key
        cdef int64_t began = perf_counter_ns()
        if claim.slot != NULL:
            self.pending = call_destroy(pool, claim)
            if self.pending is not None:
                await self.finish_destroy()
            bury(pool, claim, None, began)
            began = perf_counter_ns()
        dropped = pool._state.dropped
        if dropped:  # they may hold what the new object needs
            await dropped.destroy_unused()
        token = publish_deadline(self.deadline)
        try:
            obj = pool.create() if key == NULL else pool.create(<object>key)
            if is_pending(pool, obj, "create"):
                obj = await closable(obj)
            duration = perf_counter_ns() - began
            admission = register(claim, <PyObject*>obj, duration)
            if admission == ALREADY_POOLED:
                raise pool.reports.already_pooled(pool, obj)
            if admission == NO_MEMORY:
                raise MemoryError
        except Exception as error:
            pool.latest["create_error"] = (without_frames(error), claim.bucket.entry.code)
            forfeit(claim, True)
            after_transition(pool, claim.bucket.ledger)
            emit(pool, "create_failure", key, perf_counter_ns() - began, None, error)
            if isinstance(error, StopIteration) and not pool.runtime.awaits:
                raise _Escape(error)
            raise
        except GeneratorExit:
            token = None  # a collected task is closed in some other context
            raise
        finally:
            if token is not None:
                hook_deadline.reset(token)
        pool.latest["create_error"] = (None, 0)
        after_transition(pool, claim.bucket.ledger)
        emit(pool, "create", key, duration, None, None)

    cdef int count_failure(self, object failure, int64_t allowed) except -1:
        self.failures += 1
        if self.failures >= allowed:
            raise self.pool.reports.validation_failed(
                self.pool, self.failures, hook_name(self.claim.step)
            ) from (None if failure is REJECTED else failure)
        return 0

    async def fill(self, int64_t wanted, bint up_to_min_idle):
        """Make up to `wanted` idle objects, and return how many."""
        cdef PoolCore pool = self.pool
        cdef Claim* claim = self.claim
        cdef int64_t made = 0
        cdef int64_t allowed = pool.ledger.settings.max_validate_attempts
        self.failures = 0
        while made < wanted and self.failures < allowed and reserve_stock(claim, up_to_min_idle):
            await self.create()
            prepare_new(claim, False)
            failure = None
            if claim.slot.state != DOOMED:
                failure = await self.finish_hooks(run_hooks(pool, claim), UNLIMITED)
                if failure is None:
                    put_back(claim)
            if claim.slot == NULL:
                made += 1
                self.failures = 0
                after_transition(pool, claim.bucket.ledger)
            else:
                await joined(finish_return(pool, claim, failure))
                # One that passed but was unwanted, as when born too old, ends the job quietly.
                self.count_failure(failure, UNLIMITED if failure is None else allowed)
            await self.breathe()
        return made


@cython.internal
@cython.final
cdef class Commission(Maker):
    """Creates beside a borrower. An object that comes too late for it joins the pool."""

    async def run(self):
        self.unstarted = False
        try:
            await self.create()
        except BaseException as error:
            if isinstance(error, _Escape):
                error = error.args[0]
            leave_error(self.heir, error)
            if not self.report_to_heir():
                if not isinstance(error, Exception):
                    raise
                report_error(self.pool, self.claim.bucket, "create", error)
        finally:
            self.settle_up()

    def drive(self):
        if self.unstarted:  # or gevent started it, but its borrower was interrupted and settled it
            drive(self.run())

    cdef bint report_to_heir(self) except -1:
        cdef Claim nothing
        cdef Claim* claim = self.claim
        heir, self.heir = self.heir, None
        if claim.slot == NULL or claim.slot.state != NEW:
            nothing.bucket = claim.bucket
            nothing.slot = NULL
            claim = &nothing
        return heir is not None and hand_over(claim, &heir.request)

    cdef int settle_up(self) except -1:
        if self.claim.bucket != NULL:
            self.report_to_heir()
        return Errand.settle_up(self)


@cython.internal
@cython.final
cdef class Fill(Maker):
    """`add` and `prepare`."""

    async def run(self, object key, int64_t wanted, bint up_to_min_idle):
        cdef PoolCore pool = self.pool
        pool.enter()
        try:
            self.claim.bucket = pool.pin(key)
            if up_to_min_idle:
                set_warm(self.claim.bucket, pool.ledger.settings.per_key.min_idle > 0)
            made = await self.fill(wanted, up_to_min_idle)
        finally:
            try:
                # Only now, so that the evictor does not take a share of the caller's job.
                pool.start(self.claim.bucket)
            finally:
                self.settle_up()
        pool.check_open()
        return None if up_to_min_idle else made


@cython.internal
@cython.final
cdef class Refill(Maker):
    """Keeps min_idle in the background."""

    async def run(self):
        """Returns the seconds until it should run again, or None."""
        cdef Ledger* ledger = self.pool.ledger
        cdef int64_t retry_in = UNLIMITED
        cdef bint failed
        cdef int64_t started = start_refill(ledger)
        while pin_needy(ledger, started, &retry_in, self.claim):
            if self.claim.bucket == NULL:
                await self.breathe()
                continue
            failed = True
            try:
                await self.fill(UNLIMITED, True)
                failed = self.failures > 0
            except (Exception, _Escape) as error:
                report_error(self.pool, self.claim.bucket, "create", error)
            finally:
                retry_in = min(retry_in, finish_refill(self.claim.bucket, failed))
                self.settle_up()
        return None if retry_in == UNLIMITED else retry_in * 1e-9
