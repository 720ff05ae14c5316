# All that the core asks of the Python layer above it. The only other way up is the
# LoopOwner that an async pool gives to its runtime.

@cython.internal
@cython.no_gc_clear
cdef class Upcalls:
    """The pool classes override these methods."""

    cdef readonly object _state  # the Python layer's own share of the pool
    cdef readonly object _reclaimed  # a WeakRegistry of those whose late return is to be ignored
    cdef public object _dropped_objects  # a DroppedObjects, or None while there has been none
    cdef public object _budget_account  # or None; pool_core.pyi declares what is asked of it

    def _start_maintenance(self):
        """The pool is being used for the first time."""

    def _stop_maintenance(self):
        """The pool has closed; or it was closed, and is now empty."""

    def _request_refill(self):
        """Run `_refill` soon, in the background."""

    def _request_destroy(self):
        """Run `_destroy_marked` soon, in the background."""

    def _forked(self):
        """This is a forked child, and the pool has just been emptied."""

    def _detached(self, obj):
        """The object has left the pool without being destroyed."""

    def _dropped(self, obj):
        """The object was detached because its lease was dropped, and is yet to be destroyed."""
