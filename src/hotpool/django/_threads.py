"""Takes back the connections of a thread that ends without closing them.

Django's wrapper is in reference cycles, so by itself it would keep its loan until a collection.
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

_local = threading.local()


class _Wrappers:
    """Those that one thread made. Only that thread's locals refer to this."""

    def __init__(self) -> None:
        self.members: weakref.WeakSet[Any] = weakref.WeakSet()
        weakref.finalize(self, _end_loans, self.members, os.getpid()).atexit = False


def end_loan_with_thread(wrapper: Any) -> None:
    if not hasattr(_local, "wrappers"):
        _local.wrappers = _Wrappers()
    _local.wrappers.members.add(wrapper)


def _end_loans(wrappers: weakref.WeakSet[Any], pid: int) -> None:
    if pid != os.getpid():  # a fork ends the other threads, whose loans go on in the parent
        return
    for wrapper in list(wrappers):
        if not wrapper.allow_thread_sharing:  # or another thread may be using it
            wrapper._end_loan()
