# The records and transitions of a BlockingDeque: the core's deque and wait queue on their own.

cdef enum:
    MOST_SPARE_NODES = 64

cdef enum Transfer:
    PUT
    TAKE

cdef enum Attempt:
    SUCCEEDED
    BLOCKED
    ENDED_BY_CLOSE
    OUT_OF_MEMORY

cdef struct Node:
    Link link
    PyObject* item  # owned

# A blocked call's place in the queue of its Transfer.
cdef struct Turn:
    Link link
    Waiter waiter

cdef struct Deque:
    WaitQueue waits
    Link nodes
    int64_t length
    int64_t maxsize
    bint closed
    Link* spare_nodes  # saves an allocation per item
    int spare_count
    Link queues[2]  # by Transfer


cdef inline Node* node_of(Link* link) noexcept nogil:
    cdef Node any
    return <Node*>record_of(link, &any.link, &any)


cdef inline Turn* turn_of(Link* link) noexcept nogil:
    cdef Turn any
    return <Turn*>record_of(link, &any.link, &any)


cdef inline void leave_turn(Turn* turn) noexcept nogil:
    leave_ring(&turn.link)
    remove_waiter(&turn.waiter)


cdef inline bint can_go(Deque* deque, Transfer transfer) noexcept nogil:
    return deque.length > 0 if transfer == TAKE else deque.length < deque.maxsize


cdef inline void notify_next(Deque* deque) noexcept nogil:
    """Notify the first in each queue that can go on. As it leaves, it notifies the one behind."""
    cdef int transfer
    if unlikely(not is_empty(&deque.waits.waiters)):
        for transfer in range(2):
            if not is_empty(&deque.queues[transfer]) and can_go(deque, <Transfer>transfer):
                notify(&deque.waits, &turn_of(deque.queues[transfer].next).waiter)


cdef inline PyObject* remove_node(Deque* deque, Link* link) noexcept nogil:
    cdef PyObject* item = node_of(link).item
    unlink(link)
    deque.length -= 1
    if deque.spare_count < MOST_SPARE_NODES:
        link.next = deque.spare_nodes
        deque.spare_nodes = link
        deque.spare_count += 1
    else:
        deallocate(node_of(link))
    return item


cdef inline Attempt insert_node(Deque* deque, Link* position, PyObject* item) noexcept nogil:
    cdef Link* link = deque.spare_nodes
    if likely(link != NULL):
        deque.spare_nodes = link.next
        deque.spare_count -= 1
    else:
        node = <Node*>allocate(sizeof(Node))
        if node == NULL:
            return OUT_OF_MEMORY
        link = &node.link
    retain(item)
    node_of(link).item = item
    link_before(position, link)
    deque.length += 1
    return SUCCEEDED


cdef inline Attempt attempt(Deque* deque, Transfer transfer, bint left, PyObject** item,
                            Turn* turn) noexcept nogil:
    """Put or take `item[0]`; if blocked, queue the turn, if any. Takes the lock."""
    cdef Attempt result = BLOCKED
    lock_mutex(&deque.waits.mutex)
    if unlikely(deque.closed) and (transfer == PUT or deque.length == 0):
        result = ENDED_BY_CLOSE
    elif likely(can_go(deque, transfer)):
        if transfer == PUT:
            result = insert_node(deque, deque.nodes.next if left else &deque.nodes, item[0])
        else:
            item[0] = remove_node(deque, deque.nodes.next if left else deque.nodes.previous)
            result = SUCCEEDED
        if turn != NULL:
            leave_turn(turn)
        notify_next(deque)
    elif turn != NULL:
        add_waiter(&deque.waits, &turn.waiter)
        if not is_linked(&turn.link):
            link_before(&deque.queues[<int>transfer], &turn.link)
    unlock_mutex(&deque.waits.mutex)
    return result


cdef void stop_waiting(Deque* deque, Turn* turn) noexcept nogil:
    """Takes the lock."""
    lock_mutex(&deque.waits.mutex)
    leave_turn(turn)
    notify_next(deque)
    unlock_mutex(&deque.waits.mutex)


cdef int forget_waiters(Deque* deque) except -1:
    """After a fork most waiters are gone. Greenlets live on, and queue again when woken."""
    cdef int transfer
    reset_lock(&deque.waits)
    notify_all(&deque.waits)
    for transfer in range(2):
        while not is_empty(&deque.queues[transfer]):
            leave_ring(&turn_of(deque.queues[transfer].next).waiter.link)
            leave_ring(deque.queues[transfer].next)
    return wake_notified(&deque.waits)


cdef int visit_deque(void* records, visitproc visit, void* argument) noexcept:
    cdef Deque* deque = <Deque*>records
    cdef Link* link = deque.nodes.next
    cdef int stop = 0
    while link != &deque.nodes and not stop:
        stop = visit(node_of(link).item, argument)
        link = link.next
    return stop


cdef void empty_deque(void* records) noexcept:
    cdef Deque* deque = <Deque*>records
    cdef Link* spare
    while deque.length:
        Py_XDECREF(remove_node(deque, deque.nodes.next))
    while deque.spare_count:
        spare = deque.spare_nodes
        deque.spare_nodes = spare.next
        deque.spare_count -= 1
        deallocate(node_of(spare))
