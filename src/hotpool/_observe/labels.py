"""Names and keys as text that is safe in a metric or a terminal."""

import os
import re
import reprlib
from collections.abc import Callable
from typing import Any, TypeAlias

KeyLabel: TypeAlias = Callable[[Any], object]

_MAX_KEY_LENGTH = 120
_SALT = os.urandom(16)  # forked workers share it, so a key has one alias in all of them
_short = reprlib.Repr()
_short.maxstring = _short.maxother = _MAX_KEY_LENGTH

_MAX_NUMBERED = 20
_default_name = re.compile(r"(?:pool|WorkerPool)-([0-9]{1,18})").fullmatch


def printable(text: str) -> str:
    """Spell out control characters, and the lone surrogates that no encoder accepts."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def with_article(type_name: str) -> str:
    """As in "a dict" and "an object". A name with U is more often like User than like Upload."""
    return f"{'an' if type_name.startswith(tuple('aeioAEIO')) else 'a'} {type_name}"


def is_default_name(name: str) -> bool:
    return _default_name(name) is not None


def label_pool(name: str) -> str:
    """A pool's name in a metric. Default names never repeat, so all but the first few are one."""
    numbered = _default_name(name)
    return "(unnamed)" if numbered and int(numbered[1]) > _MAX_NUMBERED else printable(name)


def key_alias(key: object) -> str:
    """Return the text that stands for a key in errors, logs and reports.

    Args:
        key: A key of a keyed pool.

    Returns:
        An alias such as `#3fa21c`. It is the same in this process and in those forked from it.
    """
    # Bytes are hashed with SipHash, which the salt cannot be worked back from.
    return f"#{hash(_SALT + hash(key).to_bytes(8, signed=True)) & 0xFFFFFF:06x}"


def show_key(key: object, show: bool) -> str:
    """A key's repr if the pool's `show_keys` allows, or else its alias: it may hold a password."""
    return printable(_short.repr(key)) if show else key_alias(key)


def label_key(key: object, key_label: KeyLabel) -> str:
    """What `key_label` makes of a key."""
    try:
        return printable(str(key_label(key))[:_MAX_KEY_LENGTH])
    except Exception as error:  # one odd key must not cost the whole report
        return f"<key_label raised {type(error).__name__}>"
