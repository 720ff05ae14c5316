from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable, Iterator
from types import EllipsisType, GenericAlias, TracebackType
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeVar, final

from typing_extensions import disjoint_base

from hotpool._config.options import KeepOn, PoolConfig
from hotpool._observe.stats import Frame, ObjectInfo, PoolStats, Timing

_T = TypeVar("_T")
_K = TypeVar("_K", bound=Hashable)
_Class = TypeVar("_Class", bound=type)
_Timeout: TypeAlias = float | EllipsisType | None
_Flow: TypeAlias = Coroutine[Any, Any, _T]
_Listeners: TypeAlias = tuple[Callable[[PoolEvent], object], ...]

__all__ = [
    "AsyncCore",
    "AsyncLease",
    "BlockingCall",
    "BlockingDeque",
    "CancelToken",
    "KeyedAsyncCore",
    "KeyedThreadCore",
    "Lease",
    "PlainAsyncCore",
    "PlainThreadCore",
    "PoolCore",
    "PoolEvent",
    "TaskTimer",
    "ThreadCore",
    "after_fork",
    "drive",
    "now_ns",
    "open_pools",
    "own_fast_methods",
    "run_uncounted",
    "start_thread",
    "time_left",
]

class _ReclaimedObjects(Protocol):
    def add(self, obj: object) -> None: ...
    def holds(self, obj: object) -> bool: ...
    def discard(self, obj: object) -> bool: ...
    def prune(self) -> None: ...

class _BudgetShare(Protocol):
    def repay(self) -> None: ...

class _BudgetAccount(Protocol):
    async def take(self, key: Any, for_borrower: bool, /) -> _BudgetShare | None: ...

class _LoopOwner(Protocol):
    def bind(
        self, pool: Any, to_borrow: bool
    ) -> tuple[Any, Callable[[], object], object] | None: ...
    def spawn(self, run: Any, abort: Any, cleans_up: bool) -> object: ...
    def wake_loop(self) -> None: ...
    def join(self, task: Any) -> Awaitable[None]: ...
    def limit(self, hook: Awaitable[_T], seconds: float | None) -> Awaitable[_T]: ...
    def yield_now(self) -> Awaitable[None]: ...
    def wind_down(self, loop: Any) -> Awaitable[None]: ...
    def wait_for_watcher(self) -> Awaitable[None]: ...

def after_fork(callback: Callable[[], object]) -> None: ...
def drive(flow: _Flow[_T]) -> _T: ...
def now_ns() -> int: ...
def open_pools() -> list[PoolCore[Any]]: ...
def own_fast_methods(cls: _Class) -> _Class: ...
def run_uncounted(function: Callable[[], _T]) -> _T: ...
def start_thread(target: Callable[[], object], name: str) -> None: ...
def time_left() -> float | None:
    """Inside a hook, the seconds that it has left; None if there is no limit.

    It is never below a millisecond, because drivers read a time-out of 0 as "none" or "now".
    """

@final
class BlockingCall:
    def __new__(cls, function: Callable[[], object]) -> BlockingCall: ...
    def __await__(self) -> Any: ...

