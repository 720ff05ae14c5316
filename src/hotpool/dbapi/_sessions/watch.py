"""Seeing a connection's use, while its borrower still holds the driver's own object.

A method is shadowed by an attribute of the one connection, which refers to it only weakly.
"""

from __future__ import annotations

import weakref
from typing import Any


def watch_use(conn: Any, name: str, session: Any) -> None:
    """Mark the session as used whenever the method is called."""
    method, owner = unbind(conn, name)

    def watched(*arguments: Any, **keywords: Any) -> Any:
        session.is_clean = session.is_committed = False
        try:
            return method(owner(), *arguments, **keywords)
        except Exception as error:
            session.saw_error(owner(), error)
            raise

    setattr(conn, name, watched)


def watch_replies(conn: Any, name: str, session: Any) -> None:
    """Also count the calls that end before the server's whole reply has been read."""
    method, owner = unbind(conn, name)

    def watched(*arguments: Any, **keywords: Any) -> Any:
        session.is_clean = session.is_committed = False
        session.unfinished_calls += 1  # first, since an interrupt may skip any later line
        try:
            result = method(owner(), *arguments, **keywords)
        except Exception as error:
            _end_failed_call(owner(), error, session)
            raise
        session.unfinished_calls -= 1
        session.saw_call(name, arguments)
        return result

    setattr(conn, name, watched)


def watch_async_use(conn: Any, name: str, session: Any) -> None:
    """`watch_use` for an async method. It also reports a cancellation."""
    method, owner = unbind(conn, name)

    async def watched(*arguments: Any, **keywords: Any) -> Any:
        session.is_clean = session.is_committed = False
        try:
            return await method(owner(), *arguments, **keywords)
        except Exception as error:
            session.saw_error(owner(), error)
            raise
        except BaseException:
            session.saw_interruption(owner())
            raise

    setattr(conn, name, watched)


def watch_async_replies(conn: Any, name: str, session: Any) -> None:
    """`watch_replies` for an async method."""
    method, owner = unbind(conn, name)

    async def watched(*arguments: Any, **keywords: Any) -> Any:
        session.is_clean = session.is_committed = False
        session.unfinished_calls += 1
        try:
            result = await method(owner(), *arguments, **keywords)
        except Exception as error:
            _end_failed_call(owner(), error, session)
            raise
        session.unfinished_calls -= 1
        session.saw_call(name, arguments)
        return result

    setattr(conn, name, watched)


def _end_failed_call(conn: Any, error: Exception, session: Any) -> None:
    if is_named(error, "DatabaseError"):  # the server's reply, which has been read
        session.unfinished_calls -= 1
        session.saw_error(conn, error)


def subclass_for(conn: Any) -> Any:
    """Give a connection that takes no attributes a class of its own, and return that."""
    owner = conn.close.__self__
    base = type(owner)
    owner.__class__ = type(base.__name__, (base,), {"__slots__": (), "__module__": base.__module__})
    return type(owner)


def is_named(error: BaseException, name: str) -> bool:
    """PEP 249 gives its exceptions names, but no common classes."""
    return any(cls.__name__ == name for cls in type(error).__mro__)


def unbind(conn: Any, name: str) -> tuple[Any, weakref.ref[Any]]:
    # Through a method, since `conn` may be a tracing library's wrapper round the real one.
    owner = conn.close.__self__
    if name in vars(owner):  # shadowed already, by the application or for an earlier pool
        shadow = vars(owner)[name]
        return (lambda _, *arguments, **keywords: shadow(*arguments, **keywords)), weakref.ref(
            owner
        )
    return getattr(type(owner), name), weakref.ref(owner)
