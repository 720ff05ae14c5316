"""Every option of a pool, and the checks that involve several options or the kind of pool.

To add an option, give `PoolConfig` a field, and `PoolOptions` a line for type checkers.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias, TypedDict, Unpack, get_args

from hotpool._config import rules
from hotpool._config.kinds import (
    NEEDS_VALIDATE,
    NOT_FIXED,
    NOT_SOFT,
    ONLY_SOFT,
    PoolKind,
    not_keyed,
    only_keyed,
)
from hotpool._config.schema import Option, Schema
from hotpool._observe.labels import with_article
from hotpool._observe.stats import ObjectInfo

if TYPE_CHECKING:
    from datetime import timedelta

KeepOn: TypeAlias = type[BaseException] | Iterable[type[BaseException]] | Callable[[Any], object]


class PoolOptions(TypedDict, total=False):
    """The keyword arguments of `PoolConfig`, of every pool and of `configure`."""

    max_size: int | None
    min_idle: int
    max_idle: int | None
    min_idle_time: "float | timedelta"
    timeout: "float | timedelta | None"
    max_waiters: int | None
    target_wait: "float | timedelta | None"
    reserved: int
    lifo: bool
    fair: bool
    validate_on_create: bool
    validate_on_borrow: bool
    validate_on_return: bool
    validate_while_idle: bool
    validate_after: "float | timedelta"
    max_validate_attempts: int
    keep_on: KeepOn
    idle_timeout: "float | timedelta | None"
    hard_idle_timeout: "float | timedelta | None"
    max_lifetime: "float | timedelta | None"
    lifetime_jitter: float
    max_uses: int | None
    eviction_interval: "float | timedelta | None"
    eviction_batch: int | float | None
    eviction_policy: Callable[[ObjectInfo, int, "PoolConfig"], bool] | None
    max_creating: int | None
    create_in_background: bool
    create_grace: "float | timedelta"
    check_timeout: "float | timedelta | None"
    leak_after: "float | timedelta | None"
    abandon_after: "float | timedelta | None"
    track_borrows: bool
    guard: bool
    show_keys: bool
    show_errors: bool
    max_size_per_key: int | None
    max_idle_per_key: int | None
    min_idle_per_key: int
    min_free_memory: float | None
    memory_limit: int | None
    budget: rules.BaseBudget | None
    weight: int | Callable[[Any], int]


@dataclass(frozen=True, init=False, kw_only=True)
class PoolConfig:
    """A checked, immutable set of pool options.

    A duration is given in seconds or as a `timedelta`, and is stored as seconds. None means no
    limit, or off. `vars(config)` holds only the options that were given.

    Args:
        **options: A value for any of the attributes. The others keep their defaults.

    Raises:
        TypeError: A name is not an option, or a value has the wrong type.
        ValueError: A value is out of range, or a minimum is above its maximum.
    """

    max_size: Annotated[
        int | None,
        Option(
            rules.LIMIT,
            NOT_SOFT,
            foreign="maxtotal maxactive poolsize size maxpoolsize maximumpoolsize maxconnections "
            "maxconn maxoverflow capacity limit max",
        ),
    ] = 8
    """The most objects that may exist at once, whether idle, lent, being created or being
    destroyed. Keyed and soft pools have no such limit by default."""

    min_idle: Annotated[
        int,
        Option(
            rules.COUNT,
            not_keyed("min_idle_per_key"),
            NOT_FIXED,
            foreign="minsize minimumidle minpoolsize minconnections minconn mincached min",
        ),
    ] = 0
    """How many idle objects the pool keeps ready, from its first use on. It creates them in the
    background. This may not exceed `max_size` or `max_idle`."""

    max_idle: Annotated[
        int | None,
        Option(rules.LIMIT_OR_ZERO, NOT_FIXED, foreign="maxcached maxkeepaliveconnections"),
    ] = None
    """The most idle objects that the pool keeps. It destroys any beyond this number."""

    min_idle_time: Annotated[float, Option(rules.DURATION)] = 0.0
    """How long an object beyond `max_idle` stays idle before it is destroyed. With 0, it is
    destroyed as it is returned."""

    timeout: Annotated[
        float | None,
        Option(
            rules.TIME_LIMIT,
            foreign="maxwait maxwaitmillis maxwaitduration pooltimeout connectiontimeout "
            "acquiretimeout borrowtimeout block blocking blockwhenexhausted",
        ),
    ] = 30.0
    """The longest that a borrow waits, over all its retries. With 0, a borrow never waits for
    another borrower."""

    max_waiters: Annotated[
        int | None, Option(rules.LIMIT_OR_ZERO, NOT_SOFT, foreign="maxwaiting maxwaitingclients")
    ] = None
    """The most borrowers that may wait at once. Any more get `PoolExhausted` straight away, unless
    their priority is above 0."""

    target_wait: Annotated[float | None, Option(rules.PERIOD, NOT_SOFT)] = None
    """For services whose clients give up unseen. Once the queue has not been empty for ten times
    this long, a borrower that has waited longer than this gets `PoolOverloaded`."""

    reserved: Annotated[int, Option(rules.COUNT, NOT_SOFT)] = 0
    """How many slots only a borrower with a priority above 0 may take. In a keyed pool, it applies
    to the total and to each key."""

    lifo: Annotated[bool, Option(rules.SWITCH, foreign="fifo uselifo pooluselifo")] = True
    """Whether the object that was returned last is lent first. If false, the one that has been idle
    longest is lent first."""

    fair: Annotated[bool, Option(rules.SWITCH, foreign="fairness")] = False
    """Whether borrowers are served in strict order of arrival. If false, a running borrower may
    overtake those that have waited for less than about a millisecond, and during an overload those
    that are too old to finish are passed over."""

    validate_on_create: Annotated[
        bool, Option(rules.SWITCH, NEEDS_VALIDATE, NOT_FIXED, foreign="testoncreate")
    ] = False
    """Whether `validate` runs on each new object."""

    validate_on_borrow: Annotated[
        bool, Option(rules.SWITCH, foreign="testonborrow preping poolpreping")
    ] = True
    """Whether `validate`, if there is one, runs before an object is lent."""

    validate_on_return: Annotated[
        bool, Option(rules.SWITCH, NEEDS_VALIDATE, foreign="testonreturn")
    ] = False
    """Whether `validate` runs on each object that is returned."""

    validate_while_idle: Annotated[
        bool, Option(rules.SWITCH, NEEDS_VALIDATE, foreign="testwhileidle")
    ] = False
    """Whether maintenance runs `validate` on idle objects."""

    validate_after: Annotated[float, Option(rules.DURATION)] = 0.0
    """A borrow skips `validate` for an object that was used more recently than this."""

    max_validate_attempts: Annotated[int, Option(rules.POSITIVE_COUNT)] = 2
    """How many new objects may fail their checks within one borrow before it raises
    `ValidationFailed`."""

    keep_on: Annotated[
        tuple[type[BaseException], ...] | Callable[[Any], object], Option(rules.EXCEPTIONS)
    ] = ()
    """The exceptions that may leave a lease's `with` block without harm to the object: their
    classes, or a function that says so of an exception. Any other exception destroys it. An
    exception group is harmless if all its members are."""

    idle_timeout: Annotated[
        float | None,
        Option(
            rules.TIME_LIMIT,
            foreign="maxidletime keepaliveexpiry softminevictableidletime "
            "softminevictableidleduration maxinactiveconnectionlifetime",
        ),
    ] = 600.0
    """Maintenance destroys objects that have been idle for longer than this, but leaves `min_idle`
    of them."""

    hard_idle_timeout: Annotated[
        float | None,
        Option(
            rules.TIME_LIMIT, NOT_FIXED, foreign="minevictableidletime minevictableidleduration"
        ),
    ] = None
    """An object that has been idle for longer than this is never lent again, whatever `min_idle`
    is."""

    max_lifetime: Annotated[
        float | None,
        Option(rules.POSITIVE_TIME_LIMIT, NOT_FIXED, foreign="recycle poolrecycle maxage ttl"),
    ] = None
    """An object older than this is never lent again. A loan is never interrupted."""

    lifetime_jitter: Annotated[float, Option(rules.SHARE)] = 0.1
    """Each object's lifetime is shortened at random by up to this share, so that objects made
    together do not expire together."""

    max_uses: Annotated[
        int | None, Option(rules.LIMIT, NOT_FIXED, foreign="maxusage maxqueries")
    ] = None
    """How many times an object is lent before it is destroyed."""

    eviction_interval: Annotated[
        float | None,
        Option(rules.PERIOD, foreign="timebetweenevictionruns durationbetweenevictionruns"),
    ] = 30.0
    """The time between maintenance passes over the idle objects. None turns them off."""

    eviction_batch: Annotated[
        int | float | None, Option(rules.BATCH, foreign="numtestsperevictionrun")
    ] = None
    """How many idle objects one maintenance pass examines. An int is a count and a float is a
    share, so `1` is one object and `1.0` is all of them."""

    eviction_policy: Annotated[
        Callable[[ObjectInfo, int, "PoolConfig"], bool] | None, Option(rules.POLICY, NOT_FIXED)
    ] = None
    """A function that decides, in place of the idle rules, whether maintenance destroys an idle
    object. It gets the object's `ObjectInfo`, the number of idle objects and the config, and
    returns true to destroy. It may not be async."""

    max_creating: Annotated[int | None, Option(rules.LIMIT, NOT_SOFT, foreign="maxconnecting")] = (
        None
    )
    """The most calls of `create` that may run at once."""

    create_in_background: Annotated[bool, Option(rules.SWITCH, NOT_FIXED)] = False
    """Whether `create` runs on a helper thread, so that one that hangs cannot keep a borrower past
    its timeout. In an async pool this applies to a sync `create`, and to the sync `destroy` of its
    objects. An async `create` always runs in a task."""

    create_grace: Annotated[float, Option(rules.DURATION, NOT_FIXED)] = 0.0
    """Once `create` has worked, how long a borrower waits for a returned object or a retry while
    `create` fails, before it gets the error. One retry runs at a time."""

    check_timeout: Annotated[
        float | None, Option(rules.POSITIVE_TIME_LIMIT, foreign="validationtimeout")
    ] = None
    """The longest that an async `activate`, `validate` or `passivate` may take. None means the
    pool's `timeout`."""

    leak_after: Annotated[float | None, Option(rules.PERIOD, foreign="leakdetectionthreshold")] = (
        None
    )
    """A loan that goes unused for this long is logged, once, as a possible leak."""

    abandon_after: Annotated[
        float | None, Option(rules.PERIOD, foreign="removeabandonedtimeout")
    ] = None
    """A loan that goes unused for this long loses its slot in the pool, and its late return is
    ignored."""

    track_borrows: Annotated[bool, Option(rules.SWITCH, foreign="logabandoned")] = False
    """Whether the pool records the stack of each borrow. It does so anyway if `leak_after` or
    `abandon_after` is set."""

    guard: Annotated[bool, Option(rules.SWITCH)] = False
    """Whether the pool lends a proxy, which raises `LeaseExpired` once the loan has ended."""

    show_keys: Annotated[bool, Option(rules.SWITCH)] = False
    """Whether errors, logs and `hotpool top` show keys, which may hold secrets. If false, they show
    an alias for each key."""

    show_errors: Annotated[bool, Option(rules.SWITCH)] = False
    """Whether logs and `hotpool top` show the messages of errors, which may hold secrets."""

    max_size_per_key: Annotated[
        int | None,
        Option(rules.LIMIT, only_keyed("max_size"), foreign="maxtotalperkey limitperhost"),
    ] = 8
    """In a keyed pool, the most objects that may exist for one key."""

    max_idle_per_key: Annotated[int | None, Option(rules.LIMIT_OR_ZERO, only_keyed("max_idle"))] = (
        None
    )
    """In a keyed pool, the most idle objects that are kept for one key."""

    min_idle_per_key: Annotated[int, Option(rules.COUNT, only_keyed("min_idle"))] = 0
    """In a keyed pool, how many idle objects are kept ready for each key that was given to
    `prepare`. This may not exceed `max_size` or either limit for a key."""

    min_free_memory: Annotated[float | None, Option(rules.SHARE_OR_OFF, ONLY_SOFT)] = 0.1
    """A `SoftPool` destroys idle objects when less than this share of the memory of the machine or
    container is free."""

    memory_limit: Annotated[int | None, Option(rules.SIZE_LIMIT, ONLY_SOFT)] = None
    """A `SoftPool` destroys idle objects when the process has more resident bytes than this."""

    budget: Annotated[rules.BaseBudget | None, Option(rules.BUDGET, NOT_FIXED)] = None
    """A limit that this pool shares with others: a `Budget`, `HostBudget` or `RedisBudget`. Each
    object counts against it from before `create` until after `destroy`."""

    weight: Annotated[int | Callable[[Any], int], Option(rules.WEIGHT, NOT_FIXED)] = 1
    """How much of the budget one object takes, such as its size in bytes. In a keyed pool, it may
    be a function of the key."""

    def __init__(self, **options: Unpack[PoolOptions]) -> None:
        _store(self, options)
        _check_minimums(self)

    def __replace__(self, **options: Unpack[PoolOptions]) -> Self:
        # The generated one would mark every option as given, max_size=8 among them.
        merged: dict[str, Any] = {**vars(self), **options}
        return type(self)(**merged)

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, object], prefix: str = "") -> Self:
        """Read options from parsed TOML, YAML, JSON, INI or a query string, or from `os.environ`.

        Args:
            mapping: The settings. `max_size`, `MAX-SIZE` and `maxSize` are the same name. A value
                may be text such as "30", "500ms", "yes" or "none". A blank or None is not set.
            prefix: If given, only the names under it are read. The prefix `db.pool` finds
                `DB_POOL_MAX_SIZE`, and `max_size` in the table `pool` of the table `db`.

        Returns:
            A config with the options that the mapping sets.

        Raises:
            TypeError: A name is not an option, or a value has the wrong type.
            ValueError: A value cannot be read or is out of range, or an option has two values.
        """
        from hotpool._config.text import read_options  # few programs need its parsers

        return cls(**read_options(SCHEMA, mapping, prefix))


