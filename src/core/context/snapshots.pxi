# The ledger's readings, as the objects that users see.

from hotpool._observe.stats import ObjectInfo, PoolStats, Timing as _Timing

cdef tuple STATE_NAMES = (
    "idle", "testing", "preparing", "preparing", "preparing", "lent", "returning", "destroying",
    "destroying", "idle",
)


cdef object new_frozen(object cls, dict fields):
    """Several times quicker than a frozen dataclass's own `__init__`."""
    instance = object.__new__(cls)
    PyObject_GenericSetAttr(instance, "__dict__", fields)
    return instance


cdef object timing_from(Summary* summary):
    return new_frozen(_Timing, {
        "count": summary.count,
        "total": summary.total * 1e-9,
        "mean": summary.total * 1e-9 / max(summary.count, 1),
        "max": summary.longest * 1e-9,
        "p50": summary.median * 1e-9,
        "p99": summary.p99 * 1e-9,
        "cumulative_counts": tuple([below for below in summary.at_most]),
    })


cdef object stats_of(SubPool* subpool):
    """A PoolStats. NULL is a key that the pool lacks."""
    cdef Reading reading
    cdef int64_t* counts = reading.counts
    cdef int reason
    if subpool == NULL:
        memset(&reading, 0, sizeof(Reading))
    else:
        read_subpool(subpool, &reading)
    destroyed_by = {
        DESTROY_REASONS[reason - 1]: counts[NUM_DESTROYED + reason]
        for reason in range(<int>REASON_COUNT) if counts[NUM_DESTROYED + reason]
    }
    return new_frozen(PoolStats, {
        "idle": counts[NUM_IDLE],
        "active": counts[NUM_BORROWED] - counts[NUM_RETURNED],
        "waiting": counts[NUM_WAITING],
        "creating": counts[NUM_CREATING],
        "destroying": counts[NUM_DESTROYING],
        "borrowed": counts[NUM_BORROWED],
        "returned": counts[NUM_RETURNED],
        "created": counts[NUM_CREATED],
        "destroyed": sum(destroyed_by.values()),
        "detached": counts[NUM_DETACHED],
        "timeouts": counts[NUM_TIMEOUTS],
        "refusals": counts[NUM_REFUSALS],
        "cancelled": counts[NUM_CANCELLED],
        "shed": counts[NUM_SHED],
        "passed_over": counts[NUM_PASSED_OVER],
        "create_failures": counts[NUM_CREATE_FAILURES],
        "destroyed_by": destroyed_by,
        "wait_time": timing_from(&reading.timings[WAIT_TIME]),
        "hold_time": timing_from(&reading.timings[HOLD_TIME]),
        "idle_time": timing_from(&reading.timings[IDLE_TIME]),
        "create_time": timing_from(&reading.timings[CREATE_TIME]),
    })


cdef tuple adopt_snapshot(SlotSnapshot* snapshot):
    """Take over its references. Returns the object and its ObjectInfo."""
    obj = adopt(snapshot.obj)
    key = adopt_or_none(snapshot.key)
    site = adopt_or_none(snapshot.site)
    cdef bint is_idle = snapshot.state in (IDLE, TESTING, SET_ASIDE)
    return obj, new_frozen(ObjectInfo, {
        "id": id(obj),
        "type": type(obj).__qualname__,
        "state": STATE_NAMES[snapshot.state],
        "key": key,
        "age": snapshot.age * 1e-9,
        "idle_time": snapshot.in_state * 1e-9 * is_idle,
        "hold_time": snapshot.in_state * 1e-9 * (snapshot.state == LENT),
        "unused_time": snapshot.unused * 1e-9,
        "loans": snapshot.loans,
        "borrow_stack": () if site is None else (<Site>site).frames(),
    })


cdef object describe(Ledger* ledger, object obj):
    """The ObjectInfo of an object, or None if the ledger does not have it."""
    cdef SlotSnapshot snapshot
    return adopt_snapshot(&snapshot)[1] if read_slot(ledger, <PyObject*>obj, &snapshot) else None


cdef list describe_oldest_loans(Ledger* ledger, size_t most):
    found = [describe(ledger, obj) for obj in list_oldest_loans(ledger, most)]
    return [info for info in found if info is not None and info.state == "lent"]
