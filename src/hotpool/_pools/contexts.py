"""The context managers behind the objects of `Factory.from_context`."""

from __future__ import annotations

import contextvars
import inspect
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from functools import partial
from typing import Any, Protocol

from hotpool._config.rules import is_async
from hotpool._errors import PoolError
from hotpool._observe.labels import with_article

_ANY: Any = print
# Every function that one of these decorators returns has the same code.
_DECORATED = (contextmanager(_ANY).__code__, asynccontextmanager(_ANY).__code__)


def is_decorated_generator(function: object) -> bool:
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__code__", None) in _DECORATED


def check_maker(make: object) -> None:
    if isinstance(make, AbstractContextManager | AbstractAsyncContextManager):
        cure = "pass the function that makes it, without calling it"
    elif inspect.isgeneratorfunction(make) or inspect.isasyncgenfunction(make):
        cure = "decorate this generator with @contextmanager or @asynccontextmanager"
    elif is_async(make):
        cure = "this one must be awaited first, so wrap it in an @asynccontextmanager function"
    elif not callable(make):
        cure = f"got {with_article(type(make).__name__)}"
    else:
        return
    raise TypeError(f"from_context needs a function that returns a context manager; {cure}")


class _Entered(Protocol):
    def is_open(self) -> bool: ...
    def leave(self) -> Any: ...


class _SyncContext:
    """Has context variables of its own, since one can be reset only where it was set."""

    def __init__(self) -> None:
        self._variables = contextvars.copy_context()
        self._stack = ExitStack()

    def enter(self, context: AbstractContextManager[object]) -> object:
        return self._variables.run(self._stack.enter_context, context)

    def is_open(self) -> bool:
        return True

    def leave(self) -> None:
        self._variables.run(self._stack.close)


class OpenContexts:
    """Those of one pool, by the identity of their objects."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[object, _Entered]] = {}

    def enter(self, context: object) -> object:
        if not isinstance(context, AbstractContextManager):
            raise _not_a_context(context)
        entered = _SyncContext()
        obj = entered.enter(context)
        if not self._add(obj, entered):
            entered.leave()
            raise _not_new(obj)
        return obj

    async def enter_async(self, context: AbstractAsyncContextManager[object]) -> object:
        from hotpool._asyncio.context_task import ContextTask  # only now, since it loads asyncio

        entered = ContextTask(context)
        obj = await entered.enter()
        if not self._add(obj, entered):
            await entered.leave()
            raise _not_new(obj)
        return obj

    def is_open(self, obj: object) -> bool:
        return self._open[id(obj)][1].is_open()

    def leave(self, obj: object) -> object:
        return self._open.pop(id(obj))[1].leave()

    def _add(self, obj: object, entered: _Entered) -> bool:
        return self._open.setdefault(id(obj), (obj, entered))[1] is entered


def _not_a_context(context: object) -> TypeError:
    if isinstance(context, AbstractAsyncContextManager):
        return TypeError(
            "the context manager is async, which a threaded pool cannot await; "
            "use AsyncPool or AsyncKeyedPool"
        )
    return TypeError(
        "from_context needs a function that returns a context manager; "
        f"it returned {with_article(type(context).__name__)}"
    )


def _not_new(obj: object) -> PoolError:
    return PoolError(
        f"the context manager gave an object ({type(obj).__name__}) that an earlier one gave; "
        "each must give a new object"
    )
