"""Options as people write them in configuration files and environment variables."""

from __future__ import annotations

import configparser
import datetime
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from itertools import accumulate
from typing import Any

from hotpool._config.rules import Rule
from hotpool._config.schema import Schema, normalize
from hotpool._observe.labels import printable, with_article

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = rf"(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]{{1,3}})?"
_TERM = rf"({_NUMBER})\s*([a-zµμ]+)\s*"
_PART = r"([0-9]+(?:\.[0-9]+)?)"
# Years and months have no fixed length.
_ISO_DURATION = f"p(?:{_PART}w)?(?:{_PART}d)?(?:t(?=.)(?:{_PART}h)?(?:{_PART}m)?(?:{_PART}s)?)?"
_CLOCK = r"([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)"
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_NONE = {"none", "null", "off", "false", "disabled", "unlimited", "inf", "infinity"}
_SECONDS = {
    unit: Fraction(seconds)
    for seconds, units in {
        "1e-6": "us µs μs microsecond microseconds",
        "1e-3": "ms msec millis millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
        "604800": "w week weeks",
    }.items()
    for unit in units.split()
}
# A bare "M" is left out: Docker reads it as 2**20 and Kubernetes as 10**6.
_BYTES = {"b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024))
}


def read_options(schema: Schema, mapping: Mapping[str, object], prefix: str) -> dict[str, Any]:
    """The checked options that `mapping` sets under `prefix`."""
    if not isinstance(mapping, Mapping):
        raise TypeError(
            f"mapping must be a mapping of options; got {with_article(type(mapping).__name__)}"
        )
    if not isinstance(prefix, str):
        raise TypeError(f"prefix must be a string; got {prefix!r}")
    options: dict[str, object] = {}
    keys: dict[str, str] = {}
    for key, name, raw in _settings(schema, mapping, normalize(prefix)):
        try:
            if name not in schema.rules:
                raise schema.unknown_option(name)
            value = schema.check(name, _parse(name, schema.rules[name], raw))
        except (TypeError, ValueError) as error:
            raise type(error)(f"{error}" if key == name else f"{key}: {error}") from None
        earlier = options.setdefault(name, value)
        keys.setdefault(name, key)
        # The type counts: an eviction_batch of 1 is one object, and 1.0 is all of them.
        if (type(earlier), earlier) != (type(value), value):
            raise ValueError(
                f"{name} is set twice, to {earlier!r} by {keys[name]} and to {value!r} by {key}"
            )
    return options


def _settings(
    schema: Schema, mapping: Mapping[str, object], prefix: str
) -> Iterator[tuple[str, str, object]]:
    """Each value that is meant for the pool and is not blank, after its key and its option."""
    shared = mapping is os.environ and not prefix
    for key in mapping:
        if not isinstance(key, str):
            raise TypeError(f"option names must be strings; got {key!r}")
        if prefix and prefix.startswith(normalize(key)):
            if isinstance(table := _lookup(mapping, key), Mapping):
                yield from _settings(schema, table, prefix.removeprefix(normalize(key)))
            continue
        name = _option_name(schema, key, prefix)
        if name is None or (shared and name not in schema.rules):
            continue
        raw = _lookup(mapping, key)
        # `parse_qs` gives a list for each name, with a value for each time that it occurs.
        for value in raw if isinstance(raw, list) and raw and name != "keep_on" else [raw]:
            if not _is_blank(value):
                yield printable(key), name, value


def _option_name(schema: Schema, key: str, prefix: str) -> str | None:
    """What `key` names after the prefix, which need not be an option. None if it is outside."""
    words = [word.lower() for word in _WORD_BREAK.split(key) if word]
    starts = list(accumulate(words, initial=""))
    if not starts[-1].startswith(prefix):
        return None
    rest = starts[-1].removeprefix(prefix)
    if prefix in starts:
        return schema.own_names.get(rest) or "_".join(words[starts.index(prefix) :])
    # configparser turns poolMaxSize into poolmaxsize, but "pooling" is another's word.
    return schema.own_names.get(rest, rest if rest in schema.foreign_names else None)


def _is_blank(raw: object) -> bool:
    # YAML reads a blank as None. Taking that for "no limit" would remove a cap unasked.
    return raw is None or (isinstance(raw, str) and not _bare(raw))


def _lookup(mapping: Mapping[str, object], key: str) -> object:
    if not isinstance(mapping, configparser.SectionProxy):
        return mapping[key]
    try:
        return mapping[key]
    except configparser.InterpolationSyntaxError:  # the sign in "10%"
        return mapping.get(key, raw=True)


