# The live pools and deques, which a forked child must find. Being a member keeps nothing alive.

from weakref import ref as _weak_reference

cdef dict member_references = {}  # by identity, since a subclass may redefine equality


cdef int add_member(object member) except -1:
    member_references[id(member)] = _weak_reference(member)
    return 0


cdef void remove_member(object member) noexcept:
    """For the member's `__dealloc__`."""
    member_references.pop(id(member), None)


cdef list live_members(type kind):
    alive = [reference() for reference in member_references.copy().values()]
    return [member for member in alive if isinstance(member, kind)]


cdef void unlock_members() noexcept nogil:
    reset_object_lock(<PyObject*>member_references)


at_fork(NULL, NULL, unlock_members)  # this early, since a child frees members before any hook runs
