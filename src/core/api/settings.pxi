# From Python values to the ledger's settings.

cdef int64_t read_duration(object seconds) except -1:
    """Nanoseconds, from a checked option or from the `timeout` argument of a method."""
    if seconds is None:
        return UNLIMITED
    if not (type(seconds) is float or type(seconds) is int) or not seconds >= 0:
        from hotpool._config.options import check

        seconds = check("timeout", seconds)  # raises what the option would, or converts
        if seconds is None:
            return UNLIMITED
    if seconds >= UNLIMITED // 1000000000:
        return UNLIMITED
    return max(<int64_t>(<double>seconds * 1e9), <int64_t>(<double>seconds > 0))


cdef int64_t read_limit(object limit) except -1:
    return UNLIMITED if limit is None or limit > UNLIMITED else limit


cdef int read_settings(PoolCore pool, object config, Settings* settings) except -1:
    cdef int activate = 0 if pool.activate is None else ACTIVATE
    cdef int passivate = 0 if pool.passivate is None else PASSIVATE
    cdef bint validates = pool.validate is not None
    settings.total = Limits(read_limit(config.max_size), read_limit(config.max_idle),
                            read_limit(config.min_idle))
    settings.per_key = Limits(read_limit(config.max_size_per_key),
                              read_limit(config.max_idle_per_key),
                              read_limit(config.min_idle_per_key))
    settings.caps_idle = min(settings.total.max_idle, settings.per_key.max_idle) != UNLIMITED
    settings.lifo = config.lifo
    settings.fair = config.fair

    settings.new_steps = VALIDATE_NEW if config.validate_on_create else 0
    settings.stock_steps = settings.new_steps | passivate
    settings.borrow_steps = activate
    if validates and config.validate_on_borrow:
        settings.borrow_steps |= VALIDATE_BORROWED
    settings.return_steps = passivate | (VALIDATE_RETURNED if config.validate_on_return else 0)
    settings.idle_steps = activate | VALIDATE_IDLE | passivate if config.validate_while_idle else 0
    settings.validate_after = read_duration(config.validate_after)
    settings.max_validate_attempts = read_limit(config.max_validate_attempts)

    settings.max_lifetime = read_duration(config.max_lifetime)
    settings.jitter_step = <int64_t>(settings.max_lifetime * <double>config.lifetime_jitter / 65536)
    settings.max_uses = read_limit(config.max_uses)
    settings.hard_idle_timeout = read_duration(config.hard_idle_timeout)
    settings.ages = (
        min(settings.max_lifetime, settings.max_uses, settings.hard_idle_timeout) != UNLIMITED
    )
    settings.idle_timeout = read_duration(config.idle_timeout)
    settings.min_idle_time = read_duration(config.min_idle_time)
    settings.has_policy = config.eviction_policy is not None

    settings.timeout = read_duration(config.timeout)
    settings.max_waiters = read_limit(config.max_waiters)
    settings.max_creating = read_limit(config.max_creating)
    settings.create_in_background = config.create_in_background

    settings.leak_after = read_duration(config.leak_after)
    settings.abandon_after = read_duration(config.abandon_after)
    settings.track_borrows = (
        config.track_borrows or min(settings.leak_after, settings.abandon_after) != UNLIMITED
    )
    settings.guard = config.guard
    return 0
