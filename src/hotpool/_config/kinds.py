"""The kinds of pool."""

import enum


class PoolKind(enum.Flag):
    """The traits of a pool that decide which options apply to it."""

    PLAIN = 0
    KEYED = enum.auto()
    ASYNC = enum.auto()
    SOFT = enum.auto()
    FIXED = enum.auto()
