# From a PoolConfig to the ledger's settings.

cdef int read_settings(PoolState pool, object config, Settings* settings) except -1:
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

    settings.new_hooks = VALIDATE_NEW if config.validate_on_create else 0
    settings.fill_hooks = settings.new_hooks | passivate
    settings.borrow_hooks = activate
    if validates and config.validate_on_borrow:
        settings.borrow_hooks |= VALIDATE_BORROWED
    settings.return_hooks = passivate | (VALIDATE_RETURNED if config.validate_on_return else 0)
    settings.idle_hooks = activate | VALIDATE_IDLE | passivate if config.validate_while_idle else 0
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
    settings.target_wait = read_duration(config.target_wait)
    settings.reserved = config.reserved
    settings.create_grace = min(read_duration(config.create_grace), UNLIMITED // 2)
    settings.check_timeout = read_duration(config.check_timeout or config.timeout or None)
    settings.create_in_background = config.create_in_background or pool.runtime.has_tasks
    settings.destroy_blocks = pool.destroy is not None and not pool.runtime.has_tasks
    settings.validate_has_deadline = config.create_in_background

    settings.leak_after = read_duration(config.leak_after)
    settings.abandon_after = read_duration(config.abandon_after)
    settings.track_borrows = (
        config.track_borrows or min(settings.leak_after, settings.abandon_after) != UNLIMITED
    )
    settings.guard = config.guard
    return 0
