# The order in which waiters are served. Each sub-pool keeps its waiters in a heap, by rank. The
# ledger keeps the sub-pools in two more heaps, by the rank of their first waiter, so the next to
# be served is found without a scan.

cdef enum:
    # Handing over directly costs a thread switch, so a running borrower may go first for a while.
    OVERTAKE_NS = 1000000


cdef inline int64_t rank_of(Request* request) noexcept nogil:
    """The lowest rank is served first. No lock."""
    return request.arrived


cdef void refile(SubPool* subpool) noexcept nogil:
    """File the sub-pool under what its first waiter could be given. Needs the lock."""
    cdef HeapNode** heap = NULL
    if subpool.queue != NULL:
        if find_idle(subpool, True) != NULL:
            heap = &subpool.ledger.can_lend
        elif has_capacity(subpool):
            heap = &subpool.ledger.can_create
    if heap != subpool.node.heap or (heap != NULL and subpool.queue.rank != subpool.node.rank):
        leave_heap(&subpool.node)
        if heap != NULL:
            join_heap(heap, &subpool.node, subpool.queue.rank)


cdef void enqueue(Request* request) noexcept nogil:
    """A borrower that is queued a second time gets its old place back. Needs the lock."""
    cdef SubPool* subpool = request.reservation.subpool
    request.state = QUEUED
    join_heap(&subpool.queue, &request.node, rank_of(request))
    count(subpool, NUM_WAITING, 1)
    refile(subpool)


cdef void dequeue(Request* request, RequestState state) noexcept nogil:
    """Needs the lock."""
    request.state = state
    leave_heap(&request.node)
    count(request.reservation.subpool, NUM_WAITING, -1)
    refile(request.reservation.subpool)


cdef inline Request* next_to_serve(Ledger* ledger) noexcept nogil:
    """The first waiter that could be served now, or NULL. Needs the lock."""
    cdef HeapNode* first = ledger.can_lend
    cdef HeapNode* other = ledger.can_create
    if other != NULL and (first == NULL or other.rank < first.rank) and total_allows_create(ledger):
        first = other
    if first == NULL or ledger.paused or ledger.closed:
        return NULL
    return request_of_node(subpool_of_node(first).queue)


cdef inline bint may_be_overtaken(Ledger* ledger, Request* request) noexcept nogil:
    """Needs the lock."""
    return not (
        ledger.settings.fair
        or request.is_asking
        or request.no_wait
        or ledger.clock.now - request.arrived >= OVERTAKE_NS  # saves a reading
        or read_clock(&ledger.clock) - request.arrived >= OVERTAKE_NS
    )


cdef bint must_queue(Ledger* ledger) noexcept nogil:
    """Whether a waiter has a better right than a newcomer to what is free. Needs the lock."""
    cdef Request* request = next_to_serve(ledger)
    return request != NULL and not may_be_overtaken(ledger, request)
