# What every kind of pool has: the methods that never wait, and those for the Python layer.
# pool_core.pyi describes the parameters of the public ones, for editors and for the manual.

@cython.no_gc_clear
cdef class PoolCore(PoolState):
    """The compiled part of a pool. Use the classes that `hotpool` exports."""

    # Each of the four final subclasses adds a field, `own_layout`: Python builds an instance from
    # its largest base, and refuses a class that mixes two of them.

    cdef Site built_at
    cdef object __weakref__

    def _open(self, str name not None, tuple hooks not None, config, state, reclaimed, loop_owner,
              bint keyed, list members):
        """`loop_owner` is None for threads, and `members` unless it is a fixed set."""
        cdef Reservation reservation
        with cython.critical_section(self):
            first = self.name is None
            if first:
                self.name = name
        if not first:
            raise PoolError(f"pool {self.name!r} is already initialised; use configure()")
        self.create, self.activate, self.validate, self.passivate = hooks[:4]
        self.destroy, self.abandon = hooks[4:]
        self._state = state
        self._reclaimed = reclaimed
        self.built_at = current_site()
        if loop_owner is not None:
            self.runtime = TaskRuntime(loop_owner)
        self._swap_config(None, config)
        open_ledger(self.ledger, keyed, members is not None)
        for obj in members or ():
            memset(&reservation, 0, sizeof(Reservation))
            pin_for(&reservation, self.ledger, NO_OBJECT, False)
            reserve_to_fill(&reservation, False)
            if not reservation.permit or register(&reservation, <PyObject*>obj, NULL, 0):
                raise MemoryError
            make_idle(&reservation)
        add_member(self)

    def __del__(self):
        # Nothing can reach the pool any more, so this is the last chance to destroy its objects.
        if self.ledger == NULL:
            return
        if is_mid_fork():
            self.ledger_owner.records = NULL
            retain(<PyObject*>self.runtime)
        elif self.ledger.started and not self.ledger.closed and not is_finalizing():
            self.runtime.run_to_end(_partial(close_pool, self, 0), None)

    def __dealloc__(self):
        remove_member(self)

    @classmethod
    def __class_getitem__(cls, arguments):
        return Py_GenericAlias(cls, arguments)

    @property
    def config(self):
        """The pool's current options."""
        check_initialised(self)
        return self.shared["config"]

    @property
    def num_idle(self):
        """The number of objects that are waiting to be lent."""
        return read_count(self.ledger, NUM_IDLE)

    @property
    def num_active(self):
        """The number of objects on loan."""
        return read_count(self.ledger, NUM_BORROWED)

    @property
    def num_waiting(self):
        """The number of borrowers in the queue."""
        return read_count(self.ledger, NUM_WAITING)

    @property
    def closed(self):
        """Whether `close` has been called."""
        return self.ledger.closed

    @property
    def paused(self):
        """Whether borrowers are being held back by `pause`."""
        return self.ledger.paused

    @property
    def last_create_error(self):
        """A copy of what `create` raised, if its latest call failed; otherwise None."""
        return self.shared["create_error"]

    def detach(self, obj, /):
        """Free a lent object's slot and leave the object, undestroyed, with the caller."""
        if self.ledger.fixed:
            raise PoolError(f"pool {self.name!r} is a fixed set, so its objects cannot be detached")
        give_back(self, obj, 0, False, DETACH, ELSEWHERE)

    def touch(self, obj, /):
        """Mark a loan as still in use, which restarts `leak_after` and `abandon_after`."""
        cdef int64_t serial = 0
        if is_guard_of(self, obj):
            obj, serial = (<Guard>obj).obj, (<Guard>obj).serial
        cdef LoanStatus status = touch_loan(self.ledger, <PyObject*>obj, serial)
        if status != CURRENT and not was_ended_for_holder(self, obj, status, False):
            raise not_borrowed(self, obj, status)

    def pause(self):
        """Hold borrowers back, and stop refilling, until `resume`. Returns carry on."""
        set_switch(self.ledger, &self.ledger.paused, True)

    def resume(self):
        """Serve borrowers again after `pause`."""
        set_switch(self.ledger, &self.ledger.paused, False)
        after_transition(self, self.ledger)
        self.runtime.wake_loop()

    def info(self, obj, /):
        """Describe one of the pool's objects."""
        if is_guard_of(self, obj):
            obj = (<Guard>obj).obj
        if (info := describe(self.ledger, obj)) is None:
            raise not_borrowed(self, obj, UNKNOWN_OBJECT)
        return info

    # For the Python layer

    def _swap_config(self, old, new):
        """Replace the configuration, unless another thread has replaced `old` first."""
        cdef Settings settings
        cdef Ledger* ledger = self.ledger
        read_settings(self, new, &settings)
        with cython.critical_section(self):
            current = self.shared["config"] is old
            if current:
                self.shared["config"] = new  # the caller still holds the old one, so none is freed
                apply_settings(ledger, &settings)
                self.has_extras = self.has_listeners or settings.track_borrows or settings.guard
        after_transition(self, ledger)
        self.runtime.wake_loop()
        return current

    def _swap_listeners(self, tuple old not None, tuple new not None):
        """Replace the listeners, unless another thread has replaced `old` first."""
        cdef Settings* settings = &self.ledger.settings
        with cython.critical_section(self):
            current = self.shared["listeners"] is old
            if current:
                self.shared["listeners"] = new
                self.has_listeners = len(new) > 0
                self.has_extras = self.has_listeners or settings.track_borrows or settings.guard
                set_exact_timing(self.ledger, self.has_listeners)
        return current

    def _listeners(self):
        return self.shared["listeners"]

    def _stats(self, key=NO_OBJECT):
        check_initialised(self)
        cdef Ledger* ledger = self.ledger
        cdef SubPool* subpool = pin_key(ledger, key, False)
        try:
            return stats_of(subpool)
        finally:
            if subpool != NULL and subpool.root != NULL:
                change_pins(subpool, -1)
                after_transition(self, ledger)

    def _list(self, bint keys):
        return list_table(self.ledger, keys)

    def _describe(self, obj):
        return describe(self.ledger, obj)

    def _oldest_loans(self, size_t most):
        return describe_oldest_loans(self.ledger, most)

    def _build_stack(self):
        return () if self.built_at is None else self.built_at.frames()

    def _is_started(self):
        return self.ledger.started

    def _is_empty(self):
        return read_count(self.ledger, NUM_PLACES) == 0

    def _trim(self):
        """Destroy the idle objects that a smaller max_size has no room for."""
        if self.ledger.has_shrunk:
            self.runtime.run_to_end(_partial(clear_idle, self, NO_OBJECT, OVER_MAX_SIZE), None)

    def _sweep(self, bint resume=False):
        return sweep(self, resume)

    def _sweep_loans(self, bint resume=False):
        return sweep_loans(self, False, resume)

    def _refill(self):
        return refill(self, UNLIMITED)

    def _destroy_marked(self):
        return destroy_marked(self)

    def _shed(self, int64_t most):
        return clear_idle(self, NO_OBJECT, LOW_MEMORY, most)

    def _give_up_idle(self, int64_t most):
        return clear_idle(self, NO_OBJECT, OWED_TO_BUDGET, most)

    def _give_up_on_return(self, int64_t objects):
        set_owed(self.ledger, max(objects, 0) * (not self.ledger.fixed))

    def _longest_idle(self):
        cdef int64_t idle_for = longest_idle(self.ledger)
        return None if idle_for < 0 else idle_for * 1e-9

    def _held_back_keys(self):
        return list_held_back(self.ledger)

    def _allow_creates(self, key=NO_OBJECT):
        cdef Ledger* ledger = self.ledger
        cdef SubPool* subpool = pin_key(ledger, key, False)
        if subpool != NULL:  # or else nobody waits for it, and a newcomer will ask anyway
            allow_creates(subpool)
            change_pins(subpool, -1)
        after_transition(self, ledger)
        self.runtime.wake_loop()

    def _retire(self):
        return retire_all(self, NO_OBJECT)

    def _outdate(self):
        """As `retire_all`, but the idle objects are destroyed only when they are next met."""
        retire_key(self, NO_OBJECT)

    def _advance_clock(self, double seconds):
        """Age every object, loan and waiter, for tests. Deadlines are not affected."""
        advance_clock(self.ledger, <int64_t>(min(max(seconds, 0), 1e9) * 1e9))
        after_transition(self, self.ledger)
        self.runtime.wake_loop()


cdef object start_fill(PoolState pool, object key, object n):
    """The flow of `add`, or with an `n` of NO_OBJECT that of `prepare`."""
    if n is NO_OBJECT:
        return fill_key(pool, key, UNLIMITED, True)
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"n must be a whole number of objects; got {n!r}")
    if n < 0:
        raise ValueError(f"n must be 0 or more; got {n!r}")
    return fill_key(pool, key, read_limit(n.__index__()), False)


cdef object end_fill(tuple result):
    if result[1] is not None:
        raise result[1]
    return result[0]
