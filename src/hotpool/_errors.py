"""The errors that pools raise, and the copy that a pool keeps of someone else's error."""

import copy
from functools import partial
from typing import Any


class PoolError(Exception):
    """The base class of every error that hotpool defines. All of them can be pickled."""

    __module__ = "hotpool"


class PoolExhausted(PoolError):
    """Nothing was free, and the borrower was not allowed to wait.

    The cause is `timeout=0` or `max_waiters`. The message gives the pool's name, its counts and its
    oldest loan. While `create` is failing, its latest error is the `__cause__`.
    """

    __module__ = "hotpool"

    @property
    def args(self) -> tuple[Any, ...]:
        # The core passes its facts, which are put into words only if someone reads them.
        given: tuple[Any, ...] = vars(BaseException)["args"].__get__(self)
        return tuple(str(arg) if type(arg).__name__ == "Shortage" else arg for arg in given)

    @args.setter
    def args(self, value: tuple[Any, ...]) -> None:
        vars(BaseException)["args"].__set__(self, value)


class PoolOverloaded(PoolExhausted):
    """The borrower waited longer than `target_wait` in a queue that would not drain."""

    __module__ = "hotpool"


class PoolTimeout(PoolExhausted, TimeoutError):
    """The borrower's time ran out. This is also a `PoolExhausted` and a `TimeoutError`."""

    __module__ = "hotpool"


class PoolClosed(PoolError):
    """The pool, or the deque, has been closed."""

    __module__ = "hotpool"


class BorrowCancelled(PoolError):
    """The borrow's `CancelToken` was cancelled."""

    __module__ = "hotpool"


class ValidationFailed(PoolError):
    """Within one borrow, `max_validate_attempts` new objects in a row failed their checks."""

    __module__ = "hotpool"


class LeaseExpired(PoolError):
    """A lease was entered a second time, or a proxy was used after its loan.

    A database block also raises it if it lost its connection with work uncommitted.
    """

    __module__ = "hotpool"


class NotBorrowed(PoolError, ValueError):
    """The caller does not have this object on loan, so nothing was changed.

    The object is not from this pool, was already returned, or is held by a lease. This is also a
    `ValueError`.
    """

    __module__ = "hotpool"


class WrongLoop(PoolError, RuntimeError):
    """An async pool was used outside the running event loop that it belongs to.

    This is also a `RuntimeError`.
    """

    __module__ = "hotpool"


def without_frames(value: Any, depth: int = 4) -> Any:
    """A copy of an exception to keep: its traceback would hold a whole request's variables alive.

    The exceptions within it are copied too, down to `depth`. Any other value is returned as it is.
    """
    if type(value) in (list, tuple) and depth:
        return type(value)(without_frames(item, depth - 1) for item in value)
    if not isinstance(value, BaseException):
        return value
    if depth:
        args = without_frames(value.args, depth)
        for make in (partial(copy.copy, value), partial(type(value).__new__, type(value), *args)):
            try:
                if isinstance(value, BaseExceptionGroup):
                    return value.derive(without_frames(value.exceptions, depth))
                if (clone := make()) is not value:
                    clone.args = args
                    clone.__traceback__ = clone.__context__ = None  # tblib makes `copy` keep them
                    vars(clone).update(
                        (k, without_frames(v, depth - 1)) for k, v in vars(value).items()
                    )
                    clone.__cause__ = without_frames(value.__cause__, depth - 1)
                    return clone
            except Exception:  # many classes cannot be built again from their `args`
                continue
    return PoolError(f"an error of type {type(value).__name__}")
