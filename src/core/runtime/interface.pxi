# What a flow needs from threads or from asyncio. A flow never asks which of the two it is on.

from collections.abc import Coroutine as _Coroutine

cdef double LONGEST_PARK = 3600  # seconds; locks and event loops cannot time an endless wait


@cython.internal
@cython.final
cdef class Done:
    """A coroutine that has nothing to do, and can be awaited any number of times."""

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        raise StopIteration

    def send(self, value):
        raise StopIteration

    def throw(self, error, *details):
        raise error

    def close(self):
        pass


cdef object DONE = Done()


@cython.internal
cdef class Runtime:
    """`run` is an async function of no arguments. If it may never get to start, `abort` is called
    at the end in any case, to give up what it would have."""

    cdef bint has_tasks  # so a create or a destroy never holds up its borrower

    cdef int enter(self, object pool, bint to_borrow) except -1:
        """Check that the caller may use the pool from where it is."""
        return 0

    cdef int wake_loop(self) except -1:
        """For a caller that may be a finalizer or a signal handler, run as an event loop sleeps."""
        return 0

    cdef Parker new_parker(self):
        raise NotImplementedError

    cdef int spawn(self, object run, object abort, bint cleans_up) except -1:
        """Run beside the caller, in a copy of its context."""
        raise NotImplementedError

    cdef object run_to_end(self, object run, object abort):
        """Run whatever becomes of the caller. Returns None, or a task to give to `join`."""
        raise NotImplementedError

    cdef object join(self, object rest):
        """What to await for a coroutine, or for a task that must outlive a cancellation."""
        return rest

    cdef bint can_await(self, object awaitable, str hook, str pool_name) except -1:
        """False if what a hook returned is to be taken as it is."""
        return True

    cdef object await_hook(self, object awaitable, int64_t deadline):
        """What to await for a hook's result. It raises TimeoutError at the deadline."""
        raise NotImplementedError

    cdef object call_if_quick(self, object awaitable):
        """A hook's result if it can be had without suspending, or else NO_OBJECT."""
        raise NotImplementedError

    cdef object yield_now(self):
        """Let borrowers run in the middle of a long job. Returns what to await."""
        raise NotImplementedError

    cdef Runtime for_forked_child(self, WaitQueue* parent):
        raise NotImplementedError


@cython.final
cdef class CancelToken:
    """Ends, from any thread, every wait that was given this token as `cancel=`."""

    cdef readonly bint cancelled
    cdef set parkers
    cdef object __weakref__

    def __cinit__(self):
        self.parkers = set()

    def cancel(self):
        """Make every borrow that carries the token, now or later, raise BorrowCancelled."""
        # A waiter adds its parker before it looks at the flag, so one of the two sees the other.
        self.cancelled = True
        for parker in self.parkers.copy():
            (<Parker>parker).wake_from_anywhere()

    def __repr__(self):
        return f"<CancelToken cancelled={self.cancelled}>"
