# From Python's numbers to the core's, and the weak registries of live objects.

from weakref import ref as _weak_reference

from hotpool._config.options import check as _check_option

cdef object NO_OBJECT = object()  # for where None could be a user's object or key
cdef object LONGEST_SECONDS = float(UNLIMITED // 1000000000)


cdef int64_t read_duration(object seconds) except -1:
    """Nanoseconds, from a checked option or from the `timeout` argument of a method."""
    if seconds is not None and not (type(seconds) in (float, int) and seconds >= 0):
        seconds = _check_option("timeout", seconds)  # raises what the option would, or converts
    if seconds is None or seconds >= LONGEST_SECONDS:
        return UNLIMITED
    cdef double nanoseconds = <double>seconds * 1e9
    return max(<int64_t>nanoseconds, nanoseconds > 0)


cdef int64_t read_limit(object limit) except -1:
    return UNLIMITED if limit is None or limit > UNLIMITED else limit


cdef int add_member(dict registry, object member) except -1:
    # Keyed by identity, since a subclass may redefine equality.
    registry[id(member)] = _weak_reference(member)
    return 0


cdef void remove_member(dict registry, object member) noexcept:
    """For the member's `__dealloc__`."""
    registry.pop(id(member), None)


cdef list live_members(dict registry):
    alive = [reference() for reference in registry.copy().values()]
    return [member for member in alive if member is not None]
