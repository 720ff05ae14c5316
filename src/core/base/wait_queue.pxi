# A lock, and the waiters that sleep outside it. The ledger and BlockingDeque each have one.
# Waking runs Python code, so a waiter is notified under the lock and woken after it.

@cython.internal
cdef class Parker:
    """Where one waiter sleeps. A wake before the sleep is not lost; a spare one is harmless."""

    cdef object park(self, int64_t until):
        """Returns what to await. The caller then looks at its state and the time again."""
        raise NotImplementedError

    cdef int wake(self) except -1:
        raise NotImplementedError

    cdef int wake_from_anywhere(self) except -1:
        """Also safe in a signal handler that has interrupted the waiter's own thread."""
        return self.wake()

    cdef int leave(self) except -1:
        """The wait is over."""
        return 0


cdef struct Waiter:
    Link link  # in WaitQueue.waiters
    Link wake_link  # in WaitQueue.to_wake
    PyObject* parker  # borrowed from the waiter's owner; NULL until it first has to sleep
    bint notified  # since it last looked

cdef struct WaitQueue:
    Mutex mutex
    bint has_deferred  # something must be done once the lock is released
    Link waiters
    Link to_wake


cdef void init_wait_queue(WaitQueue* queue) noexcept nogil:
    init_ring(&queue.waiters)
    init_ring(&queue.to_wake)


cdef inline Waiter* waiter_of(Link* link) noexcept nogil:
    cdef Waiter any
    return <Waiter*>record_of(link, &any.link, &any)


cdef inline void add_waiter(WaitQueue* queue, Waiter* waiter) noexcept nogil:
    """Called each time the waiter looks. Needs the lock."""
    waiter.notified = False
    if not is_linked(&waiter.link):
        link_before(&queue.waiters, &waiter.link)


cdef inline void remove_waiter(Waiter* waiter) noexcept nogil:
    """Needs the lock."""
    leave_ring(&waiter.link)
    leave_ring(&waiter.wake_link)


cdef inline void notify(WaitQueue* queue, Waiter* waiter) noexcept nogil:
    """Needs the lock."""
    if waiter.notified:
        return
    waiter.notified = True
    if waiter.parker != NULL and not is_linked(&waiter.wake_link):
        link_before(&queue.to_wake, &waiter.wake_link)
        queue.has_deferred = True


cdef void notify_all(WaitQueue* queue) noexcept nogil:
    """Needs the lock."""
    cdef Link* link = queue.waiters.next
    while link != &queue.waiters:
        notify(queue, waiter_of(link))
        link = link.next


cdef PyObject* take_parker_to_wake(WaitQueue* queue) noexcept nogil:
    """A new reference, since the waiter may be gone before it is woken; or NULL. Takes the lock."""
    cdef Waiter any
    cdef PyObject* parker = NULL
    lock_mutex(&queue.mutex)
    if is_empty(&queue.to_wake):
        queue.has_deferred = False
    else:
        parker = (<Waiter*>record_of(queue.to_wake.next, &any.wake_link, &any)).parker
        retain(parker)
        leave_ring(queue.to_wake.next)
    unlock_mutex(&queue.mutex)
    return parker


cdef int wake_notified(WaitQueue* queue) except -1:
    """Wake every waiter that was notified, even if a signal handler raises meanwhile."""
    interruption = None
    while (parker := adopt_or_none(take_parker_to_wake(queue))) is not None:
        try:
            (<Parker>parker).wake()
        except BaseException as error:
            interruption = error
            (<Parker>parker).wake()
    if interruption is not None:
        queue.has_deferred = True  # the caller's other deferred work is still undone
        raise interruption
    return 0


cdef void reset_lock(WaitQueue* queue) noexcept nogil:
    """In a forked child. Without a GIL, a thread that is gone may have been holding it."""
    memset(&queue.mutex, 0, sizeof(Mutex))
