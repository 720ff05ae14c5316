# Noticing overload. When callers give up after waiting a time P, serving the oldest waiter first
# gives every object to a caller that is about to leave. So for a while, waiters older than P/2 are
# passed over. docs/overload.md describes the rule for users.

cdef enum:
    # An episode lasts this many times P, and is renewed if need be. It is short, since those that
    # it passes over may fail although arrival order could by now have served them all.
    EPISODE_LENGTH = 4
    # A waiter of this many times P has shown that it is patient. It is never passed over, so
    # nobody starves.
    PATIENT_AGE = 20
    STANDING_TARGETS = 10  # a queue that has lasted this many times `target_wait` is not a burst


cdef inline SubPool* shared_queue(SubPool* subpool) noexcept nogil:
    """The root if the total, and not the key's own limit, keeps it waiting. Needs the lock."""
    return subpool.root if subpool.root != NULL and has_capacity(subpool) else subpool


cdef void start_episode(SubPool* subpool, int64_t patience, int64_t now) noexcept nogil:
    """Needs the lock."""
    subpool.load.patience = patience
    subpool.load.began = now
    subpool.load.borrowed_before = subpool.counts[NUM_BORROWED]


cdef inline int64_t episode_end(SubPool* subpool) noexcept nogil:
    """Needs the lock."""
    return subpool.load.began + EPISODE_LENGTH * subpool.load.patience


cdef int64_t current_patience(SubPool* subpool, int64_t now) noexcept nogil:
    """P during an episode, or else 0. Needs the lock."""
    cdef Load* load = &subpool.load
    cdef double served, time_to_drain
    if load.patience and now >= episode_end(subpool):
        # Going back to arrival order wastes objects if the overload goes on, but is the only way
        # to serve looping workers that would all be in time. The length of the queue tells which.
        served = max(subpool.counts[NUM_BORROWED] - load.borrowed_before, 1)
        time_to_drain = subpool.counts[NUM_WAITING] * (now - load.began) / served
        if now - load.last_give_up < 2 * load.patience and time_to_drain >= load.patience:
            start_episode(subpool, load.patience, now)
        else:
            load.patience = 0
            load.ignore_before = now  # those that were passed over are bound to be late
    return load.patience


cdef void note_give_up_in(SubPool* scope, int64_t arrived, bint was_next,
                          int64_t now) noexcept nogil:
    """Needs the lock."""
    scope.load.last_give_up = now
    if was_next and arrived >= scope.load.ignore_before and scope.counts[NUM_WAITING]:
        start_episode(scope, max(now - arrived, 1), now)


cdef int64_t last_loan_in_outage(SubPool* subpool, int64_t now) noexcept nogil:
    """Or the outage's start. Noted when asked, so that loans pay nothing. Needs the lock."""
    if subpool.borrowed_at_last_loan != subpool.counts[NUM_BORROWED]:
        subpool.borrowed_at_last_loan = subpool.counts[NUM_BORROWED]
        subpool.last_loan = now
    return subpool.last_loan


cdef void note_give_up(SubPool* subpool, int64_t arrived, bint was_next) noexcept nogil:
    """A caller left. Only one that was next, or had just been served, shows that serving in this
    order is futile. Needs the lock."""
    cdef Ledger* ledger = subpool.ledger
    cdef int64_t now = read_clock(&ledger.clock)
    if subpool.failing_since and (
        last_loan_in_outage(subpool, now) <= max(arrived, subpool.failing_since)
    ):
        return  # nobody was served; at a server's limit creates fail too, but loans go on
    if not (ledger.settings.fair or ledger.paused):
        note_give_up_in(subpool, arrived, was_next, now)
        note_give_up_in(shared_queue(subpool), arrived, was_next, now)


cdef int64_t passed_over_until(Request* request, int64_t now) noexcept nogil:
    """When a waiter that is too old to finish gets its place back, or else 0. Needs the lock."""
    cdef SubPool* scope = request.reservation.subpool
    if not current_patience(scope, now) and scope.root != NULL and not has_capacity(scope.root):
        scope = scope.root
    cdef int64_t patience = current_patience(scope, now)
    cdef int64_t until = min(request.arrived + PATIENT_AGE * patience, episode_end(scope))
    return until if patience and request.arrived + patience // 2 <= now < until else 0


cdef int64_t shed_at(Request* request) noexcept nogil:
    """When `target_wait` refuses a waiter, if the queue lasts. Needs the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    cdef int64_t target = subpool.ledger.settings.target_wait
    if target >= UNLIMITED // STANDING_TARGETS or request.priority > 0:
        return UNLIMITED
    if request.creates or request.checks:
        return UNLIMITED
    return max(
        request.arrived + target, shared_queue(subpool).load.queue_began + STANDING_TARGETS * target
    )


cdef void note_first_waiter(SubPool* subpool, int64_t now) noexcept nogil:
    """Needs the lock."""
    # A queue that shedding has only just emptied is no sign that the overload is over.
    if (now - subpool.load.emptied_by_shedding) // STANDING_TARGETS >= (
        subpool.ledger.settings.target_wait
    ) or not subpool.load.emptied_by_shedding:
        subpool.load.queue_began = now


cdef void note_empty_queue(SubPool* subpool, bint by_shedding) noexcept nogil:
    """Needs the lock."""
    subpool.load.patience = 0
    subpool.load.emptied_by_shedding = subpool.ledger.clock.now if by_shedding else 0
