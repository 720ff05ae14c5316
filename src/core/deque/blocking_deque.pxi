# The entry points of BlockingDeque.

from queue import Empty as _Empty, Full as _Full


@cython.internal
@cython.final
cdef class DequeWaiter:
    cdef Turn turn  # on the heap, because a greenlet's C stack moves while it sleeps


@cython.no_gc_clear
cdef class BlockingDeque:
    """A double-ended queue for threads, whose operations wait when it is empty or full."""

    cdef Deque* deque
    cdef GcOwner owner
    cdef object __weakref__

    def __cinit__(self):
        self.owner = allocate_records(sizeof(Deque), visit_deque, empty_deque)
        self.deque = <Deque*>self.owner.records
        init_wait_queue(&self.deque.waits)
        init_ring(&self.deque.nodes)
        init_ring(&self.deque.queues[<int>PUT])
        init_ring(&self.deque.queues[<int>TAKE])
        self.deque.maxsize = UNLIMITED
        add_member(self)

    def __dealloc__(self):
        remove_member(self)

    def __init__(self, iterable=(), maxsize=None):
        if maxsize is not None:
            if isinstance(maxsize, bool) or not hasattr(maxsize, "__index__"):
                raise TypeError(f"maxsize must be a whole number or None; got {maxsize!r}")
            if maxsize < 1:
                raise ValueError(f"maxsize must be at least 1, or None for no limit; got {maxsize}")
        items = list(iterable)
        cdef int64_t limit = read_limit(maxsize)
        if len(items) + self.deque.length > limit:
            raise ValueError(f"{len(items) + self.deque.length} items exceed maxsize={maxsize}")
        self.deque.maxsize = limit
        for item in items:
            self.move(PUT, False, item, 0)

    @classmethod
    def __class_getitem__(cls, arguments):
        return Py_GenericAlias(cls, arguments)

    @cython.final
    cdef inline object move(self, Transfer transfer, bint left, object item, object timeout):
        cdef int64_t timeout_ns = UNLIMITED if timeout is None else read_duration(timeout)
        cdef PyObject* moved = <PyObject*>item
        cdef Attempt result = attempt(self.deque, transfer, left, &moved, NULL)
        if unlikely(result != SUCCEEDED):
            return self.move_when_able(transfer, left, item, timeout_ns, result)
        if transfer == TAKE:
            item = adopt(moved)
        if unlikely(self.deque.waits.has_deferred):
            wake_notified(&self.deque.waits)
        return item

    @cython.final
    cdef object move_when_able(self, Transfer transfer, bint left, object item,
                               int64_t timeout_ns, Attempt result):
        cdef int64_t deadline = perf_counter_ns() + timeout_ns
        cdef PyObject* moved = <PyObject*>item
        cdef DequeWaiter waiter
        cdef Parker parker
        if result == BLOCKED and timeout_ns:
            waiter = DequeWaiter.__new__(DequeWaiter)
            parker = THREADS.new_parker()
            waiter.turn.waiter.parker = <PyObject*>parker
            try:
                result = attempt(self.deque, transfer, left, &moved, &waiter.turn)
                while result == BLOCKED and perf_counter_ns() < deadline:
                    parker.park(deadline)
                    result = attempt(self.deque, transfer, left, &moved, &waiter.turn)
                if result == SUCCEEDED and transfer == TAKE:
                    item = adopt(moved)
            finally:
                stop_waiting(self.deque, &waiter.turn)
                wake_notified(&self.deque.waits)
        if result == SUCCEEDED:
            return item
        if result == ENDED_BY_CLOSE:
            raise PoolClosed("the deque is closed")
        if result == OUT_OF_MEMORY:
            raise MemoryError
        raise _Empty if transfer == TAKE else _Full

    @cython.final
    cdef list copy_items(self, int64_t most, bint from_left, bint remove):
        cdef Deque* deque = self.deque
        cdef Link* link
        cdef int64_t index
        lock_mutex(&deque.waits.mutex)
        most = min(most, deque.length)
        cdef PyObject** items = <PyObject**>allocate((most + 1) * sizeof(PyObject*))
        link = deque.nodes.next if from_left else deque.nodes.previous
        for index in range(0 if items == NULL else most):
            if remove:
                items[index] = remove_node(deque, deque.nodes.next)
            else:
                items[index] = node_of(link).item
                retain(items[index])
                link = link.next if from_left else link.previous
        notify_next(deque)
        unlock_mutex(&deque.waits.mutex)
        try:
            return adopt_all(items, most)
        finally:
            wake_notified(&deque.waits)

    @cython.final
    cdef object find(self, object value):
        """The first item equal to `value`, or NO_OBJECT. Copies little more than it compares."""
        cdef int64_t most = 16
        while True:
            items = self.copy_items(most, True, False)
            for item in items:
                if item is value or item == value:
                    return item
            if len(items) < most:
                return NO_OBJECT
            most *= 8

    @cython.final
    cdef object peek_at(self, bint left):
        items = self.copy_items(1, left, False)
        if not items:
            raise _Empty
        return items[0]

    def append(self, item, /, timeout=None):
        """Add an item on the right."""
        self.move(PUT, False, item, timeout)

    def appendleft(self, item, /, timeout=None):
        """Add an item on the left."""
        self.move(PUT, True, item, timeout)

    def pop(self, timeout=None):
        """Take the rightmost item."""
        return self.move(TAKE, False, None, timeout)

    def popleft(self, timeout=None):
        """Take the leftmost item."""
        return self.move(TAKE, True, None, timeout)

    def peek(self):
        """The rightmost item, left in place."""
        return self.peek_at(False)

    def peekleft(self):
        """The leftmost item, left in place."""
        return self.peek_at(True)

    def remove(self, value, /):
        """Remove the first item equal to `value`."""
        cdef Deque* deque = self.deque
        cdef PyObject* removed = NULL
        cdef Link* link
        while removed == NULL:  # another thread may take the item between the two steps
            item = self.find(value)
            if item is NO_OBJECT:
                raise ValueError("BlockingDeque.remove(value): value is not in the deque")
            lock_mutex(&deque.waits.mutex)
            link = deque.nodes.next
            while link != &deque.nodes and node_of(link).item != <PyObject*>item:
                link = link.next
            if link != &deque.nodes:
                removed = remove_node(deque, link)
                notify_next(deque)
            unlock_mutex(&deque.waits.mutex)
        Py_XDECREF(removed)
        wake_notified(&deque.waits)

    def drain(self):
        """Take every item at once, as a list from left to right."""
        return self.copy_items(UNLIMITED, True, True)

    def clear(self):
        """Drop every item."""
        self.copy_items(UNLIMITED, True, True)

    def close(self):
        """Make appends raise PoolClosed, and pops too once the deque is empty. Ends all waits."""
        lock_mutex(&self.deque.waits.mutex)
        self.deque.closed = True
        notify_all(&self.deque.waits)
        unlock_mutex(&self.deque.waits.mutex)
        wake_notified(&self.deque.waits)

    @property
    def closed(self):
        """Whether `close` has been called."""
        return self.deque.closed

    @property
    def maxsize(self):
        """The most items it holds, or None."""
        return None if self.deque.maxsize == UNLIMITED else self.deque.maxsize

    def __len__(self):
        return self.deque.length

    def __contains__(self, value):
        return self.find(value) is not NO_OBJECT

    def __iter__(self):
        return iter(self.copy_items(UNLIMITED, True, False))

    def __reversed__(self):
        return iter(self.copy_items(UNLIMITED, False, False))

    def __reduce__(self):
        return type(self), ((), self.maxsize), None, iter(self)

    def __repr__(self):
        state = ", closed" if self.deque.closed else ""
        return f"<{type(self).__name__} of {len(self)} items, maxsize={self.maxsize}{state}>"


def _forget_deque_waiters():
    for deque in live_members(BlockingDeque):
        forget_waiters((<BlockingDeque>deque).deque)


fork_callbacks.insert(0, _forget_deque_waiters)  # first, since a pool's finalizer may post to one
