# Destroying idle objects in bulk, and closing.

@cython.internal
@cython.final
cdef class Clearing(Errand):
    async def run(self, object key, Reason reason, int64_t most):
        """Destroy up to `most` idle objects, oldest first, and return how many.

        `key` is NO_OBJECT for the whole pool. On closing, an interrupted hook spares no object.
        """
        cdef PoolCore pool = self.pool
        cdef Ledger* ledger = pool.ledger
        cdef int64_t started = start_pass(ledger, NULL)
        cdef int64_t destroyed = 0
        cdef list tasks = []
        interruption = None
        try:
            self.claim.bucket = &ledger.root if key is NO_OBJECT else pin_key(ledger, key, False)
            if self.claim.bucket == NULL:
                return 0
            set_warm(self.claim.bucket, False)
            while destroyed < most and doom_oldest_idle(
                self.claim.bucket, reason, started, self.claim
            ):
                destroyed += 1
                try:
                    task = dispose(pool, self.claim, None)
                    if task is not None:
                        tasks.append(task)
                    if not ledger.closed:
                        await self.breathe()
                except BaseException as error:
                    if not ledger.closed:
                        raise
                    interruption = error
            if reason == CLEARED:
                retire_tested(self.claim.bucket)
        finally:
            self.settle_up()
        if interruption is not None:
            raise interruption
        for task in tasks:
            await joined(task)
        return destroyed


cdef object clearing(PoolCore pool, object key, Reason reason, int64_t most=UNLIMITED):
    check_for_fork()
    return Clearing.__new__(Clearing, pool).run(key, reason, most)


@cython.internal
@cython.final
cdef class Closing(Errand):
    async def run(self, int64_t timeout=0):
        cdef PoolCore pool = self.pool
        cdef Ledger* ledger = pool.ledger
        cdef int64_t deadline = perf_counter_ns() + timeout
        try:
            shut(ledger)
            after_transition(pool, ledger)
            pool._stop_maintenance()
        finally:
            await clearing(pool, NO_OBJECT, POOL_CLOSED)
        if pool._state.dropped:
            await pool._state.dropped.destroy_unused(UNLIMITED)
        if timeout:
            self.parker = pool.runtime.new_parker()
            try:
                while not await_emptiness(ledger, &self.request.waiter, <PyObject*>self.parker):
                    if perf_counter_ns() >= deadline or ledger.inherited:
                        break
                    await self.parker.park(deadline)
            finally:
                stop_waiting(&ledger.room, &self.request.waiter)
                self.parker.leave()
        return loans_out(&pool.ledger.root) == 0


@cython.internal
@cython.final
cdef class Trim(Errand):
    def run(self):
        return clearing(self.pool, NO_OBJECT, OVER_MAX_SIZE)
