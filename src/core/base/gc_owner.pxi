# Shows the garbage collector the references that C records hold, so that cycles through a
# pool or a deque are collected.

ctypedef int (*VisitRecords)(void* records, visitproc visit, void* argument) noexcept
ctypedef void (*DropRecords)(void* records) noexcept


@cython.internal
@cython.final
@cython.trashcan(True)
cdef class GcOwner:
    cdef void* records
    cdef VisitRecords visit
    cdef DropRecords drop  # lets go of every reference, leaving the records valid and empty
    cdef object _unused  # makes Cython give the type collector support

    def __dealloc__(self):
        if self.records != NULL:
            self.drop(self.records)
            deallocate(self.records)


cdef int visit_owner(PyObject* owner, visitproc visit, void* argument) noexcept:
    if (<GcOwner>owner).records == NULL:
        return 0
    return (<GcOwner>owner).visit((<GcOwner>owner).records, visit, argument)


cdef int clear_owner(PyObject* owner) noexcept:
    if (<GcOwner>owner).records != NULL:
        (<GcOwner>owner).drop((<GcOwner>owner).records)
    return 0


set_collector_slots(<PyTypeObject*>GcOwner, <void*>visit_owner, <void*>clear_owner)


cdef GcOwner allocate_records(size_t size, VisitRecords visit, DropRecords drop):
    """Zeroed records. The caller sets them up before it allocates any other object."""
    cdef GcOwner owner = GcOwner.__new__(GcOwner)
    owner.visit = visit
    owner.drop = drop
    owner.records = allocate_zeroed(1, size)
    if owner.records == NULL:
        raise MemoryError
    return owner
