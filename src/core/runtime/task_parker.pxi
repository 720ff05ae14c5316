# How a task sleeps. A Future, a loop callback and a timer for each wait would cost more than the
# rest of a contended loan, so a parker is its own future, the tasks woken in one turn of the loop
# share one callback, only a wait that lasts gets a timer, and parkers are used again.

from cpython.contextvars cimport PyContext_Enter, PyContext_Exit, PyContext_New

cdef enum:
    MOST_SPARE_PARKERS = 16

cdef enum Sleep:
    AWAKE
    DROWSY  # parked, but not yet yielded to its task
    ASLEEP
    WOKEN
    CANCELLED


@cython.internal
@cython.final
cdef class Dormitory:
    """The sleeping tasks of one pool on one loop. Used only on the loop's thread."""

    cdef object loop
    cdef object finished  # a task is quicker to look at a real Future than at a parker
    cdef TaskParker first_woken  # a queue, through `behind`
    cdef TaskParker last_woken
    cdef Py_ssize_t woken
    cdef bint flush_is_due
    cdef list untimed  # in no order; each knows its index
    cdef TaskParker spare  # a stack, through `behind`
    cdef int spares
    cdef object patrol
    cdef int64_t patrol_at  # no later than the deadline of any untimed parker

    def __cinit__(self, loop):
        self.loop = loop
        self.finished = loop.create_future()
        self.finished.set_result(None)
        self.untimed = []
        self.patrol_at = UNLIMITED

    cdef inline TaskParker new_parker(self):
        cdef TaskParker parker = self.spare
        if parker is None:
            return TaskParker(self)
        self.spare, parker.behind = parker.behind, None
        self.spares -= 1
        return parker

    cdef inline void keep(self, TaskParker parker) noexcept:
        """Keep a parker that has left for another wait. A late wake will be a harmless one."""
        if self.spares < MOST_SPARE_PARKERS:
            parker.behind, self.spare = self.spare, parker
            self.spares += 1

    cdef inline int admit(self, TaskParker parker) except -1:
        cdef int64_t now
        if parker.until < self.patrol_at:
            if self.patrol is not None:
                self.patrol.cancel()
            self.patrol_at = UNLIMITED
            now = perf_counter_ns()
            self.patrol = self.loop.call_later(
                min(seconds_until(parker.until) / 2, LONGEST_PARK), self.set_timers,
                context=PyContext_New(),
            )
            self.patrol_at = now + (parker.until - now) // 2
        self.untimed.append(parker)  # which also keeps the waiting task alive
        parker.index = len(self.untimed) - 1
        return 0

    cdef inline int discharge(self, TaskParker parker) except -1:
        cdef TaskParker last = self.untimed.pop()
        if last is not parker:
            last.index = parker.index
            self.untimed[parker.index] = last
        parker.index = -1
        return 0

    def set_timers(self):
        self.patrol_at = UNLIMITED
        cdef TaskParker parker
        while self.untimed:
            parker = self.untimed.pop()
            parker.index = -1
            parker.timer = self.loop.call_later(
                min(seconds_until(parker.until), LONGEST_PARK), parker.ring
            )

    cdef inline int add_woken(self, TaskParker parker) except -1:
        if self.woken:
            self.last_woken.behind = parker
        else:
            self.first_woken = parker
        self.last_woken = parker
        self.woken += 1
        return self.request_flush()

    cdef inline TaskParker take_woken(self):
        cdef TaskParker parker = self.first_woken
        self.first_woken, parker.behind = parker.behind, None
        self.woken -= 1
        if not self.woken:
            self.last_woken = None
        return parker

    cdef inline int request_flush(self) except -1:
        if not self.flush_is_due and self.woken:
            self.loop.call_soon(self.flush, context=PyContext_New())
            self.flush_is_due = True
        return 0

    def flush(self):
        cdef TaskParker parker
        cdef Py_ssize_t left = self.woken
        self.flush_is_due = False
        try:
            while left and self.woken:  # a task may run a nested loop, which takes the rest
                left -= 1
                parker = self.take_woken()
                resume, parker.resume = parker.resume, None
                context, parker.context = parker.context, None
                PyContext_Enter(context)
                try:
                    resume(self.finished if parker.sleep == WOKEN else parker)
                finally:
                    PyContext_Exit(context)
        finally:
            self.request_flush()  # in case a task let KeyboardInterrupt or SystemExit through


@cython.internal
@cython.final
@cython.trashcan(True)
cdef class TaskParker(Parker):
    cdef Dormitory dormitory
    cdef TaskParker behind
    cdef unsigned long thread
    cdef Sleep sleep
    cdef bint rung  # while it was not asleep
    cdef int64_t until
    cdef Py_ssize_t index  # among the dormitory's untimed, or -1
    cdef object timer
    cdef object resume  # the task's callback, until the flush that calls it
    cdef object context
    cdef object cancel_message
    cdef readonly object _loop
    cdef public bint _asyncio_future_blocking

    def __cinit__(self, Dormitory dormitory not None):
        self.dormitory = dormitory
        self._loop = dormitory.loop
        self.index = -1
        self.thread = PyThread_get_thread_ident()

    cdef object park(self, int64_t until):
        self.leave()
        self.until = until
        self.dormitory.admit(self)
        self.sleep = DROWSY
        return self

    cdef int wake(self) except -1:
        return self.wake_by(PyThread_get_thread_ident() == self.thread)

    cdef int wake_from_anywhere(self) except -1:
        return self.wake_by(False)

    cdef inline int wake_by(self, bint ringing_here) except -1:
        try:
            if ringing_here:
                self.ring()
            else:
                self._loop.call_soon_threadsafe(self.ring)
        except RuntimeError:
            if not self._loop.is_closed():
                raise
        return 0

    cpdef ring(self):
        if self.sleep == ASLEEP:
            self.end_sleep(WOKEN)
        else:
            self.rung = self.sleep != WOKEN
            self.dormitory.request_flush()  # in case the last request was interrupted

    cdef inline int end_sleep(self, Sleep how) except -1:
        self.sleep = how
        return self.dormitory.add_woken(self)

    cdef int leave(self) except -1:
        self.sleep = AWAKE
        if self.timer is not None:
            self.timer.cancel()
            self.timer = None
        elif self.index >= 0:
            self.dormitory.discharge(self)
        return 0

    # What a task needs of the future that it waits for.

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        if self.must_yield():
            return self
        raise StopIteration

    cdef inline bint must_yield(self) noexcept:
        if self.sleep != DROWSY:
            self.sleep = AWAKE
            return False
        self._asyncio_future_blocking = True
        return True

    def add_done_callback(self, resume not None, *, context):
        if self.sleep != DROWSY or self.resume is not None:
            raise RuntimeError("only the task that is borrowing can wait for this")
        self.resume = resume
        self.context = context
        self.sleep = ASLEEP
        if self.rung:
            self.rung = False
            self.end_sleep(WOKEN)

    def cancel(self, msg=None):
        if self.sleep != ASLEEP:
            return False
        self.cancel_message = msg
        self.end_sleep(CANCELLED)
        return True

    def cancelled(self):
        return self.sleep == CANCELLED

    def done(self):
        return self.sleep == WOKEN or self.sleep == CANCELLED

    def result(self):
        if self.sleep == CANCELLED:
            from asyncio import CancelledError

            message = self.cancel_message
            raise CancelledError() if message is None else CancelledError(message)

    def __repr__(self):
        return "<waiting in a hotpool pool>"