SCHEMA = Schema({field.name: get_args(field.type)[1] for field in fields(PoolConfig)})
check = SCHEMA.check


def resolve(
    kind: PoolKind, base: PoolConfig | None, options: Mapping[str, object], *, can_validate: bool
) -> PoolConfig:
    """Lay `options` over `base` and check the result for a pool of this kind."""
    defaults, refusals = _defaults_and_refusals(kind, can_validate)
    config = object.__new__(PoolConfig)
    given = config.__dict__
    given.update(defaults)
    if base is not None:
        if not isinstance(base, PoolConfig):
            raise TypeError(
                f"config must be a PoolConfig or None; got {with_article(type(base).__name__)} "
                "(PoolConfig.from_mapping makes one from a mapping)"
            )
        given.update(vars(base))
    _store(config, options)
    for name, value in given.items():
        if name in refusals and value != defaults.get(name, getattr(PoolConfig, name)):
            raise ValueError(f"{name}={value!r} {refusals[name]}")
    # True is the default, so only asking for it here shows that a check is expected.
    if not can_validate and options.get("validate_on_borrow"):
        raise ValueError(f"validate_on_borrow=True {NEEDS_VALIDATE.reason}")
    _check_minimums(config)
    if "weight" in given:
        _check_weight(config, kind)
    for limit in ("max_size", "max_size_per_key") if config.reserved else ():
        most = getattr(config, limit) if limit not in refusals else None
        if most is not None and config.reserved >= most:
            raise ValueError(f"reserved must be less than {limit} ({most}); got {config.reserved}")
    return config


