# What every kind of pool has: its ledger, its hooks, and the methods that never wait.

import sys as _sys

from hotpool._errors import LeaseExpired, NotBorrowed, PoolClosed, PoolError

cdef extern from "Python.h":
    object Py_GenericAlias(object origin, object arguments)
    ctypedef struct PyMethodDef
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    object PyDescr_NewMethod(PyTypeObject* owner, PyMethodDef* method)

cdef object is_finalizing = _sys.is_finalizing  # a module's globals may be gone by then


def own_fast_methods(type cls not None):
    """Class decorator. CPython specialises a call to a C method only on an instance of the very
    class that defines it, so this defines the inherited ones again."""
    if not issubclass(cls, PoolCore):
        raise TypeError(f"{cls.__name__} is not a pool")
    for name in ("borrow", "release", "lease"):
        method = getattr(cls, name)
        if type(method) is type(list.append) and issubclass(cls, method.__objclass__):
            setattr(cls, name, PyDescr_NewMethod(
                <PyTypeObject*>cls, (<PyMethodDescrObject*>method).d_method
            ))
    return cls


@cython.no_gc_clear
cdef class PoolCore:
    """The compiled part of a pool. Use the classes that `hotpool` exports."""

    # Each of the four final subclasses adds a field, `own_layout`: Python builds an instance from
    # its largest base, and refuses a class that mixes two of them.

    cdef Ledger* ledger
    cdef Runtime runtime
    cdef bint listening
    cdef bint decorates  # a borrow has more to do than hand out the object
    cdef object create
    cdef object activate
    cdef object validate
    cdef object passivate
    cdef object destroy
    cdef object abandon
    cdef Custody custody
    cdef object current_config  # read and replaced under the ledger's lock
    cdef dict latest  # what threads replace while others read it
    cdef object reports  # the modules hotpool._observe.reports and hotpool._observe.stats
    cdef object stats_module
    cdef readonly object _state
    cdef object taken_back
    cdef Site built_at
    cdef readonly str name
    cdef object __weakref__

    def __cinit__(self):
        self.custody = new_ledger()
        self.ledger = <Ledger*>self.custody.records
        self.runtime = THREADS
        self.latest = {"create_error": (None, 0), "listeners": (), "guard_class": (None, None)}

    def _open(self, str name not None, tuple hooks not None, config, state, reports, stats):
        with cython.critical_section(self):
            first = self.name is None
            if first:
                self.name = name
        if not first:
            raise PoolError(f"pool {self.name!r} is already initialised; use configure()")
        self.create, self.activate, self.validate, self.passivate = hooks[:4]
        self.destroy, self.abandon = hooks[4:]
        self.reports = reports
        self.stats_module = stats
        self._state = state
        self.built_at = current_site()
        self.taken_back = state.taken_back
        self.ledger.keyed = isinstance(self, (KeyedThreadCore, KeyedAsyncCore))
        self._swap_config(None, config)
        self.ledger.closed = False
        enrol(live_pools, self)

    def __del__(self):
        # Nothing can reach the pool any more, so this is the last chance to destroy its objects.
        if self.ledger == NULL:
            return
        if is_mid_fork():
            self.custody.records = NULL
            retain(<PyObject*>self.runtime)
        elif self.ledger.started and not self.ledger.closed and not is_finalizing():
            self.runtime.see_through(Closing.__new__(Closing, self))

    @classmethod
    def __class_getitem__(cls, arguments):
        return Py_GenericAlias(cls, arguments)

    cdef int check_initialised(self) except -1:
        check_for_fork()
        if self.current_config is None:
            raise PoolError(f"{type(self).__name__}.__init__() has not been called on this pool")
        return 0

    cdef int check_open(self) except -1:
        check_for_fork()
        if self.ledger.closed:
            self.check_initialised()
            raise PoolClosed(f"pool {self.name!r} is closed")
        return 0

    cdef int enter(self) except -1:
        self.check_open()
        return self.runtime.enter(self, True)

    cdef Bucket* pin(self, object key) except NULL:
        return pin_key(self.ledger, key, True) if self.ledger.keyed else &self.ledger.root

    cdef int start(self, Bucket* warmed) except -1:
        """Start maintenance, at the first use."""
        cdef Ledger* ledger = self.ledger
        if not ledger.started and not ledger.closed:
            self._start_maintenance()
            set_switch(ledger, &ledger.started, True)
        elif warmed != NULL:
            lock(ledger)
            note_shortage(warmed)
            unlock(ledger)
        return after_transition(self, ledger)

    cdef int64_t read_count(self, int which) noexcept:
        lock(self.ledger)
        cdef int64_t value = self.ledger.root.counts[which]
        if which == BORROWED:
            value = loans_out(&self.ledger.root)
        unlock(self.ledger)
        return value

    cdef void refresh_flags(self) noexcept:
        """Needs the lock held."""
        self.ledger.clock.always_exact = self.listening
        self.ledger.clock.tick = 0
        self.decorates = (
            self.listening or self.ledger.settings.track_borrows or self.ledger.settings.guard
        )

    @property
    def config(self):
        """The pool's current PoolConfig."""
        self.check_initialised()
        lock(self.ledger)
        config = self.current_config
        unlock(self.ledger)
        return config

    @property
    def num_idle(self):
        """Objects waiting to be lent."""
        return self.read_count(IDLE_OBJECTS)

    @property
    def num_active(self):
        """Objects on loan."""
        return self.read_count(BORROWED)

    @property
    def num_waiting(self):
        """Borrowers in the queue."""
        return self.read_count(WAITING)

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
        """What `create` raised, if its latest call failed; otherwise None."""
        return self.latest["create_error"][0]

    def detach(self, obj, /):
        """Free a lent object's slot and leave the object, undestroyed, with the caller."""
        if self.ledger.fixed:
            raise PoolError(f"pool {self.name!r} is a fixed set, so its objects cannot be detached")
        give_back(self, obj, 0, False, DETACH, MOVES_ON)
        self.runtime.stir()

    def touch(self, obj, /):
        """Mark a loan as still in use, which restarts `leak_after` and `abandon_after`."""
        cdef int64_t serial = 0
        if is_guard_of(self, obj):
            obj, serial = (<Guard>obj).obj, (<Guard>obj).serial
        cdef Outcome outcome = touch_loan(self.ledger, <PyObject*>obj, serial)
        if outcome != ENDED and not is_excused(self, obj, outcome, False):
            raise not_borrowed(self, obj, outcome)

    def pause(self):
        """Hold borrowers back, and stop refilling, until `resume`. Returns carry on."""
        set_switch(self.ledger, &self.ledger.paused, True)

    def resume(self):
        """Serve borrowers again after `pause`."""
        set_switch(self.ledger, &self.ledger.paused, False)
        after_transition(self, self.ledger)
        self.runtime.stir()

    def info(self, obj, /):
        """The ObjectInfo of one of the pool's objects."""
        if is_guard_of(self, obj):
            obj = (<Guard>obj).obj
        info = describe_slot(self, self.ledger, <PyObject*>obj)
        if info is None:
            raise not_borrowed(self, obj, UNKNOWN_OBJECT)
        return info

    # For the Python layer

    def _swap_config(self, old, new):
        """Replace the configuration, unless another thread has replaced `old` first."""
        cdef Settings settings
        cdef Ledger* ledger = self.ledger
        read_settings(self, new, &settings)
        lock(ledger)
        current = self.current_config is old
        if current:
            self.current_config = new  # the caller still holds the old one, so none is freed
            ledger.has_shrunk |= (
                settings.total.max_size < ledger.settings.total.max_size
                or settings.per_key.max_size < ledger.settings.per_key.max_size
            )
            ledger.settings = settings
            self.refresh_flags()
            reconsider(ledger)
        unlock(ledger)
        after_transition(self, ledger)
        self.runtime.stir()
        return current

    def _detached(self, obj):
        """For a subclass that keeps a record of each object: `destroy` will not see this one."""

    def _trim(self):
        """Destroy the idle objects that a smaller max_size has no room for."""
        if is_oversize(&self.ledger.root):
            self.runtime.see_through(Trim.__new__(Trim, self))

    def _swap_listeners(self, tuple old not None, tuple new not None):
        """Replace the listeners, unless another thread has replaced `old` first."""
        with cython.critical_section(self):
            current = self.latest["listeners"] is old
            if current:
                self.latest["listeners"] = new
                self.listening = len(new) > 0
        lock(self.ledger)
        self.refresh_flags()
        unlock(self.ledger)
        return current

    def _listeners(self):
        return self.latest["listeners"]

    def _adopt(self, objects):
        """Make this a pool over a fixed set. False if an object is given twice."""
        cdef Claim claim
        self.check_open()
        self.ledger.fixed = True
        for obj in objects:
            memset(&claim, 0, sizeof(Claim))
            claim.bucket = &self.ledger.root
            if self.ledger.keyed or not reserve_stock(&claim, False):
                return False
            if register(&claim, <PyObject*>obj, 0) != ADMITTED:
                forfeit(&claim, False)
                return False
            finish_return(self, &claim, None)
        return True

    def _snapshot(self, *key):
        cdef Ledger* ledger = self.ledger
        self.check_initialised()
        if not key:
            return snapshot(self, ledger, &ledger.root)
        cdef Bucket* bucket = pin_key(ledger, key[0], False)
        try:
            return snapshot(self, ledger, bucket)
        finally:
            if bucket != NULL:
                change_pins(bucket, -1)
                after_transition(self, ledger)

    def _objects(self):
        return list_table(self.ledger, &self.ledger.slots)

    def _describe(self, obj):
        return describe_slot(self, self.ledger, <PyObject*>obj)

    def _oldest_loans(self, size_t most):
        return describe_loans(self, self.ledger, most)

    def _build_stack(self):
        return () if self.built_at is None else self.built_at.frames()

    def _is_started(self):
        return self.ledger.started

    def _keys(self):
        return list_table(self.ledger, &self.ledger.keys)

    def _sweep(self, bint whole):
        return Sweep.__new__(Sweep, self).run(whole)

    def _refill(self):
        return Refill.__new__(Refill, self).run()

    def _shed(self, int64_t most):
        return clearing(self, NO_OBJECT, LOW_MEMORY, most)

    def _retire(self):
        retire(self.ledger)
        return clearing(self, NO_OBJECT, RETIRED)

    def _advance_clock(self, double seconds):
        """Age every object and loan, for tests. Deadlines are not affected."""
        lock(self.ledger)
        self.ledger.clock.skew += <int64_t>(min(max(seconds, 0), 1e9) * 1e9)
        self.ledger.clock.tick = 0
        unlock(self.ledger)


cdef int64_t read_amount(object n) except -1:
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"n must be a whole number of objects; got {n!r}")
    if n < 0:
        raise ValueError(f"n must be 0 or more; got {n!r}")
    return read_limit(n.__index__())


cdef object filling(PoolCore pool, object key, object n):
    """The flow of `add`, or with an `n` of NO_OBJECT that of `prepare`."""
    cdef int64_t wanted = UNLIMITED if n is NO_OBJECT else read_amount(n)
    return Fill.__new__(Fill, pool).run(key, wanted, n is NO_OBJECT)


cdef object closing(PoolCore pool, object timeout):
    pool.check_initialised()
    return Closing.__new__(Closing, pool).run(read_duration(timeout))
