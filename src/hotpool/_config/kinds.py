"""The kinds of pool, and why some kinds refuse some options."""

import enum
from typing import NamedTuple


class PoolKind(enum.Flag):
    """The traits of a pool that decide which options apply to it."""

    PLAIN = 0
    KEYED = enum.auto()
    ASYNC = enum.auto()
    SOFT = enum.auto()
    FIXED = enum.auto()
    CAN_VALIDATE = enum.auto()  # added by `resolve`, since it depends on the hooks


class Restriction(NamedTuple):
    """An option must keep its default, unless the pool has `trait` exactly when it is `needed`."""

    trait: PoolKind
    needed: bool
    reason: str

    def refuses(self, kind: PoolKind) -> bool:
        return (self.trait in kind) != self.needed


def only_keyed(instead: str) -> Restriction:
    reason = f"applies only to a keyed pool; use {instead} or a KeyedPool"
    return Restriction(PoolKind.KEYED, True, reason)


def not_keyed(instead: str) -> Restriction:
    return Restriction(PoolKind.KEYED, False, f"does not apply to a keyed pool; use {instead}")


ONLY_SOFT = Restriction(
    PoolKind.SOFT, True, "applies only to a SoftPool; use one, or bound this pool with max_size"
)
NOT_SOFT = Restriction(
    PoolKind.SOFT,
    False,
    "does not apply to a SoftPool, which has no cap and never waits; "
    "leave it None, and use max_idle, memory_limit or a Pool",
)
NOT_FIXED = Restriction(
    PoolKind.FIXED,
    False,
    "does not apply to a fixed set, whose objects are never created or destroyed; "
    "use a pool with a factory",
)
NEEDS_VALIDATE = Restriction(
    PoolKind.CAN_VALIDATE,
    True,
    "needs a validate hook; pass validate= or define validate on the factory",
)
