# Copies of the ledger, taken under the lock. Their callers turn them into objects after it.

cdef struct Reading:
    int64_t counts[NUM_DESTROYED + <int>REASON_COUNT]
    Summary timings[NO_INTERVAL]

# What kept a borrower waiting.
cdef enum Obstacle:
    PAUSE
    OWN_HOOK
    RESERVED_PLACES
    TOTAL_LIMIT
    KEY_LIMIT
    CREATING_LIMIT
    FAILING_CREATE
    BUDGET

cdef enum:
    MOST_LOANS_READ = 64

cdef struct ShortageFacts:
    Obstacle obstacle
    int64_t active
    int64_t idle
    int64_t creating
    int64_t waiting
    int64_t own_loans  # those among the oldest that the caller itself is known to hold
    int64_t oldest_loan  # its age, or -1

cdef struct SlotSnapshot:
    PyObject* obj  # these three are new references
    PyObject* key
    PyObject* site
    int state
    int64_t serial
    int64_t loans
    int64_t age
    int64_t in_state
    int64_t unused
    int64_t num_idle  # of its key


cdef void read_subpool(SubPool* subpool, Reading* reading) noexcept nogil:
    """Takes the lock."""
    cdef int interval
    lock(subpool.ledger)
    memcpy(reading.counts, subpool.counts, sizeof(subpool.counts))
    cdef int64_t prompt = subpool.counts[NUM_BORROWED] - subpool.counts[NUM_DELAYED]
    reading.counts[NUM_WAITING] = waiters_in(subpool)
    add_estimates(subpool.timings, NO_INTERVAL)
    for interval in range(NO_INTERVAL):
        summarise(
            &subpool.timings[interval], prompt * (interval == WAIT_TIME), &reading.timings[interval]
        )
    unlock(subpool.ledger)


cdef int64_t read_count(Ledger* ledger, int which) noexcept nogil:
    """One count of the whole pool; for NUM_BORROWED, those still out. Takes the lock."""
    lock(ledger)
    cdef int64_t value = (
        loans_out(&ledger.root) if which == NUM_BORROWED
        else waiters_in(&ledger.root) if which == NUM_WAITING
        else ledger.root.counts[which]
    )
    unlock(ledger)
    return value


cdef bint another_is_due_back(Request* request) noexcept nogil:
    """In a fixed set, apart from a member that this borrower has. Takes the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    lock(subpool.ledger)
    cdef bint due = members_due_back(subpool) > (request.reservation.slot != NULL) + request.checks
    unlock(subpool.ledger)
    return due


cdef Obstacle obstacle_for(Request* request) noexcept nogil:
    """Needs the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    cdef Ledger* ledger = subpool.ledger
    if ledger.paused:
        return PAUSE
    if request.creates or request.state == DELEGATED:
        return OWN_HOOK
    if not has_capacity(subpool) and find_idle(subpool, True) == NULL:
        return TOTAL_LIMIT if subpool.root == NULL else KEY_LIMIT
    if not has_capacity(&ledger.root) and find_idle(&ledger.root, True) == NULL:
        return TOTAL_LIMIT
    if not (may_take_place(subpool, request.priority)
            and may_take_place(&ledger.root, request.priority)):
        return RESERVED_PLACES
    if is_linked(&subpool.held_link):
        return BUDGET
    if not is_under_max_creating(ledger):
        return CREATING_LIMIT
    return FAILING_CREATE if subpool.failing_since else OWN_HOOK


cdef PyObject* read_shortage(Request* request, ShortageFacts* facts) noexcept nogil:
    """Returns a new reference to the site of the oldest loan, or NULL. Takes the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    cdef Ledger* ledger = subpool.ledger
    cdef void* caller = current_caller()
    cdef PyObject* site = NULL
    cdef Slot* slot
    cdef int left = MOST_LOANS_READ
    lock(ledger)
    update_clock(&ledger.clock)
    facts[0] = ShortageFacts(
        obstacle_for(request), loans_out(subpool), subpool.counts[NUM_IDLE],
        subpool.counts[NUM_CREATING],
        waiters_in(subpool) - (request.state == QUEUED and not request.creates), 0, -1,
    )
    cdef Link* link = ledger.lent.next
    while left and link != &ledger.lent:
        slot = slot_of_link(link)
        if slot.state == LENT:
            facts.own_loans += slot.holder == caller and (
                slot.subpool == subpool or facts.obstacle != KEY_LIMIT
            )
            if facts.oldest_loan < 0:
                facts.oldest_loan = max(ledger.clock.now - slot.since, 0)
                site = slot.site if ledger.settings.track_borrows else NULL
                retain(site)
        link = link.next
        left -= 1
    unlock(ledger)
    return site


cdef inline int64_t last_use(Slot* slot) noexcept nogil:
    """Needs the lock."""
    return max(slot.since, slot.touched)


cdef void copy_slot(Ledger* ledger, Slot* slot, SlotSnapshot* snapshot) noexcept nogil:
    """Needs the lock."""
    cdef int64_t now = ledger.clock.now
    snapshot.obj = object_in(slot)
    snapshot.key = slot.subpool.key
    snapshot.site = slot.site if slot.state == LENT and ledger.settings.track_borrows else NULL
    retain(snapshot.obj)
    retain(snapshot.key)
    retain(snapshot.site)
    snapshot.state = slot.state
    snapshot.serial = slot.serial
    snapshot.loans = slot.loans
    snapshot.age = now - slot.born
    snapshot.in_state = now - slot.since
    snapshot.unused = now - last_use(slot)
    snapshot.num_idle = slot.subpool.counts[NUM_IDLE]


cdef bint read_slot(Ledger* ledger, PyObject* obj, SlotSnapshot* snapshot) noexcept nogil:
    """False if the ledger does not have the object. `snapshot` may be NULL. Takes the lock."""
    lock(ledger)
    cdef Slot* slot = find_slot(ledger, obj)
    if slot != NULL and snapshot != NULL:
        read_clock(&ledger.clock)
        copy_slot(ledger, slot, snapshot)
    unlock(ledger)
    return slot != NULL


cdef list list_oldest_loans(Ledger* ledger, size_t most):
    """Their objects. Takes the lock."""
    cdef size_t found = 0
    lock(ledger)
    most = min(most, ledger.slots.count)
    cdef PyObject** items = <PyObject**>allocate((most + 1) * sizeof(PyObject*))
    cdef Link* link = ledger.lent.next
    while items != NULL and found < most and link != &ledger.lent:
        if slot_of_link(link).state == LENT:
            items[found] = object_in(slot_of_link(link))
            retain(items[found])
            found += 1
        link = link.next
    unlock(ledger)
    return adopt_all(items, found)


cdef list list_table(Ledger* ledger, bint keys):
    """The keys, or the pooled objects. Takes the lock."""
    cdef Table* table = &ledger.keys if keys else &ledger.slots
    cdef size_t found = 0
    lock(ledger)
    cdef PyObject** items = <PyObject**>allocate((table.count + 1) * sizeof(PyObject*))
    cdef Entry* entry = NULL if items == NULL else next_entry(table, NULL)
    while entry != NULL:
        items[found] = subpool_of_entry(entry).key if keys else <PyObject*>entry.code
        retain(items[found])
        found += 1
        entry = next_entry(table, entry)
    unlock(ledger)
    return adopt_all(items, found)
