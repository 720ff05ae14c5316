# Events for listeners.

@cython.final
@cython.freelist(4)
cdef class PoolEvent:
    """Something that happened in a pool, as given to a listener."""

    cdef readonly str kind
    cdef readonly str pool_name
    cdef readonly object key
    cdef readonly double duration
    cdef readonly str reason
    cdef readonly object error

    def __repr__(self):
        # A key or an error's text may hold a password.
        key, error = [
            None if value is None else f"<{type(value).__name__}>"
            for value in (self.key, self.error)
        ]
        return (
            f"PoolEvent(kind={self.kind!r}, pool_name={self.pool_name!r}, key={key}, "
            f"duration={self.duration!r}, reason={self.reason!r}, error={error})"
        )


cdef inline object key_or_none(PyObject* key):
    return None if key == NULL else <object>key


cdef inline int emit(PoolCore pool, str kind, PyObject* key, int64_t duration, str reason,
                     object error) except -1:
    if unlikely(pool.listening):
        tell_listeners(pool, kind, key_or_none(key), duration, reason, error)
    return 0


cdef int tell_listeners(PoolCore pool, str kind, object key, int64_t duration, str reason,
                        object error) except -1:
    cdef PoolEvent event = PoolEvent.__new__(PoolEvent)
    event.kind = kind
    event.pool_name = pool.name
    event.key = key
    event.duration = duration * 1e-9
    event.reason = reason
    event.error = error
    for listener in <tuple>pool.latest["listeners"]:
        try:
            result = listener(event)
            if unlikely(is_awaitable(result)) and isinstance(result, _Coroutine):
                result.close()
                raise pool.reports.NotAwaited("a listener is never awaited, so it cannot be async")
        except Exception as failure:
            pool.reports.hook_failed(pool, "listener", failure)
    return 0
