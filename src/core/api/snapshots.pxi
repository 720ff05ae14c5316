# Copies of the ledger for the Python layer: taken under the lock, turned into objects after it.

cdef tuple STATE_NAMES = (
    "idle", "testing", "preparing", "preparing", "preparing", "lent", "returning", "destroying",
    "destroying",
)

# Powers of two in nanoseconds, from about 1 µs to about 69 s. They fall on
# the edges of bins, so the counts are exact.
cdef enum:
    FIRST_BOUND_BIT = 10
    BOUND_COUNT = 27

BUCKET_BOUNDS = tuple([2.0 ** (FIRST_BOUND_BIT + bound) * 1e-9 for bound in range(BOUND_COUNT)])

DESTROY_REASONS = REASON_NAMES[1:]

cdef struct Summary:
    int64_t count
    double total
    double longest
    double median
    double p99
    int64_t at_most[BOUND_COUNT + 1]


cdef double quantile(Timing* timing, int64_t zeros, int64_t count, double share) noexcept nogil:
    cdef int64_t seen = zeros
    cdef int index = timing.first_bin - 1
    while seen < share * count:
        index += 1
        seen += timing.bins[index - timing.first_bin]
    if seen == zeros:
        return 0
    return min((bin_start(index) + bin_start(index + 1) - 1) / 2, <double>timing.longest)


cdef void summarise(Timing* timing, int64_t zeros, Summary* summary) noexcept nogil:
    cdef int index = 0
    cdef int bound, edge
    end_run(timing)
    summary.count = zeros
    for bound in range(BOUND_COUNT + 1):
        edge = timing.bin_count
        if bound < BOUND_COUNT:
            edge = min(edge, bin_of(<int64_t>1 << (FIRST_BOUND_BIT + bound)) - timing.first_bin)
        while index < edge:
            summary.count += timing.bins[index]
            index += 1
        summary.at_most[bound] = summary.count
    summary.total = timing.total
    summary.longest = timing.longest
    summary.median = quantile(timing, zeros, summary.count, 0.5)
    summary.p99 = quantile(timing, zeros, summary.count, 0.99)


cdef object snapshot(PoolCore pool, Ledger* ledger, Bucket* bucket):
    """A PoolStats. A NULL bucket is a key that the pool lacks."""
    cdef Bucket copy
    cdef Summary summaries[<int>NO_INTERVAL]
    cdef int64_t* counts = copy.counts
    cdef int64_t prompt
    cdef int interval, reason
    if bucket == NULL:
        memset(&copy, 0, sizeof(Bucket))
        bucket = &copy
    lock(ledger)
    if bucket != &copy:
        memcpy(counts, bucket.counts, sizeof(copy.counts))
    add_estimates(bucket.timings, NO_INTERVAL)
    prompt = counts[<int>BORROWED] - counts[<int>DELAYED]
    for interval in range(<int>NO_INTERVAL):
        summarise(&bucket.timings[interval], prompt * (interval == WAIT_TIME), &summaries[interval])
    unlock(ledger)

    cdef int64_t destroyed = 0
    destroyed_by = {}
    for reason in range(<int>REASON_COUNT):
        if counts[<int>DESTROYED + reason]:
            destroyed += counts[<int>DESTROYED + reason]
            destroyed_by[REASON_NAMES[reason]] = counts[<int>DESTROYED + reason]
    return frozen(pool.stats_module.PoolStats, {
        "idle": counts[<int>IDLE_OBJECTS],
        "active": loans_out(&copy),
        "waiting": counts[<int>WAITING],
        "creating": counts[<int>CREATING],
        "destroying": counts[<int>DESTROYING],
        "borrowed": counts[<int>BORROWED],
        "returned": counts[<int>RETURNED],
        "created": counts[<int>CREATED],
        "destroyed": destroyed,
        "detached": counts[<int>DETACHED],
        "timeouts": counts[<int>TIMEOUTS],
        "refusals": counts[<int>REFUSALS],
        "create_failures": counts[<int>CREATE_FAILURES],
        "destroyed_by": destroyed_by,
        "wait_time": timing_from(pool, &summaries[<int>WAIT_TIME]),
        "hold_time": timing_from(pool, &summaries[<int>HOLD_TIME]),
        "idle_time": timing_from(pool, &summaries[<int>IDLE_TIME]),
        "create_time": timing_from(pool, &summaries[<int>CREATE_TIME]),
    })


