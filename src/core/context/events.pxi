# Events for listeners, and errors that have no caller to reach.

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


cdef inline object key_of(SubPool* subpool):
    return None if subpool.key == NULL else <object>subpool.key


cdef inline int emit(PoolState pool, str kind, object key, int64_t duration, str reason,
                     object error) except -1:
    if unlikely(pool.has_listeners):
        tell_listeners(pool, kind, key, duration, reason, error)
    return 0


cdef int tell_listeners(PoolState pool, str kind, object key, int64_t duration, str reason,
                        object error) except -1:
    cdef PoolEvent event = PoolEvent.__new__(PoolEvent)
    event.kind = kind
    event.pool_name = pool.name
    event.key = key
    event.duration = duration * 1e-9
    event.reason = reason
    event.error = error
    for listener in <tuple>pool.shared["listeners"]:
        try:
            result = listener(event)
            if unlikely(is_awaitable(result)) and isinstance(result, _Coroutine):
                result.close()
                raise _reports.NotAwaited("a listener is never awaited, so it cannot be async")
        except Exception as failure:
            _reports.hook_failed(pool, "listener", failure)
    return 0


cdef int report_error(PoolState pool, SubPool* subpool, str source, object error) except -1:
    _reports.hook_failed(pool, source, error)
    return emit(pool, "error", key_of(subpool), 0, source, error)
