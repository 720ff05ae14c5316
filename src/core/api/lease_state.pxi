# A lease is one loan. Entering and leaving are C all the way, so a signal handler cannot run
# between the loan's start and the `with` statement's promise to end it.

from hotpool._config.options import check as _check_option
from hotpool._errors import NotBorrowed

cdef extern from "Python.h":
    const int CO_COROUTINE
    bint PyFunction_Check(object obj)
    bint PyExceptionClass_Check(object obj)
    void PyObject_GC_Track(void* obj)
    void PyObject_GC_UnTrack(void* obj)

cdef enum Phase:
    ENDED  # first, so that a lease which no pool made is useless
    UNUSED
    ACQUIRING
    HELD

# A lease that has ended is kept for reuse, which saves a quarter of the time of a `with` loan.
# It needs a GIL, both to guard this variable and to make the reference count mean what it says.
cdef PyObject* spare_lease = NULL


cdef int read_priority(object priority) except? -1:
    if type(priority) is not int and (type(priority) is bool or not hasattr(priority, "__index__")):
        raise TypeError(f"priority must be a whole number; got {priority!r}")
    if not -1_000_000_000 <= priority <= 1_000_000_000:
        raise ValueError(f"priority must be between -10**9 and 10**9; got {priority!r}")
    return priority


cdef object DEFAULT_PRIORITY = 0


cdef inline int read_terms(Terms* terms, object timeout, object priority, bint leased) except -1:
    terms.timeout = POOL_TIMEOUT if timeout is Ellipsis else read_duration(timeout)
    terms.priority = 0 if likely(priority is DEFAULT_PRIORITY) else read_priority(priority)
    terms.leased = leased
    return 0


cdef object read_keep_on(object keep_on):
    """The usual values pass here, since the option's own check takes as long as ten loans."""
    if PyFunction_Check(keep_on) and not (
        keep_on.__code__.co_flags & CO_COROUTINE or keep_on.__dict__  # which may mark it as async
    ):
        return keep_on
    classes = keep_on if type(keep_on) is tuple else (keep_on,)
    for member in <tuple>classes:
        if not PyExceptionClass_Check(member):
            return _check_option("keep_on", keep_on)
    return classes


cdef inline int check_unused(int phase) except -1:
    if unlikely(phase != UNUSED):
        raise LeaseExpired(
            f"this lease {'has ended' if phase == ENDED else 'is already in use'}; "
            "a lease serves one loan, so call pool.lease() for another"
        )
    return 0


cdef object harmful_type(object error_type, object error, object keep_on):
    """The type of the error, or of its first member, that `keep_on` does not cover; or None."""
    cdef bint by_class = type(keep_on) is tuple
    if by_class and issubclass(error_type, keep_on):
        return None
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            if (found := harmful_type(type(member), member, keep_on)) is not None:
                return found
        return None
    return None if not by_class and keep_on(error) else error_type


