# The entry points of the pools for asyncio.
# A borrow starts when it is awaited and a return at once, so a forgotten `await` loses nothing.

cdef inline object give_back_async(PoolState pool, object obj, Ending ending):
    pool.runtime.enter(pool, False)
    return joined(pool, give_back(pool, obj, 0, False, ending, AWAITS))


@cython.no_gc_clear
cdef class AsyncCore(PoolCore):
    """The methods that plain and keyed async pools share."""

    def release(self, obj, /):
        """Give back an object that `borrow` returned."""
        return give_back_async(self, obj, RELEASE)

    def release_nowait(self, obj, /):
        """Give back an object from any thread, callback or finalizer; hooks run on the loop."""
        give_back(self, obj, 0, False, RELEASE, ELSEWHERE)

    def invalidate(self, obj, /):
        """Destroy a lent object and free its slot."""
        return give_back_async(self, obj, INVALIDATE)

    @cython.binding(True)
    async def evict(self):
        """Run one whole maintenance pass now."""
        await evict(self)

    @cython.binding(True)
    async def close(self, timeout=0.0):
        """Refuse borrowers and destroy the objects, the lent ones as they come back."""
        return await self._close(timeout) or warn_of_loans(self)

    async def _close(self, timeout=0.0):
        """For an owner that expects loans to be out, and so wants no warning."""
        check_initialised(self)
        self.runtime.enter(self, not self.ledger.closed or timeout != 0)
        try:
            return await close_pool(self, read_duration(timeout))
        finally:
            if self.ledger.closed:
                await (<TaskRuntime>self.runtime).owner.wait_for_watcher()

    def _loop_owner(self):
        check_initialised(self)
        return (<TaskRuntime>self.runtime).owner

    def _unbind(self):
        """The pool's loop has ended; its next use starts it afresh."""
        check_initialised(self)
        (<TaskRuntime>self.runtime).unbind()
        restart_waiters(self.ledger)
        set_switch(self.ledger, &self.ledger.started, False)
        after_transition(self, self.ledger)


@cython.no_gc_clear
cdef class PlainAsyncCore(AsyncCore):
    """The compiled part of AsyncPool."""

    cdef void* own_layout

    def borrow(self, timeout=..., *, cancel=None, priority=0):
        """Take an object, to be given back with `release`."""
        cdef Terms terms
        read_terms(&terms, timeout, priority, False)
        return new_borrowing(self, None, &terms, cancel)

    def lease(self, timeout=..., *, cancel=None, priority=0, keep_on=None):
        """A one-shot lease: `async with pool.lease() as obj` borrows, and gives back at the end."""
        return new_lease(AsyncLease, self, None, timeout, cancel, priority, keep_on)

    @cython.binding(True)
    async def add(self, n=1):
        """Create up to `n` idle objects now, within the limits, and return how many."""
        return end_fill(await start_fill(self, None, n))

    @cython.binding(True)
    async def prepare(self):
        """Create idle objects now, up to `min_idle`."""
        end_fill(await start_fill(self, None, NO_OBJECT))

    @cython.binding(True)
    async def clear(self):
        """Destroy the idle objects."""
        self.runtime.enter(self, False)
        await clear_idle(self, NO_OBJECT, CLEARED)

    @cython.binding(True)
    async def retire_all(self):
        """Destroy the idle objects now, and all that are lent or being made when they return."""
        self.runtime.enter(self, False)
        await retire_all(self, NO_OBJECT)


@cython.no_gc_clear
cdef class KeyedAsyncCore(AsyncCore):
    """The compiled part of AsyncKeyedPool."""

    cdef void* own_layout

    def borrow(self, key, timeout=..., *, cancel=None, priority=0):
        """Take an object for `key`, to be given back with `release`."""
        cdef Terms terms
        read_terms(&terms, timeout, priority, False)
        return new_borrowing(self, key, &terms, cancel)

    def lease(self, key, timeout=..., *, cancel=None, priority=0, keep_on=None):
        """A one-shot lease on an object for `key`, for use in an `async with` statement."""
        return new_lease(AsyncLease, self, key, timeout, cancel, priority, keep_on)

    @cython.binding(True)
    async def add(self, key, n=1):
        """Create up to `n` idle objects for `key` now, within the limits, and return how many."""
        return end_fill(await start_fill(self, key, n))

    @cython.binding(True)
    async def prepare(self, key):
        """Fill `key` to `min_idle_per_key`, and keep it there until `clear(key)`."""
        end_fill(await start_fill(self, key, NO_OBJECT))

    @cython.binding(True)
    async def clear(self, key=...):
        """Destroy the idle objects of one key, which is then no longer kept warm, or of all."""
        self.runtime.enter(self, False)
        await clear_idle(self, NO_OBJECT if key is Ellipsis else key, CLEARED)

    @cython.binding(True)
    async def retire_all(self, key=...):
        """Destroy the idle objects now, and all that are lent or being made when they return."""
        self.runtime.enter(self, False)
        await retire_all(self, NO_OBJECT if key is Ellipsis else key)
