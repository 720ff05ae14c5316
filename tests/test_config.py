import copy
import dataclasses
import functools
import math
import pickle
import re
import subprocess
import sys
import typing
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pytest

from hotpool._config.kinds import PoolKind
from hotpool._config.options import SCHEMA, PoolConfig, PoolOptions, resolve

PLAIN, KEYED, ASYNC = PoolKind.PLAIN, PoolKind.KEYED, PoolKind.ASYNC
SOFT, FIXED = PoolKind.SOFT, PoolKind.FIXED
RULES = SCHEMA.rules
DEFAULTS = dataclasses.asdict(PoolConfig())
NAMES = {"timedelta": timedelta, "PoolConfig": PoolConfig}
NUMERIC = [n for n, rule in RULES.items() if rule.kind not in ("switch", "exceptions", "policy")]


class Three:
    def __index__(self):
        return 3


class AsyncCallable:
    async def __call__(self, *args):
        return True


async def async_policy(*args):
    return True


def resolved(kind, base=None, can_validate=True, **options):
    return resolve(kind, base, options, can_validate=can_validate)


def test_fields_keywords_and_rules_are_in_step():
    assert list(DEFAULTS) == list(PoolOptions.__annotations__) == list(RULES)
    assert not PoolOptions.__required_keys__


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_keyword_takes_its_fields_type_and_what_is_converted_to_it(name):
    stored = typing.get_type_hints(PoolConfig)[name]
    accepted = typing.get_type_hints(PoolOptions, localns=NAMES)[name]
    if RULES[name].kind == "duration":
        assert accepted == stored | timedelta
    elif RULES[name].kind != "exceptions":
        assert accepted == stored
    assert bool(RULES[name].none) == (type(None) in typing.get_args(stored))


def test_defaults():
    assert {name: value for name, value in DEFAULTS.items() if value} == {
        "weight": 1,
        "max_size": 8,
        "timeout": 30.0,
        "lifo": True,
        "validate_on_borrow": True,
        "max_validate_attempts": 2,
        "idle_timeout": 600.0,
        "lifetime_jitter": 0.1,
        "eviction_interval": 30.0,
        "max_size_per_key": 8,
        "min_free_memory": 0.1,
    }
    assert PoolConfig(**DEFAULTS) == PoolConfig()


def test_is_a_frozen_keyword_only_dataclass():
    config = PoolConfig(max_size=4, keep_on=[KeyError])
    assert dataclasses.replace(config, max_size=8, keep_on=()) == PoolConfig()
    assert hash(PoolConfig(max_size=8)) == hash(PoolConfig())
    assert config != PoolConfig()
    assert repr(config).startswith("PoolConfig(max_size=4, min_idle=0,")
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.max_size = 5
    with pytest.raises(ValueError, match="min_idle"):
        dataclasses.replace(config, min_idle=5)
    with pytest.raises(TypeError, match="positional"):
        PoolConfig(4)


def test_only_given_options_are_stored_and_copied():
    config = PoolConfig(leak_after=5)
    for twin in config, copy.deepcopy(config), pickle.loads(pickle.dumps(config)):
        assert vars(twin) == {"leak_after": 5.0}
        assert twin.track_borrows is False
    assert vars(config.__replace__(fair=True)) == {"leak_after": 5.0, "fair": True}


@pytest.mark.parametrize(
    ("name", "given", "stored"),
    [
        ("max_size", Three(), 3),
        ("max_size", 2**62, 2**62),
        ("max_size", math.inf, None),
        ("max_waiters", 0, 0),
        ("max_idle", 0, 0),
        ("timeout", 0, 0.0),
        ("timeout", Three(), 3.0),
        ("timeout", timedelta(milliseconds=1500), 1.5),
        ("timeout", Decimal("0.5"), 0.5),
        ("timeout", math.inf, None),
        ("idle_timeout", 0, 0.0),
        ("hard_idle_timeout", 0, 0.0),
        ("eviction_interval", None, None),
        ("lifetime_jitter", 0, 0.0),
        ("eviction_batch", 1, 1),
        ("eviction_batch", 1.0, 1.0),
        ("eviction_batch", Fraction(1, 4), 0.25),
        ("eviction_policy", max, max),
        ("keep_on", KeyError, (KeyError,)),
        ("keep_on", iter([KeyError, GeneratorExit]), (KeyError, GeneratorExit)),
    ],
)
def test_accepted_values(name, given, stored):
    value = getattr(PoolConfig(**{name: given}), name)
    assert (value, type(value)) == (stored, type(stored))


