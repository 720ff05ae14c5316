# The runtime for asyncio: the parts that every borrow or wait runs through.
# hotpool._asyncio.loop_owner has the rest, and is imported with the first async pool.

from contextlib import suppress as _suppress

from hotpool._errors import WrongLoop

cdef extern from "Python.h":
    bint PyCoro_CheckExact(object obj)


@cython.internal
@cython.final
cdef class Resumed:
    """A hook's awaitable, which may have taken a first step whose yield is yet to be passed on."""

    cdef object iterator
    cdef object yielded
    cdef bint passed_on

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        return self.send(None)

    def send(self, value):
        if self.passed_on:
            if value is None and not PyCoro_CheckExact(self.iterator):
                return next(self.iterator)  # an awaitable need not have `send`
            return self.iterator.send(value)
        self.passed_on = True
        return self.yielded

    def throw(self, *error):
        return self.iterator.throw(*error)

    def close(self):
        # A flow that is being closed would take an error for a failed hook, and carry on.
        with _suppress(Exception):
            self.iterator.close()


cdef Resumed closable(object awaitable):
    cdef Resumed whole = Resumed.__new__(Resumed)
    whole.iterator = awaitable if PyCoro_CheckExact(awaitable) else awaitable.__await__()
    whole.passed_on = True
    return whole


cdef bint finish_at_once(Resumed hook) except -1:
    """Take the first step. Most hooks end there, with `yielded` as their result."""
    cdef PyObject* result = NULL
    cdef bint finished = PyIter_Send(hook.iterator, None, &result) == PYGEN_RETURN
    hook.yielded = adopt(result)
    hook.passed_on = False
    return finished


cdef object join_task(object rest):
    """Returns what to await for a coroutine, or for a task that must outlive a cancellation."""
    if not hasattr(rest, "add_done_callback"):
        return rest
    from hotpool._asyncio.loop_owner import join

    return join(rest)


@cython.internal
@cython.final
cdef class TaskRuntime(Runtime):
    cdef object home  # a hotpool._asyncio.loop_owner.Home
    cdef Dormitory dormitory  # these four change together, under this object's critical section
    cdef object probe  # returns `expected` while the bound loop runs
    cdef object expected
    cdef unsigned long thread

    def __cinit__(self):
        from hotpool._asyncio.loop_owner import Home

        self.awaits = True
        self.home = Home()

    cdef int enter(self, PoolCore pool, bint to_borrow) except -1:
        cdef bint here
        with cython.critical_section(self):
            probe = self.probe
            expected = self.expected
            here = self.thread == PyThread_get_thread_ident()
        if likely(here and (not to_borrow or probe() is expected)):
            return 0
        binding = self.home.bind(pool, to_borrow)
        if binding is not None:
            probe, expected = binding.probe()
            with cython.critical_section(self):
                dormitory = self.dormitory
            if not here or dormitory.loop is not binding.loop:
                dormitory = Dormitory(binding.loop)
            with cython.critical_section(self):
                self.dormitory = dormitory
                self.probe = probe
                self.expected = expected
                self.thread = PyThread_get_thread_ident()
        return 0

    cdef void unbind(self) noexcept:
        with cython.critical_section(self):
            self.thread = 0

    cdef int stir(self) except -1:
        self.home.stir()
        return 0

    cdef Parker new_parker(self):
        with cython.critical_section(self):
            dormitory = self.dormitory
        if unlikely(dormitory is None):
            raise WrongLoop("the process forked during this call, and the child has no event loop")
        return dormitory.new_parker()

    cdef object spawn(self, Errand errand):
        # One that must first destroy the object it replaces counts as cleaning up.
        return self.home.spawn(errand, errand.claim.slot != NULL)

    cdef object see_through(self, Errand errand):
        return self.home.spawn(errand, True)

    cdef object bound(self, object awaitable, int64_t deadline):
        seconds = None if deadline >= UNLIMITED else seconds_until(deadline)
        return self.home.finish(awaitable, seconds)

    cdef object breathe(self):
        return self.home.breathe()
