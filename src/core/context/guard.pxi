# guard=True: a proxy that acts like the object until its loan ends.
# Each type of object gets a proxy class with just the special methods that the type has, so that
# `callable`, `iter` and the abstract base classes say the same of both.

from cpython.buffer cimport PyObject_CheckBuffer, PyObject_GetBuffer

from weakref import WeakKeyDictionary as _WeakKeyDictionary

from hotpool._errors import LeaseExpired

cdef tuple OPERATORS = (
    "add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "divmod", "pow", "lshift",
    "rshift", "and", "or", "xor",
)
cdef tuple SPECIAL_METHODS = tuple([
    f"__{name}__"
    for name in (
        "str bytes format dir bool len length_hint contains getitem setitem delitem iter next "
        "reversed call enter exit aenter aexit await aiter anext lt le gt ge neg pos abs invert "
        "int float complex index round trunc floor ceil fspath copy deepcopy reduce_ex"
    ).split() + [f"{form}{operator}" for operator in OPERATORS for form in ("", "r", "i")]
])

cdef object guard_classes = _WeakKeyDictionary()


@cython.internal
cdef class Guard:
    cdef PoolState pool
    cdef object obj
    cdef int64_t serial
    cdef bint detached  # the object is the holder's for good
    cdef object __weakref__

    cdef inline bint is_live(self) noexcept:
        return self.detached or (
            self.pool is not None
            and touch_loan(self.pool.ledger, <PyObject*>self.obj, self.serial) == CURRENT
        )

    cdef inline object target(self):
        if unlikely(not self.is_live()):
            pool_name = None if self.pool is None else self.pool.name
            raise LeaseExpired(
                f"this {type(self.obj).__name__} from pool {pool_name!r} was used after its "
                "loan had ended"
            )
        return self.obj

    def __getattribute__(self, name):
        if name == "__class__":  # `isinstance` must not raise, nor count as a use
            return self.obj.__class__
        return getattr(self.target(), name)

    def __setattr__(self, name, value):
        setattr(self.target(), name, value)

    def __delattr__(self, name):
        delattr(self.target(), name)

    def __repr__(self):
        return repr(self.obj) if self.is_live() else f"<ended loan of a {type(self.obj).__name__}>"


@cython.internal
cdef class BufferGuard(Guard):
    def __getbuffer__(self, Py_buffer* view, int flags):
        PyObject_GetBuffer(self.target(), view, flags)


cdef inline bint is_guard_of(PoolState pool, object obj) noexcept:
    return isinstance(obj, Guard) and (<Guard>obj).pool is pool


cdef object forwarder(str name):
    @cython.binding(True)
    def forward(Guard guard not None, /, *arguments, **keywords):
        obj = guard.target()
        if not name.endswith(("call__", "setitem__")):  # those may keep what they are given
            arguments = [(<Guard>it).target() if isinstance(it, Guard) else it for it in arguments]
        result = getattr(type(obj), name)(obj, *arguments, **keywords)
        if name == "__aenter__":
            return _await_guarded(guard, result)
        return guard if result is obj and name in RETURN_THEMSELVES else result

    return forward


cdef frozenset RETURN_THEMSELVES = frozenset(
    ["__enter__", "__iter__", "__aiter__"] + [f"__i{operator}__" for operator in OPERATORS]
)


async def _await_guarded(Guard guard, object awaitable):
    result = await awaitable
    return guard if result is guard.obj else result


cdef object guard_class_for(object obj):
    cls = type(obj)
    try:
        return guard_classes[cls]
    except KeyError:
        pass
    members = {"__slots__": (), "__module__": "hotpool"}
    for name in SPECIAL_METHODS + ("__eq__", "__ne__", "__hash__"):
        # Not `hasattr`, which would find the metaclass's `__call__` and `__or__`.
        owners = [base for base in cls.__mro__ if name in vars(base)]
        if owners and (owners[0] is not object or name not in ("__eq__", "__ne__", "__hash__")):
            members[name] = None if vars(owners[0])[name] is None else forwarder(name)
    base = BufferGuard if PyObject_CheckBuffer(obj) else Guard
    guard_classes[cls] = made = type(f"Guarded[{cls.__name__}]", (base,), members)
    return made


cdef object new_guard(PoolState pool, object obj, int64_t serial):
    cls, made = <tuple>pool.shared["guard_class"]
    if cls is not type(obj):
        made = guard_class_for(obj)
        pool.shared["guard_class"] = (type(obj), made)
    cdef Guard guard = made.__new__(made)
    guard.pool = pool
    guard.obj = obj
    guard.serial = serial
    return guard