cdef object timing_from(PoolCore pool, Summary* summary):
    return frozen(pool.stats_module.Timing, {
        "count": summary.count,
        "total": summary.total * 1e-9,
        "mean": summary.total * 1e-9 / max(summary.count, 1),
        "max": summary.longest * 1e-9,
        "p50": summary.median * 1e-9,
        "p99": summary.p99 * 1e-9,
        "cumulative_counts": tuple([count for count in summary.at_most]),
    })


cdef object frozen(object cls, dict fields):
    """Several times quicker than a frozen dataclass's own `__init__`."""
    instance = object.__new__(cls)
    PyObject_GenericSetAttr(instance, "__dict__", fields)
    return instance


@cython.internal
@cython.final
cdef class Sighted:
    cdef Sighting raw
    cdef object obj
    cdef object key
    cdef Site site

    cdef object info(self, PoolCore pool):
        cdef bint idle = self.raw.state == IDLE or self.raw.state == TESTING
        cdef bint lent = self.raw.state == LENT
        return frozen(pool.stats_module.ObjectInfo, {
            "id": id(self.obj),
            "type": type(self.obj).__qualname__,
            "state": STATE_NAMES[self.raw.state],
            "key": self.key,
            "age": self.raw.age * 1e-9,
            "idle_time": self.raw.in_state * 1e-9 * idle,
            "hold_time": self.raw.in_state * 1e-9 * lent,
            "unused_time": self.raw.unused * 1e-9,
            "loans": self.raw.loans,
            "borrow_stack": () if self.site is None else self.site.frames(),
        })


cdef Sighted adopt_sighting(Sighting* sighting):
    obj = adopt(sighting.obj)
    key = None if sighting.key == NULL else adopt(sighting.key)
    site = None if sighting.site == NULL else adopt(sighting.site)
    cdef Sighted seen = Sighted.__new__(Sighted)
    seen.raw = sighting[0]
    seen.obj = obj
    seen.key = key
    seen.site = <Site>site
    return seen


cdef object describe_slot(PoolCore pool, Ledger* ledger, PyObject* obj):
    """The ObjectInfo of an object, or None if the ledger does not have it."""
    cdef Sighting sighting
    lock(ledger)
    read_clock(&ledger.clock)
    cdef Slot* slot = find_slot(ledger, obj)
    if slot != NULL:
        sight(ledger, slot, &sighting)
    unlock(ledger)
    return None if slot == NULL else adopt_sighting(&sighting).info(pool)


cdef list describe_loans(PoolCore pool, Ledger* ledger, size_t most):
    """The ObjectInfo of the oldest loans."""
    cdef size_t found = 0
    lock(ledger)
    most = min(most, ledger.slots.count)
    cdef PyObject** items = <PyObject**>allocate((most + 1) * sizeof(PyObject*))
    cdef Link* link = ledger.lent.next
    while items != NULL and found < most and link != &ledger.lent:
        if (<Slot*>link).state == LENT:
            items[found] = object_in(<Slot*>link)
            retain(items[found])
            found += 1
        link = link.next
    unlock(ledger)
    loans = [describe_slot(pool, ledger, <PyObject*>obj) for obj in adopt_all(items, found)]
    return [info for info in loans if info is not None and info.state == "lent"]


cdef list list_table(Ledger* ledger, Table* table):
    """The pooled objects, or the keys."""
    cdef size_t found = 0
    lock(ledger)
    cdef PyObject** items = <PyObject**>allocate((table.count + 1) * sizeof(PyObject*))
    cdef Entry* entry = NULL if items == NULL else next_entry(table, NULL)
    while entry != NULL:
        items[found] = <PyObject*>entry.code if table == &ledger.slots else bucket_of(entry).key
        retain(items[found])
        found += 1
        entry = next_entry(table, entry)
    unlock(ledger)
    return adopt_all(items, found)


cdef tuple describe_shortage(PoolCore pool, Bucket* bucket):
    """What a refused borrower is told: the key, its counts, and the pool's oldest loan."""
    lock(bucket.ledger)
    cdef int64_t lent = loans_out(bucket)
    cdef int64_t idle = bucket.counts[<int>IDLE_OBJECTS]
    cdef int64_t creating = bucket.counts[<int>CREATING]
    cdef int64_t waiting = bucket.counts[<int>WAITING]
    unlock(bucket.ledger)
    return (
        () if bucket.key == NULL else (<object>bucket.key,),
        lent, idle, creating, waiting, describe_loans(pool, bucket.ledger, 1),
    )
