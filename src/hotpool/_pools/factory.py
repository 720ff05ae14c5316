"""Factory, and turning a pool's arguments into its six hooks."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Generic, TypeAlias, TypeVar

from hotpool._config.rules import is_async
from hotpool._observe.labels import with_article
from hotpool._observe.reports import makes_contexts
from hotpool._pools.contexts import OpenContexts, check_maker, is_decorated_generator

T = TypeVar("T")
Made = TypeVar("Made")

Hook: TypeAlias = Callable[[T], object] | None
# activate, validate, passivate and destroy, as keyword arguments gave them
GivenHooks: TypeAlias = tuple[Hook[T], Hook[T], Hook[T], Hook[T]]
Hooks: TypeAlias = dict[str, Callable[..., Any] | None]

_NAMES = ("create", "activate", "validate", "passivate", "destroy", "abandon")


class Factory(Generic[T]):
    """The life of a pooled object. Override `create` and any other hooks; the rest cost nothing.

    For an async pool, each hook may be sync or async.
    """

    def create(self, *args: Any, **kwargs: Any) -> T | Awaitable[T]:
        """Make an object.

        Args:
            *args: In a keyed pool, the key. Otherwise there are no arguments.
        """
        raise NotImplementedError(f"{type(self).__name__} must define create()")

    def activate(self, obj: T, /) -> object:
        """Make the object ready for a borrower."""
        return None

    def validate(self, obj: T, /) -> object:
        """Say whether the object still works. A falsy result or an exception fails it."""
        return True

    def passivate(self, obj: T, /) -> object:
        """Reset the object before it goes idle."""
        return None

    def destroy(self, obj: T, /) -> object:
        """Release what the object holds. Called once for each object, unless it is detached."""
        return None

    def abandon(self, obj: T, /) -> object:
        """Called in place of `destroy` for an object that was taken back from its borrower."""
        return self.destroy(obj)

    @staticmethod
    def from_context(
        make: Callable[..., AbstractAsyncContextManager[Made] | AbstractContextManager[Made]],
    ) -> Factory[Made]:
        """A factory that enters a context manager to create an object, and leaves it to destroy it.

        Args:
            make: Returns a new context manager, which may be async for an async pool. In a keyed
                pool it is given the key.
        """
        check_maker(make)
        return ContextFactory(make)


class ContextFactory(Factory[Any]):
    def __init__(self, make: Callable[..., object]) -> None:
        self.make = make
        self._contexts = OpenContexts()

    def create(self, *key: object) -> Any:
        return self._contexts.enter(self.make(*key))

    def destroy(self, obj: object, /) -> object:
        return self._contexts.leave(obj)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.make,)


class AsyncContextFactory(ContextFactory):
    def create(self, *key: object) -> Any:
        if isinstance(context := self.make(*key), AbstractAsyncContextManager):
            return self._contexts.enter_async(context)
        return self._contexts.enter(context)

    def validate(self, obj: object, /) -> bool:
        return self._contexts.is_open(obj)


def read_hooks(factory: object, given: GivenHooks[Any], *, allow_async: bool) -> Hooks:
    """The hooks in the core's order. One that is given overrides the factory's."""
    hooks: Hooks = dict.fromkeys(_NAMES)
    if isinstance(factory, ContextFactory):
        if given[-1] is not None:
            raise TypeError("destroy cannot be given with Factory.from_context, whose exit it is")
        # Only the pool can say which way to enter a context manager that offers both.
        factory = (AsyncContextFactory if allow_async else ContextFactory)(factory.make)
    if isinstance(factory, Factory):
        for name in _NAMES:
            method = getattr(factory, name)
            if getattr(method, "__func__", None) is not getattr(Factory, name):
                hooks[name] = method
        if hooks["create"] is None:
            raise TypeError(f"{type(factory).__name__} must define create()")
    elif isinstance(factory, type) and issubclass(factory, Factory):
        raise TypeError(f"factory must be an instance: pass {factory.__name__}(), not the class")
    elif callable(factory):
        hooks["create"] = factory
    else:
        raise TypeError(
            "factory must be a callable that makes an object, or a Factory; "
            f"got {with_article(type(factory).__name__)}"
        )
    if is_decorated_generator(hooks["create"]):
        raise makes_contexts()
    for name, hook in zip(_NAMES[1:], given, strict=False):
        if hook is not None:
            hooks[name] = hook
    for name, hook in hooks.items():
        if hook is None:
            continue
        if not callable(hook):
            raise TypeError(
                f"{name} must be a callable or None; got {with_article(type(hook).__name__)}"
            )
        if not allow_async and is_async(hook):
            raise TypeError(
                f"{name} is async, which a threaded pool cannot await; "
                "use AsyncPool or AsyncKeyedPool"
            )
    if hooks["abandon"] is None:
        hooks["abandon"] = hooks["destroy"]
    return hooks
