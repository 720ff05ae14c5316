# Making objects ahead of demand, and keeping min_idle.

cdef enum:
    FIRST_BACK_OFF_NS = 50000000
    BACK_OFF_DOUBLINGS = 7
    LONGEST_REFILL_NS = 1000000000


cdef bint can_fill(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    cdef Ledger* ledger = subpool.ledger
    return (
        not ledger.closed and has_capacity(subpool) and has_capacity(&ledger.root)
        and is_under_max_creating(ledger)
    )


cdef void set_keeps_min_idle(SubPool* subpool, bint keeps) noexcept nogil:
    """Start or stop keeping min_idle_per_key for a pinned key. Takes the lock."""
    if subpool.root != NULL:
        lock(subpool.ledger)
        subpool.keeps_min_idle = keeps and subpool.limits.min_idle > 0
        unlock(subpool.ledger)


cdef void refill_if_short(SubPool* subpool) noexcept nogil:
    """Takes the lock."""
    lock(subpool.ledger)
    check_min_idle(subpool)
    want_refill(subpool.ledger)  # a run may have skipped it while another create was under way
    unlock(subpool.ledger)


cdef int64_t missing_idle(SubPool* subpool) noexcept nogil:
    """How far it is below min_idle; for the root of a keyed pool, a bound. Takes the lock."""
    cdef Ledger* ledger = subpool.ledger
    lock(ledger)
    cdef int64_t missing = min_idle_of(subpool) - subpool.counts[NUM_IDLE]
    if ledger.keyed and subpool.root == NULL:
        missing = <int64_t>min(<double>ledger.keys.count * ledger.settings.per_key.min_idle, 1e18)
    unlock(ledger)
    return missing


cdef bint give_fill_permit(Reservation* reservation, bint up_to_min_idle) noexcept nogil:
    """Needs the lock."""
    cdef SubPool* subpool = reservation.subpool
    dispatch(subpool.ledger)  # waiters come first
    cdef bint allowed = can_fill(subpool) and (
        is_below_min_idle(subpool) if up_to_min_idle
        else not exceeds_max_idle(subpool, subpool.counts[NUM_FILLING] + 1)
    )
    if allowed:
        give_permit(subpool.ledger, reservation)
        reservation.filling = True
        count(subpool, NUM_FILLING, 1)
        on_capacity_change(subpool)
    return allowed


cdef bint reserve_to_fill(Reservation* reservation, bint up_to_min_idle) noexcept nogil:
    """Take a permit to create ahead of demand, if the limits allow one. Takes the lock."""
    lock(reservation.subpool.ledger)
    cdef bint allowed = give_fill_permit(reservation, up_to_min_idle)
    unlock(reservation.subpool.ledger)
    return allowed


cdef int64_t start_refill(Ledger* ledger) noexcept nogil:
    """Number a new round, in which each sub-pool has one turn. Takes the lock."""
    lock(ledger)
    ledger.jobs_requested &= ~REFILL_JOB
    ledger.refill_rounds += 1
    cdef int64_t number = ledger.refill_rounds
    unlock(ledger)
    return number


cdef int64_t next_refill_at(SubPool* subpool) noexcept nogil:
    """While creates fail there is one try at a time, unless that hangs. Needs the lock.

    The error counts too, since a refill runs listeners and logs before it sets the back-off.
    """
    cdef bint is_failing = subpool.failed_refills or subpool.create_error != NULL
    return max(subpool.refill_at, subpool.retry_at, subpool.refill_ends_by if is_failing else 0)


cdef bint reserve_to_refill(Ledger* ledger, int64_t round, int64_t* retry_in,
                            Reservation* reservation) noexcept nogil:
    """Visit the next sub-pool that was short, and if it is due, pin it and take a permit.

    False at the end of the round. Takes the lock.
    """
    cdef int64_t now, due
    lock(ledger)
    cdef SubPool* subpool = subpool_of_refill_link(ledger.to_refill.next)
    cdef bint more = (
        not (is_empty(&ledger.to_refill) or ledger.paused or ledger.closed)
        and has_capacity(&ledger.root) and is_under_max_creating(ledger)
        and subpool.refill_round < round
    )
    if more:
        leave_ring(&subpool.refill_link)
    if more and is_below_min_idle(subpool) and has_capacity(subpool):
        link_before(&ledger.to_refill, &subpool.refill_link)
        subpool.refill_round = round
        now = read_clock(&ledger.clock)
        check_retry(subpool, now)
        dispatch(ledger)
        due = next_refill_at(subpool)
        if due > now:
            retry_in[0] = min(retry_in[0], due - now)
        else:
            reservation.subpool = subpool
            if give_fill_permit(reservation, True):
                subpool.pins += subpool.root != NULL
                subpool.refill_ends_by = now + LONGEST_REFILL_NS
                if not is_below_min_idle(subpool):
                    leave_ring(&subpool.refill_link)
                ledger.jobs_requested &= ~REFILL_JOB
                want_refill(ledger)  # another run, in case this create is slow
            else:
                reservation.subpool = NULL
    unlock(ledger)
    return more


cdef int64_t finish_refill(SubPool* subpool, bint failed) noexcept nogil:
    """Returns how soon to try again after a failure, or else UNLIMITED. Takes the lock."""
    cdef Ledger* ledger = subpool.ledger
    cdef int64_t delay = UNLIMITED
    lock(ledger)
    cdef int64_t now = read_clock(&ledger.clock)
    subpool.refill_ends_by = 0
    if not failed:
        subpool.failed_refills = subpool.refill_at = 0
    elif subpool.refill_at <= now:  # creates that fail side by side are one failure
        delay = <int64_t>FIRST_BACK_OFF_NS << subpool.failed_refills
        delay -= (delay >> 9) * <int64_t>random_bits(&ledger.clock, 8)
        subpool.failed_refills += subpool.failed_refills < BACK_OFF_DOUBLINGS
        subpool.refill_at = now + delay
    else:
        delay = subpool.refill_at - now
    check_min_idle(subpool)
    if failed:
        want_refill(ledger)  # `evict` sets no timer, and other runs have made way for this one
    unlock(ledger)
    return delay