def _store(config: PoolConfig, options: Mapping[str, object]) -> None:
    given = config.__dict__
    for name, value in options.items():
        given[name] = check(name, value)


def _check_weight(config: PoolConfig, kind: PoolKind) -> None:
    if callable(config.weight):
        if PoolKind.KEYED not in kind:
            raise ValueError("weight may be a function only in a keyed pool; give an integer")
    elif config.budget is not None and config.weight > config.budget.limit:
        raise ValueError(
            f"weight must be at most the budget's limit ({config.budget.limit}); "
            f"got {config.weight}"
        )


def _check_minimums(config: PoolConfig) -> None:
    if config.min_idle:
        _check_minimum(config, "min_idle", "max_size", "max_idle")
    if config.min_idle_per_key:
        _check_minimum(config, "min_idle_per_key", "max_size_per_key", "max_idle_per_key")
        if "max_size" in vars(config):  # a keyed pool has no total unless it is given one
            _check_minimum(config, "min_idle_per_key", "max_size")


def _check_minimum(config: PoolConfig, minimum: str, *limits: str) -> None:
    least = getattr(config, minimum)
    for limit in limits:
        most = getattr(config, limit)
        if most is not None and least > most:
            origin = "" if limit in vars(config) else ", the default"
            raise ValueError(f"{minimum} must be at most {limit} ({most}{origin}); got {least}")


@functools.cache
def _defaults_and_refusals(
    kind: PoolKind, can_validate: bool
) -> tuple[dict[str, object], dict[str, str]]:
    """This kind's own defaults, and why each option that it cannot honour must keep its default."""
    if can_validate:
        kind |= PoolKind.CAN_VALIDATE
    refusals = {
        name: restriction.reason
        for name, option in SCHEMA.options.items()
        for restriction in option.restrictions
        if restriction.refuses(kind)
    }
    uncapped = kind & (PoolKind.KEYED | PoolKind.SOFT)
    return {"max_size": None} if uncapped else {}, refusals
