# The runtime for asyncio: the parts that every borrow or wait runs through. The rest is the pool's
# LoopOwner, in Python; pool_core.pyi declares what is asked of it.

from contextlib import suppress as _suppress
from opcode import opmap as _opcodes

from hotpool._errors import WrongLoop

cdef extern from "Python.h":
    bint PyCoro_CheckExact(object obj)

cdef int YIELD_VALUE = _opcodes["YIELD_VALUE"]


@cython.internal
@cython.final
cdef class StartedHook:
    """A hook's awaitable after its first step, whose yield is yet to be passed on."""

    cdef object iterator
    cdef object yielded  # or its result, if that step ended it
    cdef bint ended
    cdef bint passed_on

    def __cinit__(self, awaitable):
        cdef PyObject* result = NULL
        self.iterator = awaitable if PyCoro_CheckExact(awaitable) else awaitable.__await__()
        self.ended = PyIter_Send(self.iterator, None, &result) == PYGEN_RETURN
        self.yielded = adopt(result)

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        return self.send(None)

    def send(self, value):
        if self.ended:
            raise StopIteration(self.yielded)
        if not self.passed_on:
            self.passed_on = True
            return self.yielded
        if value is None and not PyCoro_CheckExact(self.iterator):
            return next(self.iterator)  # an awaitable need not have `send`
        return self.iterator.send(value)

    def throw(self, *error):
        return self.iterator.throw(*error)

    def close(self):
        # A flow that is being closed would take an error for a failed hook, and carry on.
        with _suppress(Exception):
            self.iterator.close()


@cython.internal
@cython.final
cdef class TaskRuntime(Runtime):
    cdef object owner  # a LoopOwner
    cdef LoopWaiters sleepers  # these four change together, under this object's critical section
    cdef object probe  # returns `expected` while the bound loop runs
    cdef object expected
    cdef unsigned long thread

    def __cinit__(self, owner):
        self.has_tasks = True
        self.owner = owner

    cdef int enter(self, object pool, bint to_borrow) except -1:
        cdef bint here
        with cython.critical_section(self):
            probe = self.probe
            expected = self.expected
            here = self.thread == PyThread_get_thread_ident()
        if likely(here and (not to_borrow or probe() is expected)):
            return 0
        binding = self.owner.bind(pool, to_borrow)
        if binding is not None:
            loop, probe, expected = binding
            with cython.critical_section(self):
                sleepers = self.sleepers
            if not here or sleepers.loop is not loop:
                sleepers = LoopWaiters(loop)
            with cython.critical_section(self):
                self.sleepers = sleepers
                self.probe = probe
                self.expected = expected
                self.thread = PyThread_get_thread_ident()
        return 0

    cdef void unbind(self) noexcept:
        with cython.critical_section(self):
            self.thread = 0

    cdef int wake_loop(self) except -1:
        self.owner.wake_loop()
        return 0

    cdef Parker new_parker(self):
        with cython.critical_section(self):
            sleepers = self.sleepers
        if unlikely(sleepers is None):
            raise WrongLoop("the process forked during this call, and the child has no event loop")
        return TaskParker(sleepers)

    cdef int spawn(self, object run, object abort, bint cleans_up) except -1:
        self.owner.spawn(run, abort, cleans_up)
        return 0

    cdef object run_to_end(self, object run, object abort):
        return self.owner.spawn(run, abort, True)

    cdef object join(self, object rest):
        return self.owner.join(rest) if hasattr(rest, "add_done_callback") else rest

    cdef object await_hook(self, object awaitable, int64_t deadline):
        cdef StartedHook hook = StartedHook(awaitable)
        if hook.ended or deadline == 0:  # setting a time-out costs more than most hooks
            return hook
        return self.owner.limit(hook, None if deadline >= UNLIMITED else seconds_until(deadline))

    cdef object call_if_quick(self, object awaitable):
        """An `async def` with no `await` in it is only a function, and needs no task of its own."""
        if not PyCoro_CheckExact(awaitable):
            return NO_OBJECT
        cdef bytes code = awaitable.cr_code.co_code
        cdef Py_ssize_t offset
        for offset in range(0, len(code), 2):
            if <unsigned char>code[offset] == YIELD_VALUE:
                return NO_OBJECT
        return StartedHook(awaitable).yielded

    cdef object yield_now(self):
        return self.owner.yield_now()

    cdef Runtime for_forked_child(self, WaitQueue* parent):
        retain(<PyObject*>self)  # with the parent's loop and tasks, which must not be finalized
        return TaskRuntime(type(self.owner)())
