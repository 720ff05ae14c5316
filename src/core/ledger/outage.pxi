# `create_grace`. While creates fail, a sub-pool gives out one permit at a time, with a pause after
# each failure, and its borrowers wait for a while rather than fail at once.

cdef enum:
    FIRST_RETRY_NS = 100000000
    RETRY_NS = 200000000  # while borrowers are waiting for it
    LATE_RETRY_NS = 1000000000  # once the grace is over


cdef inline bint grace_applies(Ledger* ledger) noexcept nogil:
    """A `create` that has never worked is more likely wrong than down. No lock: it is a hint."""
    return ledger.settings.create_grace and ledger.root.counts[NUM_CREATED]


cdef void end_outage(SubPool* subpool) noexcept nogil:
    """The caller dispatches, and drops the sub-pool if it is unused. Needs the lock."""
    if subpool.failing_since:
        subpool.failing_since = subpool.retry_at = 0
        leave_ring(&subpool.outage_link)


cdef inline bint outage_is_stale(SubPool* subpool, int64_t now) noexcept nogil:
    """Nobody has tried for so long that the back end may well be up. Needs the lock."""
    cdef int64_t limit = max(subpool.ledger.settings.create_grace, <int64_t>2 * LATE_RETRY_NS)
    return now - subpool.last_failure > limit and not subpool.counts[NUM_CREATING]


cdef void end_stale_outages(Ledger* ledger, int64_t now) noexcept nogil:
    """An outage keeps its key in the table, so it must not last for ever. Needs the lock."""
    cdef SubPool* subpool
    cdef Link* link = ledger.outages.next
    while link != &ledger.outages:
        subpool = subpool_of_outage_link(link)
        link = link.next
        if subpool.counts[NUM_CREATING]:  # its try may hang, which says nothing of the others
            continue
        if not outage_is_stale(subpool, now):
            break
        end_outage(subpool)
        on_capacity_change(subpool)
        drop_if_unused(subpool)


cdef void note_create_failure(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    cdef Ledger* ledger = subpool.ledger
    cdef int64_t now = read_clock(&ledger.clock)
    cdef int64_t pause = RETRY_NS
    if not grace_applies(ledger):
        return
    if not subpool.failing_since or outage_is_stale(subpool, now):
        subpool.failing_since = subpool.last_loan = now
        subpool.borrowed_at_last_loan = subpool.counts[NUM_BORROWED]
        pause = FIRST_RETRY_NS
    elif now - subpool.last_loan > ledger.settings.create_grace:
        pause = LATE_RETRY_NS
    subpool.last_failure = now
    # Shortened at random by up to an eighth, so that processes do not retry in step.
    subpool.retry_at = now + pause - (pause >> 11) * <int64_t>random_bits(&ledger.clock, 8)
    leave_ring(&subpool.outage_link)
    link_before(&ledger.outages, &subpool.outage_link)
    notify_timekeeper(subpool)


cdef void check_retry(SubPool* subpool, int64_t now) noexcept nogil:
    """Allow the next try, or lend set-aside members again, if it is time. Needs the lock."""
    if subpool.failing_since and (
        outage_is_stale(subpool, now) or not subpool.ledger.settings.create_grace
    ):
        end_outage(subpool)
    elif subpool.retry_at and subpool.retry_at <= now:
        subpool.retry_at = 0
        restore_set_aside(subpool)
    refile(subpool)


cdef int64_t grace_ends(Request* request, int64_t now) noexcept nogil:
    """When a waiter gets the error of `create`, if the outage lasts. Needs the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    if not subpool.failing_since or request.creates or request.checks:
        return UNLIMITED
    if not (has_capacity(subpool) or subpool.counts[NUM_CREATING]):
        return UNLIMITED  # it is waiting for a loan to come back, as in any full pool
    cdef int64_t last_loan = last_loan_in_outage(subpool, now)
    if request.no_wait:
        return now
    return subpool.ledger.settings.create_grace + min(
        max(request.arrived, subpool.failing_since), last_loan
    )
