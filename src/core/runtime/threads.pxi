# The runtime for threads and gevent. `threading` and `time` are consulted at each use, so that
# gevent may patch them after this module is imported.

import threading as _threading
import time as _time

from cpython.pythread cimport (
    PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock, PyThread_type_lock
)

from hotpool._observe import reports as _reports

cdef extern from "pythread.h" nogil:
    bint PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, bint signals)


cpdef object drive(object flow):
    """Run a flow of a threaded pool. It blocks instead of suspending, so one step ends it."""
    cdef PyObject* result = NULL
    PyIter_Send(flow, None, &result)
    return adopt(result)


def start_thread(target, str name):
    """Run `target` on a daemon thread.

    `Thread.start` waits on an Event, which a signal handler that raises can break. So the caller
    makes one C call, and a thread that gets no signals does the rest.
    """
    # The fork gate counts real threads, which gevent's are not.
    cdef bint counted = HAS_GIL and getattr(_threading.Lock, "__module__", None) == "_thread"
    add_atomically(&awake_threads, 2 * counted)
    try:
        _thread.start_new_thread(_start_named_thread, (target, name, counted))
    except BaseException:
        add_atomically(&awake_threads, -2 * counted)
        raise


def _start_named_thread(target, str name, bint counted):
    run = _partial(_run_in_background, target, counted)
    try:
        _threading.Thread(target=run, name=name, daemon=True).start()
    except RuntimeError:
        pass  # no more threads are to be had, so this one will serve
    else:
        return
    finally:
        add_atomically(&awake_threads, -counted)
    run()


def _run_in_background(target, bint counted):
    global is_background
    is_background = counted
    try:
        target()
    finally:
        note_asleep()
        is_background = False


@cython.internal
@cython.final
cdef class LockParker(Parker):
    cdef object lock  # held, except between a wake and the end of the sleep

    def __cinit__(self):
        self.lock = _threading.Lock()
        self.lock.acquire()

    cdef object park(self, int64_t until):
        cdef double seconds
        while True:  # the slices stay in here, or they would hide a lost wake-up from the tests
            PyErr_CheckSignals()  # one that has already arrived would not break the wait
            seconds = seconds_until(until)
            woken = self.lock.acquire(True, min(seconds, SIGNAL_CHECK_INTERVAL))
            if woken or seconds <= SIGNAL_CHECK_INTERVAL:
                return DONE

    cdef int wake(self) except -1:
        # It may be locked again after a spare wake, if the sleeper has just taken another's.
        for tries_left in range(2, -1, -1):
            try:
                self.lock.release()
                break
            except RuntimeError:
                if not self.lock.locked():  # a spare wake
                    break
                if not tries_left:
                    raise
        return 0


@cython.internal
@cython.final
cdef class BackgroundParker(Parker):
    """For hotpool's own threads, which pass the fork gate before they take the GIL again."""

    cdef PyThread_type_lock lock
    cdef bint woken  # the GIL guards it

    def __cinit__(self):
        self.lock = PyThread_allocate_lock()
        if self.lock == NULL:
            raise MemoryError
        PyThread_acquire_lock_timed(self.lock, 0, False)

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef object park(self, int64_t until):
        cdef double seconds = min(seconds_until(until), LONGEST_PARK)
        with nogil:
            note_asleep()
            acquired = PyThread_acquire_lock_timed(self.lock, <long long>(seconds * 1e6) + 1, False)
            note_awake()
        self.woken &= not acquired
        return DONE

    cdef int wake(self) except -1:
        if not self.woken:
            self.woken = True
            PyThread_release_lock(self.lock)
        return 0


@cython.final
cdef class BlockingCall:
    """What a hook returns to have `function` called as its async form would be awaited: beside
    the borrower, which need not wait for it. The function must keep to `time_left()`."""

    cdef object function

    def __cinit__(self, function):
        self.function = function

    def __await__(self):
        raise TypeError("only a threaded pool can take a BlockingCall")


async def call_until(BlockingCall call, int64_t deadline):
    token = publish_deadline(deadline)
    try:
        return call.function()
    finally:
        withdraw_deadline(token)


def _drive_new(run):
    drive(run())


@cython.internal
@cython.final
cdef class ThreadRuntime(Runtime):
    cdef Parker new_parker(self):
        return BackgroundParker() if is_background else LockParker()

    cdef int spawn(self, object run, object abort, bint cleans_up) except -1:
        try:
            start_thread(_partial(_contextvars.copy_context().run, _drive_new, run), "hotpool-hook")
        except BaseException:
            if abort is not None:
                abort()
            raise
        return 0

    cdef object run_to_end(self, object run, object abort):
        drive(run())

    cdef bint can_await(self, object awaitable, str hook, str pool_name) except -1:
        if isinstance(awaitable, _Coroutine):
            awaitable.close()
            raise _reports.NotAwaited(
                f"the {hook} hook of pool {pool_name!r} returned a coroutine, which a threaded "
                "pool cannot await; use AsyncPool or AsyncKeyedPool"
            )
        return type(awaitable) is BlockingCall

    cdef object await_hook(self, object awaitable, int64_t deadline):
        return call_until(awaitable, deadline)

    cdef object call_if_quick(self, object awaitable):
        return NO_OBJECT

    cdef object yield_now(self):
        _time.sleep(1e-6)  # merely dropping the GIL would take it back before another thread woke
        return DONE

    cdef Runtime for_forked_child(self, WaitQueue* parent):
        wake_notified(parent)  # greenlets outlive a fork
        return self


cdef Runtime THREADS = ThreadRuntime()
