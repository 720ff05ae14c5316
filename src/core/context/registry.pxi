# The live pools, and what becomes of them in a forked child.

def open_pools():
    check_for_fork()
    return [pool for pool in live_members(PoolState) if not (<PoolState>pool).ledger.closed]


cdef bint is_inherited(PoolState pool, object obj) noexcept:
    cdef Ledger* ledger = pool.ledger.forked_from
    while ledger != NULL and not read_slot(ledger, <PyObject*>obj, NULL):
        ledger = ledger.forked_from
    return ledger != NULL


cdef int reset_locks(PoolState pool) except -1:
    reset_lock(&pool.ledger.waits)
    forget_caches(pool.ledger)
    for obj in (pool, pool.shared, pool.reported, pool.keepers):
        reset_object_lock(<PyObject*>obj)
    return 0


cdef int start_afresh(PoolState pool) except -1:
    """Give the pool an empty ledger. The parent's is never freed, so no finalizer closes what
    the parent still uses, and flows that live on in the child have something to end on."""
    cdef Ledger* parent = pool.ledger
    owner = new_ledger()
    replace_after_fork(<Ledger*>owner.records, parent)
    pool.ledger_owner.records = NULL
    retain(<PyObject*>pool.create)  # a factory may hold the parent's open contexts
    pool.ledger_owner = owner
    pool.ledger = <Ledger*>owner.records
    pool.shared["create_error"] = None
    pool.runtime = pool.runtime.for_forked_child(&parent.waits)
    pool._forked()
    return 0


def _start_pools_afresh():
    pools = live_members(PoolState)
    for pool in pools:  # all first, since a finalizer that the next step runs may use any pool
        reset_locks(pool)
    for pool in pools:
        start_afresh(pool)


after_fork(_start_pools_afresh)
