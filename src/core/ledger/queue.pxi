# The order in which waiters are served. Each sub-pool keeps its waiters in heaps, by rank. The
# ledger keeps the sub-pools in two more heaps, by the rank of their first waiter, so the next to
# be served is found without a scan.

cdef enum:
    # Handing over directly costs a thread switch, so a running borrower may go first for a while.
    OVERTAKE_NS = 1000000


cdef inline bint is_passed_over(Request* request) noexcept nogil:
    """Needs the lock."""
    return request.passed_node.heap != NULL


cdef inline Rank rank_of(Request* request) noexcept nogil:
    """By priority, and then by arrival. Needs the lock."""
    cdef int64_t level = -2 * <int64_t>request.priority
    if is_passed_over(request):  # behind the others, and the likeliest to finish in time first
        return Rank(level + 1, -request.arrived)
    return Rank(level, request.arrived)


cdef inline HeapNode* first_of(HeapNode* one, HeapNode* other) noexcept nogil:
    """Either may be NULL. Needs the lock."""
    return other if one == NULL or (other != NULL and precedes(other.rank, one.rank)) else one


cdef inline HeapNode* first_waiter(SubPool* subpool, bint for_an_object) noexcept nogil:
    """One that is creating would take an object, but not a second permit. Needs the lock."""
    return first_of(subpool.queue, subpool.creators) if for_an_object else subpool.queue


cdef void refile(SubPool* subpool) noexcept nogil:
    """File the sub-pool under what its first waiter could be given. Needs the lock."""
    cdef bint has_idle = find_idle(subpool, True) != NULL
    cdef HeapNode* first = first_waiter(subpool, has_idle)
    cdef HeapNode** heap = NULL
    if first != NULL and may_take_place(subpool, request_of_node(first).priority):
        if has_idle:
            heap = &subpool.ledger.can_lend
        elif may_create(subpool):
            heap = &subpool.ledger.can_create
    if heap != subpool.node.heap or (heap != NULL and not same_rank(first.rank, subpool.node.rank)):
        leave_heap(&subpool.node)
        if heap != NULL:
            join_heap(heap, &subpool.node, first.rank)


cdef void place_in_queue(Request* request) noexcept nogil:
    """Needs the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    leave_heap(&request.node)
    join_heap(
        &subpool.creators if request.creates else &subpool.queue, &request.node, rank_of(request)
    )
    refile(subpool)


cdef void enqueue(Request* request) noexcept nogil:
    """A borrower that is queued a second time gets its old place back. Needs the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    cdef Ledger* ledger = subpool.ledger
    if ledger.settings.target_wait != UNLIMITED:
        if subpool.counts[NUM_WAITING] == 0:
            note_first_waiter(subpool, read_clock(&ledger.clock))
        if ledger.root.counts[NUM_WAITING] == 0:
            note_first_waiter(&ledger.root, ledger.clock.now)
    request.state = QUEUED
    count(subpool, NUM_WAITING, 1)
    count(subpool, NUM_CREATORS, request.creates > 0)
    place_in_queue(request)


cdef void notify_timekeeper(SubPool* subpool) noexcept nogil:
    """While a sub-pool waits for `retry_at`, its first waiter keeps the time. Needs the lock."""
    if subpool.retry_at and subpool.queue != NULL:
        notify(&subpool.ledger.waits, &request_of_node(subpool.queue).waiter)


cdef void dequeue(Request* request, RequestState state) noexcept nogil:
    """Needs the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    request.state = state
    leave_heap(&request.node)
    leave_heap(&request.passed_node)
    count(subpool, NUM_WAITING, -1)
    count(subpool, NUM_CREATORS, -(request.creates > 0))
    if subpool.counts[NUM_WAITING] == 0:
        note_empty_queue(subpool, state == SHED)
        if subpool.ledger.root.counts[NUM_WAITING] == 0:
            note_empty_queue(&subpool.ledger.root, state == SHED)
    refile(subpool)
    notify_timekeeper(subpool)


cdef inline Request* first_servable(Ledger* ledger) noexcept nogil:
    """The first waiter that could be served now, or NULL. Needs the lock."""
    cdef HeapNode* first = ledger.can_lend
    if ledger.can_create != NULL and total_allows_create(ledger):
        first = first_of(first, ledger.can_create)
    if first == NULL or ledger.paused or ledger.closed:
        return NULL
    cdef Request* request = request_of_node(
        first_waiter(subpool_of_node(first), first == ledger.can_lend)
    )
    return request if may_take_place(&ledger.root, request.priority) else NULL


cdef Request* choose_under_overload(Ledger* ledger) noexcept nogil:
    """`first_servable`, after shedding and passing over those that are too old. Needs the lock."""
    cdef int64_t now = read_clock(&ledger.clock)
    cdef int64_t until
    cdef Request* request
    while ledger.passed_over != NULL and ledger.passed_over.rank.time <= now:
        request = request_of_passed_node(ledger.passed_over)
        leave_heap(&request.passed_node)
        place_in_queue(request)
    while (request := first_servable(ledger)) != NULL and request.priority <= 0:
        if shed_at(request) <= now:
            dequeue(request, SHED)
            notify(&ledger.waits, &request.waiter)
        elif is_passed_over(request) or ledger.settings.fair:
            break  # the first: there is no younger one
        elif (until := passed_over_until(request, now)):
            join_heap(&ledger.passed_over, &request.passed_node, Rank(0, until))
            place_in_queue(request)
            count(request.reservation.subpool, NUM_PASSED_OVER, not request.was_passed_over)
            request.was_passed_over = True
        else:
            break
    return request


cdef inline Request* next_to_serve(Ledger* ledger) noexcept nogil:
    """Needs the lock."""
    cdef Request* request = first_servable(ledger)
    if request != NULL and unlikely(
        request.reservation.subpool.load.patience or ledger.root.load.patience
        or ledger.passed_over != NULL or ledger.settings.target_wait != UNLIMITED
    ):
        return choose_under_overload(ledger)
    return request


cdef inline bint may_be_overtaken(Ledger* ledger, Request* request) noexcept nogil:
    """Needs the lock."""
    return not (
        ledger.settings.fair
        or request.is_asking
        or request.no_wait
        or request.priority > 0
        or ledger.clock.now - request.arrived >= OVERTAKE_NS  # saves a reading
        or read_clock(&ledger.clock) - request.arrived >= OVERTAKE_NS
    )


cdef bint must_queue(SubPool* subpool, int priority) noexcept nogil:
    """Whether what is free is reserved, or a waiter has a better right to it. Needs the lock."""
    cdef Ledger* ledger = subpool.ledger
    cdef Request* request = first_servable(ledger)
    if not (may_take_place(subpool, priority) and may_take_place(&ledger.root, priority)):
        return True
    if request == NULL or priority > request.priority:
        return False
    return not may_be_overtaken(ledger, request)
