# The entry points of BlockingDeque.

from queue import Empty as _Empty, Full as _Full


@cython.internal
@cython.final
cdef class LineWaiter:
    cdef Waiter waiter  # on the heap, because a greenlet's C stack moves while it sleeps


@cython.no_gc_clear
cdef class BlockingDeque:
    """A double-ended queue for threads, whose operations wait when it is empty or full.

    `timeout=None` waits for ever, and 0 not at all.
    """

    cdef Line* line
    cdef Custody custody
    cdef bint keeps_to_futex
    cdef object __weakref__

    def __cinit__(self):
        self.custody = take_custody(sizeof(Line), visit_line, empty_line)
        self.line = <Line*>self.custody.records
        init_room(&self.line.room)
        init_ring(&self.line.nodes)
        init_ring(&self.line.queues[<int>PUT])
        init_ring(&self.line.queues[<int>TAKE])
        self.line.maxsize = UNLIMITED
        enrol(live_deques, self)

    def __init__(self, iterable=(), maxsize=None):
        if maxsize is not None:
            if isinstance(maxsize, bool) or not hasattr(maxsize, "__index__"):
                raise TypeError(f"maxsize must be a whole number or None; got {maxsize!r}")
            if maxsize < 1:
                raise ValueError(f"maxsize must be at least 1, or None for no limit; got {maxsize}")
        items = list(iterable)
        cdef int64_t limit = read_limit(maxsize)
        if len(items) + self.line.length > limit:
            raise ValueError(f"{len(items) + self.line.length} items exceed maxsize={maxsize}")
        self.line.maxsize = limit
        for item in items:
            self.transfer(PUT, False, item, 0)

    @classmethod
    def __class_getitem__(cls, arguments):
        return Py_GenericAlias(cls, arguments)

    def _keep_to_futex(self):
        """For a real thread's own deque, should gevent patch later. False if there is no futex."""
        self.keeps_to_futex = may_use_futex()
        return self.keeps_to_futex

    @cython.final
    cdef inline object transfer(self, Operation operation, bint left, object item, object timeout):
        cdef int64_t patience = UNLIMITED if timeout is None else read_duration(timeout)
        cdef PyObject* moved = <PyObject*>item
        cdef Attempt result = attempt(self.line, operation, left, &moved, NULL)
        if unlikely(result != SUCCEEDED):
            return self.transfer_when_able(operation, left, item, patience, result)
        if operation == TAKE:
            item = adopt(moved)
        if unlikely(self.line.room.has_errands):
            wake_signalled(&self.line.room)
        return item

    @cython.final
    cdef object transfer_when_able(self, Operation operation, bint left, object item,
                                   int64_t patience, Attempt result):
        cdef int64_t deadline = perf_counter_ns() + patience
        cdef PyObject* moved = <PyObject*>item
        cdef LineWaiter sleeper
        cdef Parker parker
        if result == BLOCKED and patience:
            sleeper = LineWaiter.__new__(LineWaiter)
            parker = FutexParker() if self.keeps_to_futex else THREADS.new_parker()
            sleeper.waiter.parker = <PyObject*>parker
            try:
                result = attempt(self.line, operation, left, &moved, &sleeper.waiter)
                while result == BLOCKED and perf_counter_ns() < deadline:
                    parker.park(deadline)
                    result = attempt(self.line, operation, left, &moved, &sleeper.waiter)
                if result == SUCCEEDED and operation == TAKE:
                    item = adopt(moved)
            finally:
                leave_line(self.line, &sleeper.waiter)
                wake_signalled(&self.line.room)
        if result == SUCCEEDED:
            return item
        if result == ENDED_BY_CLOSE:
            raise PoolClosed("the deque is closed")
        if result == OUT_OF_MEMORY:
            raise MemoryError
        raise _Empty if operation == TAKE else _Full

    @cython.final
    cdef list copy_items(self, int64_t most, bint from_left, bint remove):
        cdef Line* line = self.line
        cdef Link* link
        cdef int64_t index
        lock_mutex(&line.room.mutex)
        most = min(most, line.length)
        cdef PyObject** items = <PyObject**>allocate((most + 1) * sizeof(PyObject*))
        link = line.nodes.next if from_left else line.nodes.previous
        for index in range(0 if items == NULL else most):
            if remove:
                items[index] = remove_node(line, line.nodes.next)
            else:
                items[index] = (<Node*>link).item
                retain(items[index])
                link = link.next if from_left else link.previous
        rouse_next(line)
        unlock_mutex(&line.room.mutex)
        try:
            return adopt_all(items, most)
        finally:
            wake_signalled(&line.room)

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
        """Add an item on the right. Raises queue.Full if there is no room in time."""
        self.transfer(PUT, False, item, timeout)

    def appendleft(self, item, /, timeout=None):
        """Add an item on the left. Raises queue.Full if there is no room in time."""
        self.transfer(PUT, True, item, timeout)

    def pop(self, timeout=None):
        """Take the rightmost item. Raises queue.Empty if none comes in time."""
        return self.transfer(TAKE, False, None, timeout)

    def popleft(self, timeout=None):
        """Take the leftmost item. Raises queue.Empty if none comes in time."""
        return self.transfer(TAKE, True, None, timeout)

    def peek(self):
        """The rightmost item, left in place. Raises queue.Empty at once if there is none."""
        return self.peek_at(False)

    def peekleft(self):
        """The leftmost item, left in place. Raises queue.Empty at once if there is none."""
        return self.peek_at(True)

    def remove(self, value, /):
        """Remove the first item equal to `value`. Raises ValueError if there is none."""
        cdef Line* line = self.line
        cdef PyObject* removed = NULL
        cdef Link* link
        while removed == NULL:  # another thread may take the item between the two steps
            item = self.find(value)
            if item is NO_OBJECT:
                raise ValueError("BlockingDeque.remove(value): value is not in the deque")
            lock_mutex(&line.room.mutex)
            link = line.nodes.next
            while link != &line.nodes and (<Node*>link).item != <PyObject*>item:
                link = link.next
            if link != &line.nodes:
                removed = remove_node(line, link)
                rouse_next(line)
            unlock_mutex(&line.room.mutex)
        Py_XDECREF(removed)
        wake_signalled(&line.room)

    def drain(self):
        """Take every item at once, as a list from left to right."""
        return self.copy_items(UNLIMITED, True, True)

    def clear(self):
        """Drop every item."""
        self.copy_items(UNLIMITED, True, True)

    def close(self):
        """Make appends raise PoolClosed, and pops too once the deque is empty. Ends all waits."""
        lock_mutex(&self.line.room.mutex)
        self.line.closed = True
        rouse_all(&self.line.room)
        unlock_mutex(&self.line.room.mutex)
        wake_signalled(&self.line.room)

    @property
    def closed(self):
        """Whether `close` has been called."""
        return self.line.closed

    @property
    def maxsize(self):
        """The most items it holds, or None."""
        return None if self.line.maxsize == UNLIMITED else self.line.maxsize

    def __len__(self):
        return self.line.length

    def __contains__(self, value):
        return self.find(value) is not NO_OBJECT

    def __iter__(self):
        return iter(self.copy_items(UNLIMITED, True, False))

    def __reversed__(self):
        return iter(self.copy_items(UNLIMITED, False, False))

    def __reduce__(self):
        return type(self), ((), self.maxsize), None, iter(self)

    def __repr__(self):
        state = ", closed" if self.line.closed else ""
        return f"<{type(self).__name__} of {len(self)} items, maxsize={self.maxsize}{state}>"
