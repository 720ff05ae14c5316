# A pool as the flows see it: its ledger, its runtime and its hooks.

from hotpool._errors import PoolClosed, PoolError


@cython.internal
@cython.no_gc_clear
cdef class PoolState(Upcalls):
    cdef Ledger* ledger  # replaced in a forked child, so a flow keeps to the one that it began on
    cdef Runtime runtime
    cdef bint has_listeners
    cdef bint has_extras  # a borrow has more to do than hand out the object
    cdef object create
    cdef object activate
    cdef object validate
    cdef object passivate
    cdef object destroy
    cdef object abandon
    cdef GcOwner ledger_owner
    cdef dict shared  # what threads replace while others read it, which a plain field is unfit for
    cdef set reported  # what is said only once for each pool, and has been
    cdef bint is_shared
    cdef list keepers  # see `keeper_of`
    cdef readonly str name

    def __cinit__(self):
        self.ledger_owner = new_ledger()
        self.ledger = <Ledger*>self.ledger_owner.records
        self.runtime = THREADS
        self.keepers = None if HAS_GIL else [None] * CACHE_COUNT
        self.reported = set()
        self.shared = {
            "config": None, "create_error": None, "listeners": (), "guard_class": (None, None)
        }


cdef int check_initialised(PoolState pool) except -1:
    check_for_fork()
    if pool.shared["config"] is None:
        raise PoolError(f"{type(pool).__name__}.__init__() has not been called on this pool")
    return 0


cdef object closed_error(PoolState pool):
    check_initialised(pool)
    return PoolClosed(f"pool {pool.name!r} is closed")


cdef inline int check_usable(PoolState pool) except -1:
    """Check that the pool is open, and that the caller may borrow from where it is."""
    check_for_fork()
    if unlikely(pool.ledger.closed):
        raise closed_error(pool)
    return pool.runtime.enter(pool, True)


cdef int share_between_threads(PoolState pool) except -1:
    """Keep threads without a GIL from all writing the pool's reference count.

    Only the garbage collector can free the pool after this, and it finalizes the objects in any
    order. So this waits for a second thread, and leaves out pools that have more to do at the end.
    """
    if pool.destroy is None and pool._budget_account is None:
        defer_reference_count(pool)  # the interpreter stops counting its own references
        pool.is_shared = True
    return 0


cdef inline object keeper_of(PoolState pool):
    """Something that keeps the pool alive, and that no other thread counts references to."""
    if HAS_GIL or not pool.is_shared:
        return pool
    cdef int index = own_cache_index()
    keeper = pool.keepers[index]
    if unlikely(keeper is None):
        pool.keepers[index] = keeper = (pool,)
    return keeper


cdef inline int after_transition(PoolState pool, Ledger* ledger) except -1:
    """Do what could not be done under the lock. Every transition is soon followed by this."""
    if unlikely(ledger.waits.has_deferred):
        run_deferred(pool, ledger)
    return 0


cdef int run_deferred(PoolState pool, Ledger* ledger) except -1:
    cdef int jobs = 0
    wake_notified(&ledger.waits)
    free_subpools(take_deferred(ledger, &jobs))
    if not HAS_GIL and ledger.caches_made > 1 and not pool.is_shared:
        share_between_threads(pool)
    if ledger.closed and not ledger.inherited:
        pool._stop_maintenance()  # again, since an async pool stays on its loop until it is empty
    elif jobs:
        try:
            if jobs & DESTROY_JOB:
                pool._request_destroy()
            if jobs & REFILL_JOB:
                pool._request_refill()
        except BaseException:
            defer_jobs_again(ledger, jobs)
            raise
    return 0


cdef inline int start_maintenance(PoolState pool) except -1:
    cdef Ledger* ledger = pool.ledger
    if not ledger.started and not ledger.closed:
        pool._start_maintenance()
        set_switch(ledger, &ledger.started, True)
    return after_transition(pool, ledger)


cdef inline bint must_await(PoolState pool, object result, str hook) except -1:
    """Whether a hook's result is still to be awaited."""
    return unlikely(is_awaitable(result)) and pool.runtime.can_await(result, hook, pool.name)
