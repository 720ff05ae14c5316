# How a hook learns how much time it has.

import contextvars as _contextvars

cdef object hook_deadline = _contextvars.ContextVar("hotpool.hook_deadline", default=None)


def time_left():
    """Inside a hook, the seconds that it has left; None if there is no limit."""
    deadline = hook_deadline.get()
    return None if deadline is None else max(seconds_until(deadline), 0.001)


cdef object publish_deadline(int64_t deadline):
    """Set what `time_left` goes by. Returns the token that takes it back."""
    return hook_deadline.set(deadline if 0 < deadline < UNLIMITED else None)
