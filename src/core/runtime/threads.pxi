# The runtime for threads and gevent. `threading` and `time` are consulted at each use, so that
# gevent may patch them after this module is imported.

import _thread
import contextvars as _contextvars
import threading as _threading
import time as _time


class _Escape(BaseException):
    """Carries a StopIteration out of a flow, where it would turn into RuntimeError."""


cpdef object drive(object flow):
    """Run a flow of a threaded pool. It blocks instead of suspending, so one step ends it."""
    cdef PyObject* result = NULL
    try:
        PyIter_Send(flow, None, &result)
    except _Escape as escape:
        error = escape.args[0]
    else:
        return adopt(result)
    try:
        raise error
    finally:
        error = None


def start_thread(target, str name):
    """Run `target` on a daemon thread.

    `Thread.start` waits on an Event, which a signal handler that raises can break. So the caller
    makes one C call, and a thread that gets no signals does the rest.
    """
    cdef bint counted = may_use_futex()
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
    cdef object bell  # a lock that is held, except between a wake and the end of the sleep

    def __cinit__(self):
        self.bell = _threading.Lock()
        self.bell.acquire()

    cdef object park(self, int64_t until):
        PyErr_CheckSignals()  # one that has already arrived would not break the wait
        self.bell.acquire(True, min(seconds_until(until), LONGEST_PARK))
        return DONE

    cdef int wake(self) except -1:
        try:
            self.bell.release()
        except RuntimeError:
            if self.bell.locked():  # not the spare wake that it seemed
                self.bell.release()
        return 0


cdef enum:
    SLOW_RETAKE_NS = 1000000  # a wake that takes this long has lost the GIL to a busy thread
    KEEP_GIL_FACTOR = 200  # wakes then keep the GIL for so many times the loss,
    LONGEST_KEEP_NS = 2000000000  # within reason: the whole process may have been stopped

cdef int64_t keep_gil_until = 0


@cython.internal
@cython.final
cdef class FutexParker(Parker):
    """Waking a thread takes microseconds, in which others that want the GIL would go to sleep for
    it and need waking in turn. So the waker lets go of the GIL, which guards these fields."""

    cdef int rung
    cdef bint asleep

    cdef object park(self, int64_t until):
        PyErr_CheckSignals()  # one that has already arrived would not break the wait
        cdef double seconds = min(seconds_until(until), LONGEST_PARK)
        self.asleep = True
        with nogil:
            note_asleep()
            futex_wait(&self.rung, seconds)
            note_awake()
        self.asleep = self.rung = False
        PyErr_CheckSignals()
        return DONE

    cdef int wake(self) except -1:
        global keep_gil_until
        cdef int64_t began, taken
        self.rung = True
        if not self.asleep:
            return 0
        self.asleep = False
        began = perf_counter_ns()
        if began < keep_gil_until:
            futex_wake(&self.rung)
            return 0
        with nogil:
            futex_wake(&self.rung)
        taken = perf_counter_ns() - began
        if taken >= SLOW_RETAKE_NS:
            keep_gil_until = began + min(taken * KEEP_GIL_FACTOR, LONGEST_KEEP_NS)
        return 0


cdef bint may_use_futex() except -1:
    """Not once gevent has patched the locks, since it would stop every greenlet."""
    return HAS_FUTEX and getattr(_threading.Lock, "__module__", None) == "_thread"


@cython.internal
@cython.final
cdef class ThreadRuntime(Runtime):
    cdef Parker new_parker(self):
        return FutexParker() if may_use_futex() else LockParker()

    cdef object spawn(self, Errand errand):
        start_thread(_partial(_contextvars.copy_context().run, errand.drive), "hotpool-create")

    cdef object see_through(self, Errand errand):
        drive(errand.run())

    cdef object breathe(self):
        _time.sleep(1e-6)  # merely dropping the GIL would take it back before another thread woke
        return DONE


cdef Runtime THREADS = ThreadRuntime()
