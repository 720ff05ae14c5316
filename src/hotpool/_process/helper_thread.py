"""A call on a thread of its own, where no signal handler runs."""

import _thread
import threading
from collections.abc import Callable


def call_on_helper_thread(function: Callable[[], object]) -> None:
    """Wait for the call, and raise what it raises. An interrupt ends the wait but not the call.

    `Thread.start` waits on an Event, whose lock an interrupt can leave held. This waits in C.
    """
    errors: list[BaseException] = []
    ended = threading.Lock()
    ended.acquire()

    def call() -> None:
        try:
            function()
        except BaseException as error:
            errors.append(error)
        ended.release()

    _thread.start_new_thread(call, ())
    ended.acquire()
    if errors:
        raise errors.pop()