@pytest.mark.parametrize("name", NUMERIC)
@pytest.mark.parametrize(
    "value", [True, "1", b"1", 1j, -1, math.nan, -math.inf, pytest.param(10**400, id="huge")]
)
def test_no_number_option_takes(name, value):
    with pytest.raises(
        (TypeError, ValueError), match=f"^{name} must be .*{re.escape(repr(value))}"
    ):
        PoolConfig(**{name: value})


@pytest.mark.parametrize(
    ("error", "names", "value"),
    [
        (ValueError, "max_size max_size_per_key max_uses max_creating max_validate_attempts", 0),
        (ValueError, "eviction_interval max_lifetime leak_after abandon_after", 0),
        (ValueError, "eviction_batch memory_limit", 0),
        (ValueError, "max_size min_idle eviction_batch", 2**62 + 1),
        (ValueError, "lifetime_jitter min_free_memory", 1),
        (ValueError, "eviction_batch", 2.0),
        (ValueError, "eviction_batch", 0.0),
        (ValueError, "min_idle_time validate_after", math.inf),
        (ValueError, "timeout", timedelta(seconds=-1)),
        (TypeError, "max_size", 8.0),
        (TypeError, "min_idle validate_after max_validate_attempts lifo keep_on", None),
        (TypeError, "lifo eviction_policy keep_on", 1),
        (TypeError, "keep_on", KeyError()),
        (TypeError, "keep_on", [KeyError, int]),
        (TypeError, "eviction_policy", async_policy),
        (TypeError, "eviction_policy", functools.partial(async_policy)),
        (TypeError, "eviction_policy", AsyncCallable()),
    ],
)
def test_refused_values(error, names, value):
    for name in names.split():
        with pytest.raises(error, match=f"^{name} must be .*; got {re.escape(repr(value))}$"):
            PoolConfig(**{name: value})


def test_hints():
    with pytest.raises(ValueError, match="None means no limit"):
        PoolConfig(max_size=-1)
    for name in "timeout", "lifo", "keep_on":
        with pytest.raises(TypeError, match="from_mapping"):
            PoolConfig(**{name: "1"})


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("maxsize", "max_size"),
        ("timout", "timeout"),
        ("maxTotal", "max_size"),
        ("pool_size", "max_size"),
        ("maxWait", "timeout"),
        ("testOnBorrow", "validate_on_borrow"),
        ("timeBetweenEvictionRunsMillis", "eviction_interval"),
    ],
)
def test_unknown_names_suggest_the_nearest(name, meant):
    with pytest.raises(TypeError, match=f"unknown option '{name}'; did you mean '{meant}'"):
        PoolConfig(**{name: 1})


def test_a_name_like_no_other_lists_the_options():
    with pytest.raises(TypeError, match="the options are max_size, min_idle"):
        PoolConfig(host="db")


@pytest.mark.parametrize(
    ("floor", "cap"),
    [
        ("min_idle", "max_size"),
        ("min_idle", "max_idle"),
        ("min_idle_per_key", "max_size_per_key"),
        ("min_idle_per_key", "max_idle_per_key"),
        ("min_idle_per_key", "max_size"),
    ],
)
def test_a_floor_may_reach_its_cap_but_not_pass_it(floor, cap):
    assert getattr(PoolConfig(**{floor: 2, cap: 2}), floor) == 2
    with pytest.raises(ValueError, match=rf"{floor} must be at most {cap} \(2\); got 3"):
        PoolConfig(**{floor: 3, cap: 2})


def test_the_default_max_size_binds_only_where_it_applies():
    assert PoolConfig(min_idle_per_key=20, max_size_per_key=20).min_idle_per_key == 20
    assert resolved(SOFT, min_idle=20).min_idle == 20
    with pytest.raises(ValueError, match=r"max_size \(8, the default\)"):
        resolved(PLAIN, min_idle=20)


