# The live pools and deques, and what becomes of them in a forked child.

from weakref import ref as _weak_reference

cdef dict live_pools = {}
cdef dict live_deques = {}


cdef int enrol(dict registry, object member) except -1:
    # Keyed by identity, since a subclass may redefine equality. The callback is all C, so
    # neither a signal nor another thread can catch it half done.
    registry[id(member)] = _weak_reference(member, _partial(registry.pop, id(member)))
    return 0


cdef list members(dict registry):
    alive = [reference() for reference in registry.copy().values()]
    return [member for member in alive if member is not None]


def open_pools():
    check_for_fork()
    return [pool for pool in members(live_pools) if not (<PoolCore>pool).ledger.closed]


cdef void free_the_lock(Room* room) noexcept:
    """Without a GIL, a thread that does not exist in the child may have been holding it."""
    memset(&room.mutex, 0, sizeof(Mutex))


cdef bint is_inherited(PoolCore pool, object obj) noexcept:
    cdef Ledger* ledger = pool.ledger.forked_from
    cdef bint found = False
    while ledger != NULL and not found:
        lock(ledger)
        found = find_slot(ledger, <PyObject*>obj) != NULL
        unlock(ledger)
        ledger = ledger.forked_from
    return found


cdef int start_afresh(PoolCore pool) except -1:
    """Give the pool an empty ledger. The parent's is never freed, so no finalizer closes what
    the parent still uses, and flows that live on in the child have something to end on."""
    cdef Ledger* parents = pool.ledger
    custody = new_ledger()
    cdef Ledger* ledger = <Ledger*>custody.records
    ledger.settings = parents.settings
    ledger.closed = parents.closed
    ledger.paused = parents.paused
    ledger.keyed = parents.keyed
    ledger.fixed = parents.fixed
    ledger.clock.always_exact = parents.clock.always_exact
    ledger.forked_from = parents
    pool.custody.records = NULL
    pool.custody = custody
    pool.ledger = ledger
    pool.latest["create_error"] = (None, 0)
    parents.inherited = True
    shut(parents)
    parents.refill_wanted = False
    if pool.runtime.awaits:
        retain(<PyObject*>pool.runtime)  # with the parent's loop and tasks
        pool.runtime = TaskRuntime()
    else:
        wake_signalled(&parents.room)  # greenlets outlive a fork
    pool._forked()
    return 0


def _after_fork():
    inherited = members(live_pools)
    deques = members(live_deques)
    for pool in inherited:
        free_the_lock(&(<PoolCore>pool).ledger.room)
    for deque in deques:
        forget_waiters((<BlockingDeque>deque).line)
    for pool in inherited:
        start_afresh(pool)


after_fork(_after_fork)
