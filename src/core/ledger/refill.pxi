# Making objects ahead of demand, and keeping min_idle.

cdef enum:
    FIRST_BACK_OFF_NS = 50000000
    BACK_OFF_DOUBLINGS = 7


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
    unlock(subpool.ledger)


cdef int64_t start_refill(Ledger* ledger) noexcept nogil:
    """Number a new round of refilling. Takes the lock."""
    lock(ledger)
    ledger.refill_requested = False
    ledger.refill_rounds += 1
    cdef int64_t number = ledger.refill_rounds
    unlock(ledger)
    return number


cdef bint next_to_refill(Ledger* ledger, int64_t round, int64_t* retry_in,
                         Reservation* reservation) noexcept nogil:
    """Visit the next sub-pool that was short, and pin it if it is to be filled now.

    False at the end of the round. Takes the lock.
    """
    lock(ledger)
    cdef SubPool* subpool = subpool_of_refill_link(ledger.to_refill.next)
    cdef bint more = (
        not (is_empty(&ledger.to_refill) or ledger.paused or ledger.closed)
        and has_capacity(&ledger.root)
        and subpool.refill_round < round
    )
    if more:
        leave_ring(&subpool.refill_link)
        if is_below_min_idle(subpool) and has_capacity(subpool):
            link_before(&ledger.to_refill, &subpool.refill_link)
            subpool.refill_round = round
            if subpool.refill_at > read_clock(&ledger.clock):
                retry_in[0] = min(retry_in[0], subpool.refill_at - ledger.clock.now)
            else:
                subpool.pins += subpool.root != NULL
                reservation.subpool = subpool
    unlock(ledger)
    return more


cdef int64_t finish_refill(SubPool* subpool, bint failed) noexcept nogil:
    """Returns how soon to try again, or UNLIMITED if there is no need. Takes the lock."""
    cdef Ledger* ledger = subpool.ledger
    cdef int64_t delay = UNLIMITED
    lock(ledger)
    if failed:
        delay = <int64_t>FIRST_BACK_OFF_NS << subpool.failed_refills
        delay -= (delay >> 9) * <int64_t>random_bits(&ledger.clock, 8)
        subpool.failed_refills += subpool.failed_refills < BACK_OFF_DOUBLINGS
        subpool.refill_at = read_clock(&ledger.clock) + delay
    else:
        subpool.failed_refills = subpool.refill_at = 0
    if not is_below_min_idle(subpool):
        leave_ring(&subpool.refill_link)
    elif not failed and can_fill(subpool):
        delay = 0  # a borrower took one just as the job ended
    unlock(ledger)
    return delay


cdef bint reserve_to_fill(Reservation* reservation, bint up_to_min_idle) noexcept nogil:
    """Take a permit to create ahead of demand, if the limits allow one. Takes the lock."""
    cdef SubPool* subpool = reservation.subpool
    cdef Ledger* ledger = subpool.ledger
    lock(ledger)
    dispatch(ledger)  # waiters come first
    cdef bint allowed = can_fill(subpool) and (
        is_below_min_idle(subpool) if up_to_min_idle
        else not exceeds_max_idle(subpool, subpool.counts[NUM_FILLING] + 1)
    )
    if allowed:
        give_permit(ledger, reservation)
        reservation.filling = True
        count(subpool, NUM_FILLING, 1)
        on_capacity_change(subpool)
    unlock(ledger)
    return allowed
