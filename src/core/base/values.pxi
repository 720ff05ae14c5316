# From Python's numbers to the core's.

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
