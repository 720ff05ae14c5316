# What the options allow. These functions only answer questions, and change nothing.

cdef enum:
    JUST_VALIDATED_NS = 20000000  # time enough for the next waiter to wake


cdef inline bint has_capacity(SubPool* subpool) noexcept nogil:
    """Whether its own `max_size` leaves a place free. Needs the lock."""
    cdef int64_t shared_places = subpool.ledger.replacing if subpool.root == NULL else 0
    return subpool.counts[NUM_PLACES] - shared_places < subpool.limits.max_size


cdef inline bint may_create(SubPool* subpool) noexcept nogil:
    """Whether its own limit, any outage and any budget allow a create. Needs the lock."""
    return has_capacity(subpool) and not (subpool.retry_at or is_linked(&subpool.held_link))


cdef inline bint may_take_place(SubPool* subpool, int priority) noexcept nogil:
    """Whether `reserved` leaves a place for a borrower of this priority. Needs the lock."""
    cdef int64_t reserved = subpool.ledger.settings.reserved
    if likely(reserved == 0) or priority > 0:
        return True
    cdef int64_t* counts = subpool.counts
    cdef int64_t in_use = counts[NUM_PLACES] - counts[NUM_IDLE] - counts[NUM_FILLING]
    return in_use - min(counts[NUM_URGENT], reserved) < subpool.limits.max_size - reserved


cdef inline bint is_under_max_creating(Ledger* ledger) noexcept nogil:
    """Needs the lock."""
    return ledger.root.counts[NUM_CREATING] < ledger.settings.max_creating


cdef inline bint total_allows_create(Ledger* ledger) noexcept nogil:
    """Whether a key with capacity can create, if need be in another's place. Needs the lock."""
    return is_under_max_creating(ledger) and (
        has_capacity(&ledger.root) or find_idle(&ledger.root, False) != NULL
    )


cdef inline bint is_oversize(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    return subpool.counts[NUM_PLACES] - subpool.counts[NUM_DESTROYING] > subpool.limits.max_size


cdef inline int64_t min_idle_of(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    return subpool.limits.min_idle if subpool.keeps_min_idle else 0


cdef inline bint is_below_min_idle(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    return subpool.counts[NUM_IDLE] + subpool.counts[NUM_FILLING] < min_idle_of(subpool)


cdef inline bint exceeds_max_idle(SubPool* subpool, int64_t arriving) noexcept nogil:
    """Whether so many more objects, less one for each waiter, would be too many. Needs the lock."""
    cdef SubPool* root = subpool.root
    cdef int64_t spare = subpool.counts[NUM_IDLE] - subpool.counts[NUM_WAITING] + arriving
    return spare > subpool.limits.max_idle or (
        root != NULL
        and root.counts[NUM_IDLE] - root.counts[NUM_WAITING] + arriving > root.limits.max_idle
        and spare > min_idle_of(subpool)
    )


cdef inline Reason reason_of_age(Settings* settings, Clock* clock, Slot* slot,
                                 bint was_idle) noexcept nogil:
    """Which limit of time or use it has reached, or KEEP. Needs the lock, and the clock updated."""
    cdef int64_t latest
    if settings.ages:
        latest = clock.now + TICK  # the clock lags, and these limits are promises
        if latest - slot.born >= settings.max_lifetime - slot.jitter * settings.jitter_step:
            return MAX_LIFETIME
        if slot.loans >= settings.max_uses:
            return MAX_USES
        if was_idle and latest - slot.since >= settings.hard_idle_timeout:
            return HARD_IDLE_TIMEOUT
    return KEEP


cdef inline Reason reason_not_to_lend(Ledger* ledger, SubPool* subpool, Slot* slot,
                                      bint was_idle) noexcept nogil:
    """Why the object must not be lent again, or KEEP. Needs the lock, and the clock updated."""
    if unlikely(slot.generation != subpool.generation):
        return POOL_CLOSED if ledger.closed else RETIRED
    if unlikely(ledger.has_shrunk) and (is_oversize(subpool) or is_oversize(&ledger.root)):
        return OVER_MAX_SIZE
    return reason_of_age(&ledger.settings, &ledger.clock, slot, was_idle)


cdef inline Reason reason_not_to_keep(Ledger* ledger, SubPool* subpool, Slot* slot) noexcept nogil:
    """Why an object must not join the idle ones, or KEEP. Needs the lock, and the clock updated."""
    cdef Reason reason = reason_not_to_lend(ledger, subpool, slot, False)
    if unlikely(ledger.settings.caps_idle) and exceeds_max_idle(subpool, 1):
        if reason == KEEP and ledger.settings.min_idle_time == 0:
            return OVER_MAX_IDLE
    return OWED_TO_BUDGET if unlikely(ledger.owed) and reason == KEEP else reason


cdef Reason reason_to_evict(Ledger* ledger, Slot* slot) noexcept nogil:
    """Why maintenance must destroy an idle object, or KEEP. Needs the lock."""
    cdef SubPool* subpool = slot.subpool
    cdef int64_t idle_for = ledger.clock.now - slot.since
    cdef Reason reason = reason_not_to_lend(ledger, subpool, slot, True)
    if reason != KEEP or ledger.settings.has_policy or ledger.fixed:
        return reason
    if idle_for >= ledger.settings.min_idle_time and exceeds_max_idle(subpool, 0):
        return OVER_MAX_IDLE
    if idle_for > ledger.settings.idle_timeout and subpool.counts[NUM_IDLE] > min_idle_of(subpool):
        return IDLE_TIMEOUT
    return KEEP


cdef inline int hooks_for_borrow(Ledger* ledger, Slot* slot) noexcept nogil:
    """Needs the lock, and the clock updated."""
    cdef int hooks = ledger.settings.borrow_hooks
    if likely(not hooks & VALIDATE_BORROWED) or slot.failures_seen != slot.subpool.failures:
        return hooks  # one broken object makes all that have not been checked since suspect
    cdef int64_t idle_for = ledger.clock.now - slot.since
    if idle_for + TICK < ledger.settings.validate_after or (
        unlikely(slot.just_validated) and idle_for < JUST_VALIDATED_NS and not hooks & ACTIVATE
    ):
        return hooks & ~VALIDATE_BORROWED
    return hooks
