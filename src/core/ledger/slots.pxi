# The smallest moves: counting, timing, and putting a slot on or off the idle lists.
# Those on the short path are given the slot's sub-pool, so that they need not wait for it to load.

cdef inline void count(SubPool* subpool, int which, int64_t change) noexcept nogil:
    """Needs the lock."""
    subpool.counts[which] += change
    if unlikely(subpool.root != NULL):
        subpool.root.counts[which] += change


cdef inline int64_t loans_out(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    return subpool.counts[NUM_BORROWED] - subpool.counts[NUM_RETURNED]


cdef inline int64_t members_due_back(SubPool* subpool) noexcept nogil:
    """Those of a fixed set that are lent, or in the hands of a hook. Needs the lock."""
    cdef int64_t* counts = subpool.counts
    return counts[NUM_PLACES] - counts[NUM_IDLE] + counts[NUM_IN_MAINTENANCE]


cdef inline int64_t waiters_in(SubPool* subpool) noexcept nogil:
    """As users count them: a borrower whose create is running is not waiting. Needs the lock."""
    return subpool.counts[NUM_WAITING] - subpool.counts[NUM_CREATORS]


cdef void count_as(Slot* slot, int which) noexcept nogil:
    """Count it under NUM_FILLING, NUM_IN_MAINTENANCE or, with 0, neither. Needs the lock."""
    if slot.counted_as:
        count(slot.subpool, slot.counted_as, -1)
    slot.counted_as = which
    if which:
        count(slot.subpool, which, 1)


cdef inline void record_time(SubPool* subpool, int interval, int64_t duration,
                             int accuracy) noexcept nogil:
    """Needs the lock."""
    record_interval(&subpool.timings[interval], duration, accuracy)
    if unlikely(subpool.root != NULL):
        record_interval(&subpool.root.timings[interval], duration, accuracy)


cdef void free_bins(SubPool* subpool) noexcept nogil:
    """No lock: nothing else can reach it."""
    cdef int interval
    for interval in range(NO_INTERVAL):
        clear_timing(&subpool.timings[interval])


cdef int64_t switch_precisely(Clock* clock, Slot* slot, int ending, int starting) noexcept nogil:
    """`switch_interval` where one of the two may be timed. Needs the lock."""
    cdef Accuracy accuracy = UNTIMED
    if starting != NO_INTERVAL:
        accuracy = choose_accuracy(clock, &slot.subpool.timings[starting])
    clock.unread += 1
    if accuracy != UNTIMED or slot.accuracy != UNTIMED or clock.unread >= MOST_UNREAD:
        read_clock(clock)
    cdef int64_t duration = max(clock.now - slot.since, 0)
    if ending != NO_INTERVAL:
        record_time(slot.subpool, ending, duration, slot.accuracy)
    slot.accuracy = accuracy
    slot.since = clock.now
    return duration


cdef inline int64_t switch_interval(Clock* clock, SubPool* subpool, Slot* slot, int ending,
                                    int starting) noexcept nogil:
    """End one interval of a slot's life, return its length, and start the next.

    Needs the lock, and the clock updated.
    """
    cdef int64_t duration = clock.now - slot.since
    if unlikely(
        clock.exact_left
        or slot.accuracy != UNTIMED
        or duration >= TICK
        or (starting != NO_INTERVAL and subpool.timings[starting].countdown == 0)
    ):
        return switch_precisely(clock, slot, ending, starting)
    if starting != NO_INTERVAL:
        subpool.timings[starting].countdown -= 1
    if ending != NO_INTERVAL:
        record_time(subpool, ending, duration, UNTIMED)
    slot.since = clock.now
    return duration


cdef inline Slot* find_slot(Ledger* ledger, PyObject* obj) noexcept nogil:
    """Needs the lock."""
    cdef Entry* entry = find_entry(&ledger.slots, <size_t>obj)
    return NULL if entry == NULL else slot_of_entry(entry)


cdef inline Slot* slot_in_idle_list(SubPool* subpool, Link* link) noexcept nogil:
    """No lock."""
    return slot_of_link(link) if likely(subpool.root == NULL) else slot_of_key_link(link)


cdef inline Slot* find_idle(SubPool* subpool, bint newest) noexcept nogil:
    """The newest or the oldest slot that can be lent, or NULL. Needs the lock."""
    cdef Link* link = &subpool.idle
    cdef Slot* slot
    while True:
        link = link.previous if likely(newest) else link.next
        if link == &subpool.idle:
            return NULL
        slot = slot_in_idle_list(subpool, link)
        if likely(slot.state == IDLE):
            return slot


cdef inline void add_idle(SubPool* subpool, Slot* slot, bint newest) noexcept nogil:
    """Needs the lock."""
    slot.state = IDLE
    count(subpool, NUM_IDLE, 1)
    if unlikely(subpool.root != NULL):
        link_before(&subpool.idle if newest else subpool.idle.next, &slot.key_link)
        subpool = subpool.root
    link_before(&subpool.idle if newest else subpool.idle.next, &slot.link)


cdef inline void remove_idle(SubPool* subpool, Slot* slot) noexcept nogil:
    """Needs the lock."""
    count(subpool, NUM_IDLE, -1)
    unlink(&slot.link)
    if unlikely(subpool.root != NULL):
        unlink(&slot.key_link)


cdef inline void begin_loan(SubPool* subpool, Slot* slot, Terms* terms, int64_t serial,
                            Loan* loan) noexcept nogil:
    """Needs the lock."""
    count(subpool, NUM_BORROWED, 1)
    slot.state = LENT
    slot.leased = terms.leased
    slot.leak_reported = slot.just_validated = False
    slot.urgent = terms.priority > 0
    if unlikely(slot.urgent):
        count(subpool, NUM_URGENT, 1)
    slot.holder = current_caller() if terms.leased else NULL  # a bare pair cannot afford it
    slot.waited = 0
    slot.loans += 1
    slot.serial = loan.serial = serial
    loan.obj = object_in(slot)
    retain(loan.obj)


cdef inline bint is_current_loan(Slot* slot, int64_t serial) noexcept nogil:
    """A serial of 0 means whichever loan is current. Needs the lock."""
    return slot.state == LENT and (serial == 0 or serial == slot.serial)


cdef void restore_set_aside(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    cdef Link* link = subpool.idle.next
    while subpool.ledger.fixed and link != &subpool.idle:
        if slot_of_link(link).state == SET_ASIDE:
            slot_of_link(link).state = IDLE
        link = link.next


cdef inline void plan_hooks(Slot* slot, SlotState state, int hooks,
                            Reservation* reservation) noexcept nogil:
    """Give the slot to a flow, which is to run these hooks on it. Needs the lock."""
    reservation.is_new = slot.state == NEW
    reservation.is_prepared = False
    reservation.slot = slot
    reservation.hooks = hooks
    reservation.hook = hooks & -hooks
    slot.state = state


cdef void mark_for_destroy(Slot* slot, Reason reason, Reservation* reservation) noexcept nogil:
    """Give a slot that is in no list to a flow, which is to destroy its object. Needs the lock."""
    slot.state = MARKED
    slot.reason = reason
    slot.subpool.ledger.owed -= reason == OWED_TO_BUDGET and slot.subpool.ledger.owed > 0
    slot.subpool.failures += INVALIDATED <= reason <= FAILED_PASSIVATE
    count(slot.subpool, NUM_DESTROYING, 1)
    reservation.slot = slot