def _bare(text: str) -> str:
    """Without quotes, or the comment that configparser and Docker's env files leave in a value."""
    text = re.sub(r"(?<!\S)[#;].*", "", text).strip()
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1].strip() if quoted else text


def _parse(name: str, rule: Rule, raw: object) -> object:
    """Turn what a settings file gave into a value for `check`."""
    if rule.kind == "exceptions":
        return _exceptions(raw)
    # A parser's guess at a type is undone, so that a value means the same in every format.
    if not isinstance(raw, str) and type(raw) not in (bool, int, float, datetime.time):
        return raw
    text = _bare(str(raw)).lower()
    if rule.none and text in _NONE:
        return None
    parser, expected = _PARSERS[rule.kind]
    try:
        if text.startswith("-"):  # other pools write -1 for no limit
            raise ValueError
        return parser(text)
    except (ValueError, KeyError, OverflowError):
        alternative = f", or 'none' for {rule.none}" if rule.none else ""
        raise ValueError(f"{name} must be {expected}{alternative}; got {raw!r}") from None


def _match(pattern: str, text: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, text):
        return match
    raise ValueError


def _number(text: str) -> int | float:
    _match(rf"[+-]?{_NUMBER}", text)
    return int(text) if re.fullmatch(rf"[+-]?{_DIGITS}", text) else float(text)


def _count(text: str) -> int:
    number = _number(text)
    # "1.000" is a thousand in much of the world.
    if number != int(number) or re.search(r"\.[0-9]{3}$", text):
        raise ValueError
    return int(number)


def _switch(text: str) -> bool:
    return configparser.ConfigParser.BOOLEAN_STATES[text.removesuffix(".0")]


def _duration(text: str) -> float:
    if match := re.fullmatch(_ISO_DURATION, text) or re.fullmatch(_CLOCK, text):
        parts = zip(reversed(match.groups()), "smhdw", strict=False)
        text = "".join(reversed([amount + unit for amount, unit in parts if amount])) or text
    if not text[-1].isalpha():
        return _number(text)
    _match(rf"(?:{_TERM})++", text)
    terms = [(Fraction(amount), _SECONDS[unit]) for amount, unit in re.findall(_TERM, text)]
    units = [unit for _, unit in terms]
    if units != sorted(set(units), reverse=True):  # "1m30m" is a slip, not 31 minutes
        raise ValueError
    return float(sum(amount * unit for amount, unit in terms))


def _share(text: str) -> int | float:
    if text.endswith("%"):
        return float(Fraction(_match(rf"({_NUMBER})\s*%", text)[1]) / 100)
    return _number(text)


def _batch(text: str) -> int | float:
    share = _share(text)
    return share if share <= 1 or text.endswith("%") else _count(text)


def _size(text: str) -> int:
    if not text[-1].isalpha():
        return _count(text)
    amount, unit = _match(_TERM, text).groups()
    return int(Fraction(amount) * _BYTES[unit])


def _no_text(text: str) -> None:
    raise ValueError


def _exceptions(raw: object) -> object:
    if isinstance(raw, str | bool):
        raw = [str(raw)]
    if not isinstance(raw, list | tuple):
        return raw
    classes: list[object] = []
    for item in raw:
        if isinstance(item, str):
            names = re.findall(r"""[^\s,'"()\[\]]+""", _bare(item))
            classes += (_exception(name) for name in names if name.lower() not in _NONE)
        elif item is not None:
            classes.append(item)
    return classes


def _exception(name: str) -> type[BaseException]:
    # Settings must not run code: nothing is imported, and no module's __getattr__ is called.
    module, _, attribute = name.rpartition(".")
    found = inspect.getattr_static(sys.modules.get(module or "builtins"), attribute, None)
    if isinstance(found, type) and issubclass(found, BaseException):
        return found
    raise ValueError(
        "keep_on must list builtin exceptions, or module.Name for those of modules that are "
        f"already imported; got {name!r}"
    )


_PARSERS: dict[str, tuple[Callable[[str], object], str]] = {
    "count": (_count, "an integer such as '16' or '1_000'"),
    "duration": (_duration, "a duration such as '30', '1.5s', '500ms', '1h30m' or 'PT30S'"),
    "share": (_share, "a share such as '0.1' or '10%'"),
    "batch": (_batch, "a count such as '16' or a share such as '0.25' or '25%'"),
    "size": (_size, "a size such as '1048576', '512MB' or '1GiB'"),
    "switch": (_switch, "yes/no, on/off, true/false or 1/0"),
    "budget": (_no_text, "a Budget, HostBudget or RedisBudget, given in code"),
    "policy": (_no_text, "a callable, given in code"),
}