def test_resolve_checks_the_merged_result_and_leaves_the_base_alone():
    base = PoolConfig(max_size=32, min_idle=10)
    assert vars(resolved(PLAIN, base, min_idle=20)) == {"max_size": 32, "min_idle": 20}
    assert resolved(PLAIN, base, max_size=2, min_idle=1) == PoolConfig(max_size=2, min_idle=1)
    with pytest.raises(ValueError, match="min_idle must be at most max_size"):
        resolved(PLAIN, base, max_size=2)
    assert vars(base) == {"max_size": 32, "min_idle": 10}


def test_resolve_refuses_a_base_that_is_no_config():
    with pytest.raises(TypeError, match="config must be a PoolConfig or None; got a dict"):
        resolved(PLAIN, {})
    with pytest.raises(TypeError, match="got an object"):
        resolved(PLAIN, object())


@pytest.mark.parametrize("kind", [KEYED, KEYED | ASYNC, SOFT])
def test_no_total_cap_by_default(kind):
    first = resolved(kind, PoolConfig(timeout=1))
    assert first.max_size is None
    assert resolved(kind, first, fair=True).max_size is None
    assert resolved(kind, dataclasses.replace(first, fair=True)).max_size is None


def test_a_keyed_pool_keeps_a_given_total():
    assert resolved(KEYED, PoolConfig(max_size=8)).max_size == 8


@pytest.mark.parametrize(
    ("kind", "name", "value", "advice"),
    [
        (PLAIN, "max_size_per_key", 2, "use max_size"),
        (ASYNC, "max_idle_per_key", 0, "use max_idle"),
        (SOFT, "min_idle_per_key", 1, "use min_idle"),
        (KEYED, "min_idle", 1, "use min_idle_per_key"),
        (PLAIN, "memory_limit", 1, "SoftPool"),
        (KEYED, "min_free_memory", 0.5, "SoftPool"),
        (SOFT, "max_size", 8, "no cap"),
        (SOFT, "max_waiters", 0, "never waits"),
        (SOFT, "max_creating", 1, "never waits"),
        (FIXED, "min_idle", 1, "factory"),
        (FIXED, "max_idle", 1, "factory"),
        (FIXED, "hard_idle_timeout", 1.0, "factory"),
        (FIXED, "max_lifetime", 1.0, "factory"),
        (FIXED | ASYNC, "max_uses", 1, "factory"),
        (FIXED, "eviction_policy", max, "factory"),
        (FIXED, "create_in_background", True, "factory"),
        (FIXED, "validate_on_create", True, "factory"),
    ],
)
def test_options_that_do_not_apply(kind, name, value, advice):
    for base, options in (None, {name: value}), (PoolConfig(**{name: value}), {}):
        with pytest.raises(ValueError, match=f"^{name}={value!r} .*{advice}"):
            resolved(kind, base, **options)


@pytest.mark.parametrize("kind", [PLAIN, KEYED, ASYNC, FIXED])
def test_default_values_always_apply(kind):
    assert resolved(kind, **DEFAULTS) == PoolConfig()


def test_async_pools_accept_create_in_background():
    assert resolved(ASYNC, create_in_background=True).create_in_background is True


@pytest.mark.parametrize("when", ["on_create", "on_borrow", "on_return", "while_idle"])
def test_validation_needs_a_hook(when):
    name = f"validate_{when}"
    assert getattr(resolved(PLAIN, **{name: True}), name) is True
    assert getattr(resolved(PLAIN, can_validate=False, **{name: False}), name) is False
    with pytest.raises(ValueError, match=f"{name}=True needs a validate hook"):
        resolved(PLAIN, can_validate=False, **{name: True})


def test_a_shared_config_may_say_validate_on_borrow():
    base = PoolConfig(validate_on_borrow=True)
    assert resolved(PLAIN, base, can_validate=False) == base


def test_rarely_needed_modules_are_not_imported():
    code = (
        "import sys; before = set(sys.modules); import hotpool._config.options as c;"
        "c.PoolConfig(timeout=1); print(*set(sys.modules) - before)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "hotpool._config.options" in loaded
    assert not loaded & {"difflib", "datetime", "decimal", "psutil", "hotpool._config.text"}
