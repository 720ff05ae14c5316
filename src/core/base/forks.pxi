# Noticing a fork. Python tells of its own, but a server such as uWSGI forks in C and runs no
# Python hook. A handler in the C library sees both kinds, though it may do little but set a flag.

import os as _os
import _thread

ctypedef void (*ForkHandler)() noexcept nogil
ctypedef int (*PendingCall)(void* argument) except -1

cdef extern from "Python.h":
    int Py_AddPendingCall(PendingCall function, void* argument) nogil

cdef extern from "forks.h" nogil:
    bint in_os_fork "hp_in_os_fork"  # of this thread
    void at_fork "hp_at_fork" (ForkHandler before, ForkHandler parent, ForkHandler child)

cdef enum Fork:
    NO_FORK
    FORKED_BY_PYTHON
    FORKED_IN_C

cdef Fork unhandled_fork = NO_FORK
cdef bint handling_fork = False
cdef list fork_callbacks = []
cdef dict fork_locks = {}  # by process, since a child can inherit one that is held


def after_fork(callback):
    """Call `callback` in each forked child, after those that were given before it."""
    fork_callbacks.append(callback)


cdef inline int check_for_fork() except -1:
    """Comes before any use of a pool's objects, since other code may run first in a child."""
    if unlikely(unhandled_fork != NO_FORK):
        handle_fork(NULL)
    return 0


cdef inline bint is_in_fork_finalizer() except -1:
    """For the end of a loan. If true, the loan is the parent's and must be left alone."""
    if unlikely(unhandled_fork != NO_FORK):
        if unhandled_fork == FORKED_BY_PYTHON and not handling_fork:
            return True  # too early to start afresh: Python is not ready for new threads
        handle_fork(NULL)
    return False


cdef inline bint is_mid_fork() noexcept:
    """A child drops the other threads' data, running finalizers, before any at-fork hook."""
    return unhandled_fork != NO_FORK


cdef int handle_fork(void* unused) except -1:
    global unhandled_fork, handling_fork
    with fork_locks.setdefault(_os.getpid(), _thread.RLock()):
        if unhandled_fork == NO_FORK or handling_fork:  # the second: a callback uses a pool
            return 0
        handling_fork = True
        try:
            for callback in fork_callbacks.copy():
                call_after_fork(callback)
        finally:
            unhandled_fork = NO_FORK
            handling_fork = False
    return 0


cdef void call_after_fork(object callback) noexcept:
    callback()  # an error is printed, as Python does for its own hooks, and the others still run


cdef void note_fork() noexcept nogil:
    global unhandled_fork, handling_fork
    handling_fork = False
    unhandled_fork = FORKED_BY_PYTHON if in_os_fork else FORKED_IN_C
    if not in_os_fork:
        Py_AddPendingCall(handle_fork, NULL)


def _set_in_os_fork(bint inside):
    global in_os_fork
    in_os_fork = inside


def _end_os_fork():
    _set_in_os_fork(False)
    handle_fork(NULL)


at_fork(NULL, NULL, note_fork)
if hasattr(_os, "register_at_fork"):
    _os.register_at_fork(
        before=_partial(_set_in_os_fork, True),
        after_in_parent=_partial(_set_in_os_fork, False),
        after_in_child=_end_os_fork,
    )
