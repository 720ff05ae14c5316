# The entry points of the pools for threads.

cdef inline object borrow_bare(PoolState pool, object key, object timeout, object cancel,
                               object priority):
    cdef Terms terms
    cdef Loan loan
    read_terms(&terms, timeout, priority, False)
    return acquire(pool, key, &terms, cancel, &loan)


@cython.no_gc_clear
cdef class ThreadCore(PoolCore):
    """The methods that plain and keyed threaded pools share."""

    def release(self, obj, /):
        """Give back an object that `borrow` returned."""
        give_back(self, obj, 0, False, RELEASE, MOVES_ON)

    def invalidate(self, obj, /):
        """Destroy a lent object and free its slot. Allowed inside a `with` block."""
        give_back(self, obj, 0, False, INVALIDATE, MOVES_ON)

    def evict(self):
        """Run one whole maintenance pass now."""
        drive(evict(self))

    def close(self, timeout=0.0):
        """Refuse borrowers and destroy the objects, the lent ones as they come back."""
        return self._close(timeout) or warn_of_loans(self)

    def _close(self, timeout=0.0):
        """For an owner that expects loans to be out, and so wants no warning."""
        check_initialised(self)
        return drive(close_pool(self, read_duration(timeout)))


@cython.no_gc_clear
cdef class PlainThreadCore(ThreadCore):
    """The compiled part of Pool and SoftPool."""

    cdef void* own_layout

    def borrow(self, timeout=..., *, cancel=None, priority=0):
        """Take an object, to be given back with `release`."""
        obj = borrow_bare(self, None, timeout, cancel, priority)
        if unlikely(type(obj) is Borrow):
            raise (<Borrow>obj).take_error()
        return obj

    def lease(self, timeout=..., *, cancel=None, priority=0, keep_on=None):
        """A one-shot Lease: `with pool.lease() as obj` borrows, and gives back at the end."""
        return new_lease(Lease, self, None, timeout, cancel, priority, keep_on)

    def add(self, n=1):
        """Create up to `n` idle objects now, within the limits, and return how many."""
        return end_fill(drive(start_fill(self, None, n)))

    def prepare(self):
        """Create idle objects now, up to `min_idle`."""
        end_fill(drive(start_fill(self, None, NO_OBJECT)))

    def clear(self):
        """Destroy the idle objects."""
        drive(clear_idle(self, NO_OBJECT, CLEARED))

    def retire_all(self):
        """Destroy the idle objects now, and all that are lent or being made when they return."""
        drive(retire_all(self, NO_OBJECT))


@cython.no_gc_clear
cdef class KeyedThreadCore(ThreadCore):
    """The compiled part of KeyedPool."""

    cdef void* own_layout

    def borrow(self, key, timeout=..., *, cancel=None, priority=0):
        """Take an object for `key`, to be given back with `release`."""
        obj = borrow_bare(self, key, timeout, cancel, priority)
        if unlikely(type(obj) is Borrow):
            raise (<Borrow>obj).take_error()
        return obj

    def lease(self, key, timeout=..., *, cancel=None, priority=0, keep_on=None):
        """A one-shot Lease on an object for `key`, for use in a `with` statement."""
        return new_lease(Lease, self, key, timeout, cancel, priority, keep_on)

    def add(self, key, n=1):
        """Create up to `n` idle objects for `key` now, within the limits, and return how many."""
        return end_fill(drive(start_fill(self, key, n)))

    def prepare(self, key):
        """Fill `key` to `min_idle_per_key`, and keep it there until `clear(key)`."""
        end_fill(drive(start_fill(self, key, NO_OBJECT)))

    def clear(self, key=...):
        """Destroy the idle objects of one key, which is then no longer kept warm, or of all."""
        drive(clear_idle(self, NO_OBJECT if key is Ellipsis else key, CLEARED))

    def retire_all(self, key=...):
        """Destroy the idle objects now, and all that are lent or being made when they return."""
        drive(retire_all(self, NO_OBJECT if key is Ellipsis else key))
