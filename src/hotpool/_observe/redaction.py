"""Errors as text, without their messages: a driver's message may quote a password.

Nothing is masked by pattern. What is shown is what cannot hold data: types, codes and frames.
"""

from __future__ import annotations

import errno
import logging
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress

from hotpool._observe.labels import printable

_MAX_ERRORS = 16  # of one chain or group
_MAX_FRAMES = 64  # of one error; the innermost are kept
_MYSQL_DRIVERS = ("pymysql", "MySQLdb", "asyncmy")


def name_of_type(kind: type) -> str:
    name = kind.__qualname__
    return name if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{name}"


def describe(error: BaseException, show: bool = False) -> str:
    """The type and codes of an error; with `show`, or if hotpool wrote it, its message too."""
    name = name_of_type(type(error))
    with suppress(Exception):  # `__str__` and properties are foreign code
        if (show or _is_ours(error)) and (message := str(error)):
            return f"{name}: {message}"
        if codes := ", ".join(_codes(error)):
            return f"{name} ({codes})"
    return name


def _is_ours(error: BaseException) -> bool:
    # Both tests are needed: a hook may raise PoolError, and one written in C has no frame.
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [type(error).__module__, frames[-1].f_globals.get("__name__") if frames else ""]
    return all(_package(module) == "hotpool" for module in modules)


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _codes(error: BaseException) -> Iterator[str]:
    package = _package(type(error).__module__)
    first = error.args[0] if error.args else None
    number = first if package in _MYSQL_DRIVERS else getattr(error, "errno", None)
    if type(number) is int:
        # Subclasses from other modules, such as ssl's and socket's, number their errors otherwise.
        system = isinstance(error, OSError) and package == "builtins" and number in errno.errorcode
        yield f"errno {number} {errno.errorcode[number]}" if system else f"errno {number}"
    if package == "pg8000" and isinstance(first, dict):
        state = first.get("C")
    else:
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    if type(state) is str and re.fullmatch("[0-9A-Z]{5}", state):
        yield f"SQLSTATE {state}"
    if package == "sqlite3" and (name := getattr(error, "sqlite_errorname", None)):
        yield name


def format_frames(frames: Iterable[tuple[str, int, str]]) -> str:
    """A stack without its lines of source, where a password may stand as a literal."""
    return "\n".join(f'  File "{file}", line {line}, in {name}' for file, line, name in frames)


def format_error(error: BaseException) -> str:
    """A traceback of the error, and then of its causes and members, by `describe`."""
    lines = []
    found = [("Traceback (most recent call last):", error)]
    for heading, each in found:  # it grows
        frames = [
            (frame.f_code.co_filename, line, frame.f_code.co_name)
            for frame, line in traceback.walk_tb(each.__traceback__)
        ]
        lines += [heading, format_frames(frames[-_MAX_FRAMES:]), describe(each)]
        for link, other in _related(each):
            if len(found) < _MAX_ERRORS and all(other is not seen for _, seen in found):
                found.append((link, other))
    lines.append("Messages are left out, since they may hold secrets; see the option show_errors.")
    return "\n".join(filter(None, lines))


def _related(error: BaseException) -> Iterator[tuple[str, BaseException]]:
    name = type(error).__qualname__
    if error.__cause__ is not None:
        yield f"The {name} was caused by:", error.__cause__
    elif error.__context__ is not None and not error.__suppress_context__:
        yield f"The {name} was raised while handling:", error.__context__
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield f"The {name} holds:", member


class _Description(str):
    """Reads the same through %r as through %s."""

    __repr__ = str.__str__


def redact(record: logging.LogRecord) -> bool:
    """The logger's filter, so that no call can forget it: no exception reaches a handler.

    Handlers print the messages of `exc_info`, and error trackers send its frames' variables.
    """
    show = getattr(record, "show_errors", False)
    if isinstance(record.args, tuple):
        record.args = tuple(
            _Description(printable(describe(value, show)))
            if isinstance(value, BaseException)
            else value
            for value in record.args
        )
    if record.exc_info and record.exc_info[1] is not None and not show:
        record.exc_text = format_error(record.exc_info[1])
        record.exc_info = None
    return True