@final
class CancelToken:
    """Ends, from any thread, every wait that was given this token as `cancel=`."""

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` has been called."""
    def cancel(self) -> None:
        """Make every borrow that carries the token, now or later, raise BorrowCancelled."""

@final
class PoolEvent:
    """Something that happened in a pool, as given to a listener."""

    @property
    def kind(
        self,
    ) -> Literal[
        "borrow",
        "return",
        "create",
        "create_failure",
        "destroy",
        "timeout",
        "refusal",
        "cancel",
        "shed",
        "leak",
        "abandon",
        "error",
    ]:
        """What happened."""
    @property
    def pool_name(self) -> str:
        """The name of the pool."""
    @property
    def key(self) -> Any:
        """The key, in a keyed pool; otherwise None."""
    @property
    def duration(self) -> float:
        """The seconds that the wait, the loan or the hook took."""
    @property
    def reason(self) -> str | None:
        """Why an object was destroyed, or which hook raised."""
    @property
    def error(self) -> BaseException | None:
        """What a hook raised, if it did."""

@final
class Lease(Generic[_T]):
    """One loan from a threaded pool. It can only ever give back its own."""

    def __enter__(self) -> _T: ...
    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
    def acquire(self) -> _T:
        """Borrow the object, to be given back with `release`.

        Raises:
            PoolTimeout: The time ran out.
            PoolExhausted: Nothing was free, and the borrower was not allowed to wait.
            PoolOverloaded: It waited longer than `target_wait` in a standing queue.
            PoolClosed: The pool is closed.
            BorrowCancelled: The token was cancelled.
            ValidationFailed: Several new objects in a row failed their hooks.
        """
    def release(self) -> None:
        """Give back the object that `acquire` returned.

        Raises:
            NotBorrowed: The caller has no such loan.
        """
    def _on_exit(
        self, function: Callable[[_T, BaseException | None, bool], object]
    ) -> Lease[_T]: ...
    # These two only raise an error that says to use `with`.
    __aenter__: None
    __aexit__: None

@final
class AsyncLease(Generic[_T]):
    """One loan from an async pool. It can only ever give back its own."""

    def __aenter__(self) -> _Flow[_T]: ...
    def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> _Flow[None]: ...
    def acquire(self) -> _Flow[_T]:
        """Borrow the object, to be given back with `release`.

        Raises:
            PoolTimeout: The time ran out.
            PoolExhausted: Nothing was free, and the borrower was not allowed to wait.
            PoolOverloaded: It waited longer than `target_wait` in a standing queue.
            PoolClosed: The pool is closed.
            BorrowCancelled: The token was cancelled.
            ValidationFailed: Several new objects in a row failed their hooks.
        """
    def release(self) -> _Flow[None]:
        """Give back the object that `acquire` returned.

        Raises:
            NotBorrowed: The caller has no such loan.
        """
    def _exit_nowait(self, error: BaseException | None) -> None: ...
    def release_nowait(self) -> None:
        """Give back the object from any thread, callback or finalizer.

        Raises:
            NotBorrowed: The caller has no such loan.
        """
    # These two only raise an error that says to use `async with`.
    __enter__: None
    __exit__: None

@disjoint_base
class PoolCore(Generic[_T]):
    def __class_getitem__(cls, arguments: Any) -> GenericAlias: ...
    @property
    def name(self) -> str:
        """The name that the pool has in errors, logs and metrics."""
    @property
    def config(self) -> PoolConfig:
        """The pool's current options."""
    @property
    def num_idle(self) -> int:
        """The number of objects that are waiting to be lent."""
    @property
    def num_active(self) -> int:
        """The number of objects on loan."""
    @property
    def num_waiting(self) -> int:
        """The number of borrowers in the queue."""
    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
    @property
    def paused(self) -> bool:
        """Whether borrowers are being held back by `pause`."""
    @property
    def last_create_error(self) -> Exception | None:
        """A copy of what `create` raised, if its latest call failed; otherwise None."""
    def detach(self, obj: _T, /) -> None:
        """Free a lent object's slot and leave the object, undestroyed, with the caller.

        Args:
            obj: The object, as it was lent.

        Raises:
            NotBorrowed: The caller has no such loan.
        """
    def touch(self, obj: _T, /) -> None:
        """Mark a loan as still in use, which restarts `leak_after` and `abandon_after`.

        Args:
            obj: The object, as it was lent.

        Raises:
            NotBorrowed: The caller has no such loan.
        """
    def pause(self) -> None:
        """Hold borrowers back, and stop refilling, until `resume`. Returns carry on."""
    def resume(self) -> None:
        """Serve borrowers again after `pause`."""
    def info(self, obj: _T, /) -> ObjectInfo:
        """Describe one of the pool's objects.

        Args:
            obj: The object, whether it is lent or not.

        Raises:
            NotBorrowed: The pool does not have the object.
        """

    # What the core asks of the Python layer
    _state: Any
    _reclaimed: _ReclaimedObjects
    _dropped_objects: Any
    _budget_account: _BudgetAccount | None
    def _start_maintenance(self) -> None: ...
    def _stop_maintenance(self) -> None: ...
    def _request_refill(self) -> None: ...
    def _request_destroy(self) -> None: ...
    def _forked(self) -> None: ...
    def _detached(self, obj: _T) -> None: ...
    def _dropped(self, obj: _T) -> None: ...

    # What the Python layer asks of the core
    def _open(
        self,
        name: str,
        hooks: tuple[Callable[..., Any] | None, ...],
        config: PoolConfig,
        state: object,
        reclaimed: _ReclaimedObjects,
        loop_owner: _LoopOwner | None,
        keyed: bool,
        members: list[_T] | None,
    ) -> None: ...
    def _swap_config(self, old: PoolConfig, new: PoolConfig) -> bool: ...
    def _swap_listeners(self, old: _Listeners, new: _Listeners) -> bool: ...
    def _listeners(self) -> _Listeners: ...
    def _stats(self, key: object = ...) -> PoolStats: ...
    def _list(self, keys: bool) -> list[Any]: ...
    def _describe(self, obj: _T) -> ObjectInfo | None: ...
    def _oldest_loans(self, most: int) -> list[ObjectInfo]: ...
    def _build_stack(self) -> tuple[Frame, ...]: ...
    def _is_started(self) -> bool: ...
    def _is_empty(self) -> bool: ...
    def _trim(self) -> None: ...
    def _sweep(self, resume: bool = False) -> _Flow[None]: ...
    def _sweep_loans(self, resume: bool = False) -> _Flow[None]: ...
    def _refill(self) -> _Flow[float | None]: ...
    def _destroy_marked(self) -> _Flow[None]: ...
    def _outdate(self) -> None: ...
    def _shed(self, most: int) -> _Flow[int]: ...
    def _give_up_idle(self, most: int) -> _Flow[int]: ...
    def _give_up_on_return(self, objects: int) -> None: ...
    def _longest_idle(self) -> float | None: ...
    def _held_back_keys(self) -> list[Any]: ...
    def _allow_creates(self, key: Any = ...) -> None: ...
    def _retire(self) -> _Flow[int]: ...
    def _advance_clock(self, seconds: float) -> None: ...

class ThreadCore(PoolCore[_T]):
    def release(self, obj: _T, /) -> None:
        """Give back an object that `borrow` returned.

        Args:
            obj: The object, as it was lent.

        Raises:
            NotBorrowed: The caller has no such loan.
        """
    def invalidate(self, obj: _T, /) -> None:
        """Destroy a lent object and free its slot. Allowed inside a `with` block.

        Args:
            obj: The object, as it was lent.

        Raises:
            NotBorrowed: The caller has no such loan.
        """
    def evict(self) -> None:
        """Run one whole maintenance pass now."""
    def close(self, timeout: float | None = 0.0) -> bool:
        """Refuse borrowers and destroy the objects, the lent ones as they come back.

        Args:
            timeout: The seconds to wait for loans to come back. None waits for ever.

        Returns:
            Whether no loan is left.
        """
    def _close(self, timeout: float | None = 0.0) -> bool: ...

@disjoint_base
class PlainThreadCore(ThreadCore[_T]):
    def borrow(
        self, timeout: _Timeout = ..., *, cancel: CancelToken | None = None, priority: int = 0
    ) -> _T:
        """Take an object, to be given back with `release`.

        Args:
            timeout: The seconds to wait. It is the pool's if left out; None waits for ever,
                and 0 never waits for another borrower.
            cancel: A token that can end the wait from any thread.
            priority: A higher number is served first. One above 0 is never passed over, shed
                or refused for `max_waiters`, and may take a reserved slot.

        Raises:
            PoolTimeout: The time ran out.
            PoolExhausted: Nothing was free, and the borrower was not allowed to wait.
            PoolOverloaded: It waited longer than `target_wait` in a standing queue.
            PoolClosed: The pool is closed.
            BorrowCancelled: The token was cancelled.
            ValidationFailed: Several new objects in a row failed their hooks.
        """
    def lease(
        self,
        timeout: _Timeout = ...,
        *,
        cancel: CancelToken | None = None,
        priority: int = 0,
        keep_on: KeepOn | None = None,
    ) -> Lease[_T]:
        """A one-shot Lease: `with pool.lease() as obj` borrows, and gives back at the end.

        Args:
            timeout: The seconds to wait. It is the pool's if left out; None waits for ever,
                and 0 never waits for another borrower.
            cancel: A token that can end the wait from any thread.
            priority: A higher number is served first. One above 0 is never passed over, shed
                or refused for `max_waiters`, and may take a reserved slot.
            keep_on: Stands in for the pool's `keep_on`, for this loan.
        """
    def add(self, n: int = 1) -> int:
        """Create up to `n` idle objects now, within the limits, and return how many.

        Args:
            n: How many to create.

        Returns:
            How many were created.
        """
    def prepare(self) -> None:
        """Create idle objects now, up to `min_idle`."""
    def retire_all(self) -> None:
        """Destroy the idle objects now, and all that are lent or being made when they return."""

    def clear(self) -> None:
        """Destroy the idle objects."""

@disjoint_base
class KeyedThreadCore(ThreadCore[_T], Generic[_K, _T]):
    def borrow(
        self,
        key: _K,
        timeout: _Timeout = ...,
        *,
        cancel: CancelToken | None = None,
        priority: int = 0,
    ) -> _T:
        """Take an object for `key`, to be given back with `release`.

        Args:
            key: Which sub-pool to use. It must be hashable.
            timeout: The seconds to wait. It is the pool's if left out; None waits for ever,
                and 0 never waits for another borrower.
            cancel: A token that can end the wait from any thread.
            priority: A higher number is served first. One above 0 is never passed over, shed
                or refused for `max_waiters`, and may take a reserved slot.

        Raises:
            PoolTimeout: The time ran out.
            PoolExhausted: Nothing was free, and the borrower was not allowed to wait.
            PoolOverloaded: It waited longer than `target_wait` in a standing queue.
            PoolClosed: The pool is closed.
            BorrowCancelled: The token was cancelled.
            ValidationFailed: Several new objects in a row failed their hooks.
        """
    def lease(
        self,
        key: _K,
        timeout: _Timeout = ...,
        *,
        cancel: CancelToken | None = None,
        priority: int = 0,
        keep_on: KeepOn | None = None,
    ) -> Lease[_T]:
        """A one-shot Lease on an object for `key`, for use in a `with` statement.

        Args:
            key: Which sub-pool to use. It must be hashable.
            timeout: The seconds to wait. It is the pool's if left out; None waits for ever,
                and 0 never waits for another borrower.
            cancel: A token that can end the wait from any thread.
            priority: A higher number is served first. One above 0 is never passed over, shed
                or refused for `max_waiters`, and may take a reserved slot.
            keep_on: Stands in for the pool's `keep_on`, for this loan.
        """
    def add(self, key: _K, n: int = 1) -> int:
        """Create up to `n` idle objects for `key` now, within the limits, and return how many.

        Args:
            key: Which sub-pool to use. It must be hashable.
            n: How many to create.

        Returns:
            How many were created.
        """
    def prepare(self, key: _K) -> None:
        """Fill `key` to `min_idle_per_key`, and keep it there until `clear(key)`.

        Args:
            key: Which sub-pool to use. It must be hashable.
        """
    def retire_all(self, key: _K | EllipsisType = ...) -> None:
        """Destroy the idle objects now, and all that are lent or being made when they return.

        Args:
            key: The key to retire. If it is left out, every key is retired.
        """

    def clear(self, key: _K | EllipsisType = ...) -> None:
        """Destroy the idle objects of one key, which is then no longer kept warm, or of all.

        Args:
            key: The key to clear. If it is left out, every key is cleared.
        """

class AsyncCore(PoolCore[_T]):
    def release(self, obj: _T, /) -> _Flow[None]:
        """Give back an object that `borrow` returned.

        Args:
            obj: The object, as it was lent.

        Raises:
            NotBorrowed: The caller has no such loan.
        """
    def release_nowait(self, obj: _T, /) -> None:
        """Give back an object from any thread, callback or finalizer; hooks run on the loop.

        Args:
            obj: The object, as it was lent.

        Raises:
            NotBorrowed: The caller has no such loan.
        """
    def invalidate(self, obj: _T, /) -> _Flow[None]:
        """Destroy a lent object and free its slot.

        Args:
            obj: The object, as it was lent.

        Raises:
            NotBorrowed: The caller has no such loan.
        """
    async def evict(self) -> None:
        """Run one whole maintenance pass now."""
    async def close(self, timeout: float | None = 0.0) -> bool:
        """Refuse borrowers and destroy the objects, the lent ones as they come back.

        Args:
            timeout: The seconds to wait for loans to come back. None waits for ever.

        Returns:
            Whether no loan is left.
        """
    async def _close(self, timeout: float | None = 0.0) -> bool: ...
    def _loop_owner(self) -> Any: ...
    def _unbind(self) -> None: ...

@disjoint_base
class PlainAsyncCore(AsyncCore[_T]):
    def borrow(
        self, timeout: _Timeout = ..., *, cancel: CancelToken | None = None, priority: int = 0
    ) -> _Flow[_T]:
        """Take an object, to be given back with `release`.

        Args:
            timeout: The seconds to wait. It is the pool's if left out; None waits for ever,
                and 0 never waits for another borrower.
            cancel: A token that can end the wait from any thread.
            priority: A higher number is served first. One above 0 is never passed over, shed
                or refused for `max_waiters`, and may take a reserved slot.

        Raises:
            PoolTimeout: The time ran out.
            PoolExhausted: Nothing was free, and the borrower was not allowed to wait.
            PoolOverloaded: It waited longer than `target_wait` in a standing queue.
            PoolClosed: The pool is closed.
            BorrowCancelled: The token was cancelled.
            ValidationFailed: Several new objects in a row failed their hooks.
        """
    def lease(
        self,
        timeout: _Timeout = ...,
        *,
        cancel: CancelToken | None = None,
        priority: int = 0,
        keep_on: KeepOn | None = None,
    ) -> AsyncLease[_T]:
        """A one-shot lease: `async with pool.lease() as obj` borrows, and gives back at the end.

        Args:
            timeout: The seconds to wait. It is the pool's if left out; None waits for ever,
                and 0 never waits for another borrower.
            cancel: A token that can end the wait from any thread.
            priority: A higher number is served first. One above 0 is never passed over, shed
                or refused for `max_waiters`, and may take a reserved slot.
            keep_on: Stands in for the pool's `keep_on`, for this loan.
        """
    async def add(self, n: int = 1) -> int:
        """Create up to `n` idle objects now, within the limits, and return how many.

        Args:
            n: How many to create.

        Returns:
            How many were created.
        """
    async def prepare(self) -> None:
        """Create idle objects now, up to `min_idle`."""
    async def retire_all(self) -> None:
        """Destroy the idle objects now, and all that are lent or being made when they return."""

    async def clear(self) -> None:
        """Destroy the idle objects."""

@disjoint_base
class KeyedAsyncCore(AsyncCore[_T], Generic[_K, _T]):
    def borrow(
        self,
        key: _K,
        timeout: _Timeout = ...,
        *,
        cancel: CancelToken | None = None,
        priority: int = 0,
    ) -> _Flow[_T]:
        """Take an object for `key`, to be given back with `release`.

        Args:
            key: Which sub-pool to use. It must be hashable.
            timeout: The seconds to wait. It is the pool's if left out; None waits for ever,
                and 0 never waits for another borrower.
            cancel: A token that can end the wait from any thread.
            priority: A higher number is served first. One above 0 is never passed over, shed
                or refused for `max_waiters`, and may take a reserved slot.

        Raises:
            PoolTimeout: The time ran out.
            PoolExhausted: Nothing was free, and the borrower was not allowed to wait.
            PoolOverloaded: It waited longer than `target_wait` in a standing queue.
            PoolClosed: The pool is closed.
            BorrowCancelled: The token was cancelled.
            ValidationFailed: Several new objects in a row failed their hooks.
        """
    def lease(
        self,
        key: _K,
        timeout: _Timeout = ...,
        *,
        cancel: CancelToken | None = None,
        priority: int = 0,
        keep_on: KeepOn | None = None,
    ) -> AsyncLease[_T]:
        """A one-shot lease on an object for `key`, for use in an `async with` statement.

        Args:
            key: Which sub-pool to use. It must be hashable.
            timeout: The seconds to wait. It is the pool's if left out; None waits for ever,
                and 0 never waits for another borrower.
            cancel: A token that can end the wait from any thread.
            priority: A higher number is served first. One above 0 is never passed over, shed
                or refused for `max_waiters`, and may take a reserved slot.
            keep_on: Stands in for the pool's `keep_on`, for this loan.
        """
    async def add(self, key: _K, n: int = 1) -> int:
        """Create up to `n` idle objects for `key` now, within the limits, and return how many.

        Args:
            key: Which sub-pool to use. It must be hashable.
            n: How many to create.

        Returns:
            How many were created.
        """
    async def prepare(self, key: _K) -> None:
        """Fill `key` to `min_idle_per_key`, and keep it there until `clear(key)`.

        Args:
            key: Which sub-pool to use. It must be hashable.
        """
    async def retire_all(self, key: _K | EllipsisType = ...) -> None:
        """Destroy the idle objects now, and all that are lent or being made when they return.

        Args:
            key: The key to retire. If it is left out, every key is retired.
        """

    async def clear(self, key: _K | EllipsisType = ...) -> None:
        """Destroy the idle objects of one key, which is then no longer kept warm, or of all.

        Args:
            key: The key to clear. If it is left out, every key is cleared.
        """

@final
class TaskTimer:
    def start(self, submitted: int, /) -> None:
        """A task starts, which was submitted at this reading of `now_ns`."""
    def stop(self) -> None:
        """The task has ended."""
    def latest(self) -> tuple[float, float]:
        """The queue time and the run time of the task that has just stopped, in seconds."""
    @staticmethod
    def combine(timers: Iterable[TaskTimer], /) -> tuple[Timing, Timing]:
        """The queue times and the run times of all these timers, as two Timings."""

@disjoint_base
class BlockingDeque(Generic[_T]):
    """A double-ended queue for threads, whose operations wait when it is empty or full.

    Args:
        iterable: The first items.
        maxsize: The most items that it holds, or None for no limit.
    """

    def __init__(self, iterable: Iterable[_T] = (), maxsize: int | None = None) -> None: ...
    def __class_getitem__(cls, arguments: Any) -> GenericAlias: ...
    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
    @property
    def maxsize(self) -> int | None:
        """The most items it holds, or None."""
    def append(self, item: _T, /, timeout: float | None = None) -> None:
        """Add an item on the right.

        Args:
            item: What to add.
            timeout: The seconds to wait. None waits for ever, and 0 not at all.

        Raises:
            queue.Full: There was no room in time.
            PoolClosed: The deque is closed.
        """
    def appendleft(self, item: _T, /, timeout: float | None = None) -> None:
        """Add an item on the left.

        Args:
            item: What to add.
            timeout: The seconds to wait. None waits for ever, and 0 not at all.

        Raises:
            queue.Full: There was no room in time.
            PoolClosed: The deque is closed.
        """
    def pop(self, timeout: float | None = None) -> _T:
        """Take the rightmost item.

        Args:
            timeout: The seconds to wait. None waits for ever, and 0 not at all.

        Raises:
            queue.Empty: No item came in time.
            PoolClosed: The deque is closed and empty.
        """
    def popleft(self, timeout: float | None = None) -> _T:
        """Take the leftmost item.

        Args:
            timeout: The seconds to wait. None waits for ever, and 0 not at all.

        Raises:
            queue.Empty: No item came in time.
            PoolClosed: The deque is closed and empty.
        """
    def peek(self) -> _T:
        """The rightmost item, left in place.

        Raises:
            queue.Empty: There is no item.
        """
    def peekleft(self) -> _T:
        """The leftmost item, left in place.

        Raises:
            queue.Empty: There is no item.
        """
    def remove(self, value: _T, /) -> None:
        """Remove the first item equal to `value`.

        Args:
            value: What to look for.

        Raises:
            ValueError: There is no such item.
        """
    def drain(self) -> list[_T]:
        """Take every item at once, as a list from left to right."""
    def clear(self) -> None:
        """Drop every item."""
    def close(self) -> None:
        """Make appends raise PoolClosed, and pops too once the deque is empty. Ends all waits."""
    def __len__(self) -> int: ...
    def __contains__(self, value: object, /) -> bool: ...
    def __iter__(self) -> Iterator[_T]: ...
    def __reversed__(self) -> Iterator[_T]: ...
