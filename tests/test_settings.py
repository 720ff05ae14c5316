import configparser
import os
import queue
import re
import sys
import tomllib
import types
from urllib.parse import parse_qs

import pytest
import yaml

from hotpool._config.options import PoolConfig


def read(mapping, prefix=""):
    return vars(PoolConfig.from_mapping(mapping, prefix))


@pytest.mark.parametrize(
    ("name", "texts", "value"),
    [
        ("timeout", ["30", " 30s ", "'30'", '" 30 Seconds "', "3e1", "0.5m"], 30.0),
        ("timeout", ["1.5s", "1500ms", "1s 500ms", "1_500 ms"], 1.5),
        ("timeout", ["5m", "5 min", "5M"], 300.0),
        ("timeout", ["1h30m", "1 hour 30 minutes"], 5400.0),
        ("timeout", ["2 days"], 172800.0),
        ("timeout", ["9ms", "9000us", "9000µs"], 0.009),
        ("timeout", ["none", "NULL", "off", "Unlimited", "inf", False, "false", 1e999], None),
        ("timeout", ["PT90S", "pt1m30s", "PT1.5M", "P0DT0H1M30S", "00:01:30", "0:01:30.0"], 90.0),
        ("timeout", ["P1W", "P7D", "P6DT24H"], 604800.0),
        ("max_size", ["1000", "1_000", 1000, 1000.0, "1000.0", "1000.00", "1e3"], 1000),
        ("max_size", ["16 ; per worker", "'16'  # per worker"], 16),
        ("eviction_batch", [16.0, "16.0"], 16),
        ("memory_limit", [1e9, "1e9"], 10**9),
        ("keep_on", ["KeyError\nOSError", '["KeyError", "OSError"]'], (KeyError, OSError)),
        ("fair", ["yes", "ON", "True", "1", 1, 1.0, True], True),
        ("lifo", ["no", "off", "FALSE", "0", 0, False], False),
        ("lifetime_jitter", ["7%", "7 %", "0.07", ".07"], 0.07),
        ("eviction_batch", ["1"], 1),
        ("eviction_batch", ["1.0", "100%"], 1.0),
        ("memory_limit", ["512MB", "512 mb", "512000000"], 512_000_000),
        ("memory_limit", ["1GiB", "1Gi", "1024MiB"], 2**30),
        ("memory_limit", ["1.5KiB"], 1536),
        ("keep_on", ["KeyError, OSError", ["KeyError", OSError]], (KeyError, OSError)),
        ("keep_on", ["queue.Empty", "queue.Empty,", queue.Empty], (queue.Empty,)),
        ("keep_on", ["none", [], False], ()),
        ("eviction_policy", ["none"], None),
    ],
)
def test_values(name, texts, value):
    for text in texts:
        parsed = read({name: text})[name]
        assert (parsed, type(parsed)) == (value, type(value)), text


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("timeout", ["1,5", "1,5s", "1h30", "1m1m", "5s1h", "1 5s", "5 months", "s", "nan", "-5s"]),
        ("timeout", ["10%", "1:30", "1.2.3s", "1e999s", "'30", "yes"]),
        ("timeout", ["P", "PT", "P1M", "P1Y", "P1DT", "PT30", "PT1S1M", "00:61:00", True]),
        ("max_size", [8.5, True, float("nan"), "1e999", "1e-1"]),
        ("min_idle", [False]),
        ("max_size", ["1,000", "1.000", "8.5", "1k", "1__0", "true"]),
        ("min_idle", ["none", "off"]),
        ("lifo", ["maybe", "2", "none"]),
        ("lifetime_jitter", ["%", "0,1", "1/10"]),
        ("memory_limit", ["512M", "1.5", "50%", "1GB1MB"]),
        ("keep_on", ["keyerror", "int", "print", "queue.Nothing"]),
        ("eviction_policy", ["os.getcwd"]),
    ],
)
def test_unclear_text_is_refused(name, texts):
    for text in texts:
        with pytest.raises(ValueError, match=f"^{name} must .*; got {re.escape(repr(text))}$"):
            read({name: text})


def test_values_are_checked_and_errors_name_the_key():
    with pytest.raises(ValueError, match=r"^DB_MAX_SIZE: max_size must be an integer from 1"):
        read({"DB_MAX_SIZE": "0"}, "DB")
    with pytest.raises(ValueError, match="min_idle must be at most max_size"):
        read({"min_idle": "3", "max_size": "2"})
    with pytest.raises(TypeError, match=r"^DB_SIZE: .*did you mean 'max_size'"):
        read({"DB_SIZE": "1"}, "DB")


