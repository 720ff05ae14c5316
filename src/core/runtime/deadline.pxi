# How a hook learns how much time it has.

import contextvars as _contextvars

cdef extern from "Python.h":
    object PyContextVar_Set(object variable, object value)
    int PyContextVar_Reset(object variable, object token) except -1

cdef object hook_deadline = _contextvars.ContextVar("hotpool.hook_deadline", default=None)


def time_left():
    """Inside a hook, the seconds that it has left; None if there is no limit."""
    deadline = hook_deadline.get()
    return None if deadline is None else max(seconds_until(deadline), 0.001)


cdef object publish_deadline(int64_t deadline):
    """Set what `time_left` goes by. Returns the token for `withdraw_deadline`."""
    return PyContextVar_Set(hook_deadline, deadline if 0 < deadline < UNLIMITED else None)


cdef int withdraw_deadline(object token) except -1:
    return PyContextVar_Reset(hook_deadline, token)
