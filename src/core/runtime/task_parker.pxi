# How a task sleeps. A Future, a loop callback and a timer for each wait would cost more than the
# rest of a contended loan. So a parker is its own future, the tasks woken in one turn of the loop
# share one callback, and only a wait that lasts gets a timer.

from collections import deque as _deque

from cpython.contextvars cimport PyContext_Enter, PyContext_Exit, PyContext_New

cdef enum TaskState:
    AWAKE
    ABOUT_TO_SLEEP  # parked, but not yet yielded to its task
    ASLEEP
    WOKEN
    CANCELLED


@cython.internal
@cython.final
cdef class LoopWaiters:
    """The sleeping tasks of one pool on one loop. Used only on the loop's thread."""

    cdef object loop
    cdef object finished  # a task is quicker to look at a real Future than at a parker
    cdef object woken  # a deque of parkers
    cdef bint resume_is_scheduled
    cdef set untimed  # the parkers with no timer yet; it also keeps their tasks alive
    cdef object timer  # for `start_timers`
    cdef int64_t timer_at  # no later than the deadline of any untimed parker

    def __cinit__(self, loop):
        self.loop = loop
        self.finished = loop.create_future()
        self.finished.set_result(None)
        self.woken = _deque()
        self.untimed = set()
        self.timer_at = UNLIMITED

    cdef inline int add_sleeper(self, TaskParker parker) except -1:
        cdef int64_t now
        if parker.until < self.timer_at:
            if self.timer is not None:
                self.timer.cancel()
            self.timer_at = UNLIMITED
            now = perf_counter_ns()
            self.timer = self.loop.call_later(
                min(seconds_until(parker.until) / 2, LONGEST_PARK), self.start_timers,
                context=PyContext_New(),
            )
            self.timer_at = now + (parker.until - now) // 2
        self.untimed.add(parker)
        return 0

    def start_timers(self):
        cdef TaskParker parker
        self.timer_at = UNLIMITED
        while self.untimed:
            parker = self.untimed.pop()
            parker.timer = self.loop.call_later(
                min(seconds_until(parker.until), LONGEST_PARK), parker.wake_here
            )

    cdef inline int schedule_resume(self) except -1:
        if not self.resume_is_scheduled and self.woken:
            self.loop.call_soon(self.resume_woken, context=PyContext_New())
            self.resume_is_scheduled = True
        return 0

    def resume_woken(self):
        cdef TaskParker parker
        cdef Py_ssize_t left = len(self.woken)
        self.resume_is_scheduled = False
        try:
            if left > 1:  # should the first task run a nested loop, that resumes the others
                self.schedule_resume()
            while left and self.woken:
                left -= 1
                parker = self.woken.popleft()
                resume, parker.resume = parker.resume, None
                context, parker.context = parker.context, None
                PyContext_Enter(context)
                try:
                    resume(self.finished if parker.state == WOKEN else parker)
                finally:
                    PyContext_Exit(context)
        finally:
            self.schedule_resume()  # in case a task let KeyboardInterrupt or SystemExit through


@cython.internal
@cython.final
@cython.trashcan(True)
cdef class TaskParker(Parker):
    cdef LoopWaiters sleepers
    cdef unsigned long thread
    cdef TaskState state
    cdef bint woken_early  # while it was not asleep
    cdef int64_t until
    cdef object timer
    cdef object resume  # the task's callback, until it is called
    cdef object context
    cdef object cancel_message
    # What asyncio asks of an object that is like a Future.
    cdef readonly object _loop
    cdef public bint _asyncio_future_blocking

    def __cinit__(self, LoopWaiters sleepers not None):
        self.sleepers = sleepers
        self._loop = sleepers.loop
        self.thread = PyThread_get_thread_ident()

    cdef object park(self, int64_t until):
        self.leave()
        self.until = until
        self.sleepers.add_sleeper(self)
        self.state = ABOUT_TO_SLEEP
        return self

    cdef int wake(self) except -1:
        return self.wake_by(PyThread_get_thread_ident() == self.thread)

    cdef int wake_from_anywhere(self) except -1:
        return self.wake_by(False)

    cdef inline int wake_by(self, bint direct_call) except -1:
        try:
            if direct_call:
                self.wake_here()
            else:
                self._loop.call_soon_threadsafe(self.wake_here)
        except RuntimeError:
            if not self._loop.is_closed():
                raise
        return 0

    cpdef wake_here(self):
        if self.state == ASLEEP:
            self.end_sleep(WOKEN)
        else:
            self.woken_early = self.state != WOKEN
            self.sleepers.schedule_resume()  # in case the last attempt was interrupted

    cdef inline int end_sleep(self, TaskState how) except -1:
        self.state = how
        self.sleepers.woken.append(self)
        return self.sleepers.schedule_resume()

    cdef int leave(self) except -1:
        self.state = AWAKE
        if self.timer is not None:
            self.timer.cancel()
            self.timer = None
        else:
            self.sleepers.untimed.discard(self)
        return 0

    cdef inline bint must_yield(self) noexcept:
        if self.state != ABOUT_TO_SLEEP:
            self.state = AWAKE
            return False
        self._asyncio_future_blocking = True
        return True

    # What a task needs of the future that it waits for.

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        if self.must_yield():
            return self
        raise StopIteration

    def add_done_callback(self, resume not None, *, context):
        if self.state != ABOUT_TO_SLEEP or self.resume is not None:
            raise RuntimeError("only the task that is borrowing can wait for this")
        self.resume = resume
        self.context = context
        self.state = ASLEEP
        if self.woken_early:
            self.woken_early = False
            self.end_sleep(WOKEN)

    def cancel(self, msg=None):
        if self.state != ASLEEP:
            return False
        self.cancel_message = msg
        self.end_sleep(CANCELLED)
        return True

    def cancelled(self):
        return self.state == CANCELLED

    def done(self):
        return self.state == WOKEN or self.state == CANCELLED

    def result(self):
        if self.state == CANCELLED:
            from asyncio import CancelledError

            message = self.cancel_message
            raise CancelledError() if message is None else CancelledError(message)

    def __repr__(self):
        return "<waiting in a hotpool pool>"