def test_keep_on_imports_nothing(monkeypatch):
    lazy = types.ModuleType("lazy")
    lazy.__getattr__ = lambda name: KeyError
    monkeypatch.setitem(sys.modules, "lazy", lazy)
    monkeypatch.delitem(sys.modules, "wave", raising=False)
    for name in "wave.Error", "lazy.Error":
        with pytest.raises(ValueError, match="already imported"):
            read({"keep_on": name})
    assert "wave" not in sys.modules


def test_empty_means_not_set():
    assert read({"max_size": "", "timeout": " ", "keep_on": '""', "MAX-SIZE": 3}) == {"max_size": 3}


def test_two_spellings_must_agree():
    assert read({"timeout": 60, "TIMEOUT": "1m"}) == {"timeout": 60.0}
    with pytest.raises(ValueError, match="set twice, to 1 by max-size and to 2 by MAX_SIZE"):
        read({"max-size": 1, "MAX_SIZE": "2"})
    with pytest.raises(ValueError, match="set twice"):
        read({"eviction-batch": 1, "eviction_batch": 1.0})


@pytest.mark.parametrize("prefix", ["DB_POOL", "DB_POOL_", "db-pool-", "db.pool"])
def test_prefix(prefix):
    mapping = {"DB_POOL_MAX_SIZE": "4", "db-pool-fair": "on", "DB_POOLING": "x", "TIMEOUT": "1"}
    assert read(mapping, prefix) == {"max_size": 4, "fair": True}


def test_toml():
    document = tomllib.loads('[pool]\nmax-size = 4\ntimeout = "2s"\nkeep_on = ["KeyError"]')
    assert read(document["pool"]) == {"max_size": 4, "timeout": 2.0, "keep_on": (KeyError,)}
    assert read(tomllib.loads("timeout = 00:00:30")) == {"timeout": 30.0}


def test_a_prefix_leads_into_tables():
    document = {"db": {"url": "x", "pool": {"max_size": 4}, "poolFair": True}, "timeout": 1}
    assert read(document, "db.pool") == {"max_size": 4, "fair": True}


def test_yaml_blanks_keep_the_defaults_and_off_is_off():
    text = "max_size:\ntimeout: ~\nkeep_on:\nidle_timeout: off\nmax_idle: none\nlifo: off"
    assert read(yaml.safe_load(text)) == {"idle_timeout": None, "max_idle": None, "lifo": False}


@pytest.mark.parametrize("value", [-1, -1.0, "-1", "-1s"])
@pytest.mark.parametrize("name", ["max_size", "timeout", "leak_after", "memory_limit"])
def test_minus_one_is_told_to_write_none(name, value):
    with pytest.raises(ValueError, match=r"or 'none' for (no limit|off); got"):
        read({name: value})


@pytest.mark.parametrize("name", ["maxSize", "MaxSize", "maxsize", "MAXSIZE", "Max Size"])
@pytest.mark.parametrize("start", ["", "dbPool", "DBPool", "db.pool.", "DB__POOL__", "dbpool"])
def test_spellings_of_a_name(start, name):
    assert read({start + name: 4}, start and "db_pool") == {"max_size": 4}


@pytest.mark.parametrize("key", ["poolMaxSiez", "poolMaxTotal", "poolmaxtotal"])
def test_a_wrong_name_under_a_prefix_is_not_passed_over(key):
    with pytest.raises(TypeError, match=f"^{key}: .*did you mean 'max_size'"):
        read({key: 4}, "pool")


def test_a_query_string():
    query = parse_qs("max_size=4&timeout=&keep_on=KeyError,OSError&keep_on=EOFError", True)
    assert read(query) == {"max_size": 4, "keep_on": (KeyError, OSError, EOFError)}
    with pytest.raises(ValueError, match="set twice"):
        read(parse_qs("max_size=4&max_size=5"))


def test_ini_with_interpolation_and_percentages():
    parser = configparser.ConfigParser(allow_no_value=True)
    parser.read_string("[pool]\nmax_size=4\nmax_idle=%(max_size)s\nlifetime_jitter=20%\ntimeout")
    assert read(parser["pool"]) == {"max_size": 4, "max_idle": 4, "lifetime_jitter": 0.2}


def test_only_the_unprefixed_environment_may_hold_other_names(monkeypatch):
    monkeypatch.setenv("MAX_SIZE", "4")
    monkeypatch.setenv("HOTPOOL_TEST_MAX_SIEZ", "5")
    assert read(os.environ)["max_size"] == 4
    with pytest.raises(TypeError, match="did you mean 'max_size'"):
        read(os.environ, "HOTPOOL_TEST")
    with pytest.raises(TypeError, match="unknown option 'path'"):
        read({"PATH": "/bin"})


@pytest.mark.parametrize(
    ("mapping", "prefix", "message"),
    [("pool.toml", "", "mapping must"), ({}, None, "prefix must"), ({1: 2}, "", "names must")],
)
def test_wrong_arguments(mapping, prefix, message):
    with pytest.raises(TypeError, match=message):
        read(mapping, prefix)