@cython.internal
@cython.no_gc_clear
@cython.trashcan(True)
cdef class LeaseState:
    cdef object keeper  # None once it is a spare
    cdef PyObject* kept_pool
    cdef object obj  # the key until the loan begins
    cdef object cancel
    cdef object on_exit
    cdef object keep_on  # None for the pool's
    cdef Terms terms
    cdef int64_t serial
    cdef int phase
    cdef bint by_statement
    cdef bint finalized  # a finalizer runs only once, so this lease cannot be used again

    def __init__(self):
        raise TypeError("a lease comes from pool.lease()")

    cdef inline PoolState pool(self):
        return None if self.keeper is None else <PoolState>self.kept_pool

    def __del__(self):
        self.finalized = True
        if unlikely(self.phase == HELD) and not is_mid_fork() and not is_finalizing():
            self.recover()

    cdef int recover(self) except -1:
        """Free the slot of a lease dropped with its loan open. The object may still be in use."""
        cdef PoolState pool = self.pool()
        cdef Ending ending = DETACH
        self.phase = ENDED
        if not self.is_current():
            return 0
        if pool.ledger.fixed:  # the set may not shrink, and only a `with` block is surely over
            ending = RELEASE if self.by_statement else UNLEASE
        elif reference_count(<PyObject*>self.obj) == 2:  # the pool's and the lease's
            ending = DROP
        try:
            info = describe(pool.ledger, self.obj)
        finally:
            give_back(pool, self.obj, self.serial, True, ending, ELSEWHERE)
        if ending == DETACH:
            pool._dropped(self.obj)
        _reports.lease_dropped(pool, info, not pool.ledger.fixed)
        return 0

    cdef bint is_current(self) except -1:
        if is_in_fork_finalizer():
            return False
        return touch_loan(self.pool().ledger, <PyObject*>self.obj, self.serial) == CURRENT

    cdef inline Phase move(self, Phase old, Phase new) noexcept:
        """Change phase if it is `old`, and return what it was."""
        return <Phase>compare_and_swap(&self.phase, old, new)

    cdef inline int start_acquiring(self, bint by_statement) except -1:
        check_unused(self.move(UNUSED, ACQUIRING))
        self.by_statement = by_statement
        return 0

    cdef inline void begin(self, Loan* loan) noexcept:
        self.serial = loan.serial
        self.obj = <object>loan.obj
        self.move(ACQUIRING, HELD)

    cdef inline object end(self, Ending ending, Caller caller):
        """Returns as `give_back` does, or NO_OBJECT if there is no loan to end."""
        if self.move(HELD, ENDED) != HELD:
            return NO_OBJECT
        obj, self.obj = self.obj, None
        cdef PyObject* pool = self.kept_pool
        _keeper = self.keeper  # a spare has none
        if HAS_GIL and not self.finalized:
            self.keep_as_spare()
        return give_back(<PoolState>pool, obj, self.serial, True, ending, caller)

    cdef inline void keep_as_spare(self) noexcept:
        global spare_lease
        self.keeper = None
        if unlikely(
            self.cancel is not None or self.on_exit is not None or self.keep_on is not None
        ):
            self.cancel = self.on_exit = self.keep_on = None
        PyObject_GC_UnTrack(<void*>self)  # or a collection under way might finalize it later
        cdef PyObject* previous = spare_lease
        spare_lease = new_reference(self)
        Py_XDECREF(previous)

    cdef object end_explicitly(self, Caller caller):
        rest = self.end(RELEASE, caller)
        if rest is NO_OBJECT:
            raise NotBorrowed(
                "this lease was already released" if self.phase == ENDED
                else "this lease has not been acquired"
            )
        return rest

    cdef inline object end_block(self, object error_type, object error, Caller caller):
        """Returns as `end` does."""
        if likely(error_type is None):
            return self.end(RELEASE, caller)
        return self.end_failed_block(error_type, error, caller)

    cdef object end_failed_block(self, object error_type, object error, Caller caller):
        cdef PoolState pool = self.pool()
        if self.phase != HELD:
            return NO_OBJECT
        try:
            keep_on = pool.shared["config"].keep_on if self.keep_on is None else self.keep_on
            harmful = harmful_type(error_type, error, keep_on)
            destroys = harmful is not None and not pool.ledger.fixed and self.is_current()
        except BaseException as failure:
            self.end(FAIL_BLOCK, MOVES_ON if caller == AWAITS else caller)
            if not isinstance(failure, Exception):
                raise
            _reports.hook_failed(pool, "keep_on", failure)
            return None
        rest = self.end(RELEASE if harmful is None else FAIL_BLOCK, caller)
        if destroys and not is_finalizing():
            _reports.destroyed_by_exception(pool, pool.reported, harmful)
        return rest

    @classmethod
    def __class_getitem__(cls, arguments):
        return Py_GenericAlias(cls, arguments)

    def __reduce__(self):
        raise TypeError("a lease stands for one loan, so it cannot be copied or pickled")

    def __repr__(self):
        phase = ("ended", "unused", "acquiring", "held")[self.phase]
        place = "" if self.phase == ENDED else f" on pool {self.pool().name!r}"
        return f"<{type(self).__name__}{place}, {phase}>"
