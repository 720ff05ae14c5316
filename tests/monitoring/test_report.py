"""What the socket tells, and what it keeps back."""

import json
from functools import partial

import pytest

from hotpool import KeyedPool, monitor

from .tools import raising, read_pool, saturated_workers

pytestmark = pytest.mark.usefixtures("directory")


class Connection:
    def __init__(self, *arguments):
        pass

    def __repr__(self):
        return "Connection(hunter2)"


def test_a_report_shows_types_and_sites_and_no_repr(build):
    policy = partial(lambda secret, *rest: False, "hunter2")
    pool = build(
        partial(Connection, "hunter2"), track_borrows=True, keep_on=KeyError, eviction_policy=policy
    )
    with pool.lease():
        found = read_pool(monitor.serve())
        assert found["stats"] == pool.stats().as_dict()
    assert "hunter2" not in json.dumps(found)
    assert (found["config"]["max_size"], found["config"]["keep_on"]) == (8, ["KeyError"])
    (info,) = found["objects"]
    assert (info["type"], info["state"], info["key"]) == ("Connection", "lent", None)
    assert info["borrow_site"].endswith("in test_a_report_shows_types_and_sites_and_no_repr")


def test_keys_are_aliases_unless_labelled(build):
    pool = build(Connection, KeyedPool)
    pool.add(("west", "hunter2"))
    held = pool.borrow(("east", "hunter2"))
    found = read_pool(monitor.serve())
    assert "hunter2" not in json.dumps(found)
    aliases = {key["key"] for key in found["keys"]}
    assert aliases == {monitor.key_alias((side, "hunter2")) for side in ("east", "west")}
    assert len(aliases) == 2
    assert aliases == {info["key"] for info in found["objects"]}
    found = read_pool(monitor.serve(key_label=lambda key: key[0]))
    assert [(key["key"], key["active"]) for key in found["keys"]] == [("east", 1), ("west", 0)]
    pool.configure(show_keys=True)
    assert read_pool(monitor.serve())["keys"][0]["key"] == "('east', 'hunter2')"
    pool.release(held)


def test_a_large_pool_lists_only_its_oldest_loans_and_busiest_keys(build):
    pool = build(Connection, KeyedPool)
    for key in range(2000):
        pool.add(key)
    held = [pool.borrow(key) for key in range(150)]
    found = read_pool(monitor.serve(key_label=str))
    assert [info["id"] for info in found["objects"]] == [id(obj) for obj in held[:100]]
    assert [key["active"] for key in found["keys"]] == [1] * 20


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("error", "plain", "shown"),
    [
        (OSError("db:5432\n\thunter2"), "OSError", "OSError: db:5432 hunter2"),
        (OSError("x" * 100_000), "OSError", "OSError: " + "x" * 291),
        (Unprintable(), f"{__name__}.Unprintable", f"{__name__}.Unprintable"),
    ],
    ids=range(3),
)
def test_the_create_errors_message_is_shown_only_when_asked_for(build, error, plain, shown):
    pool = build(raising(error))
    with pytest.raises(type(error)):
        pool.borrow()
    assert read_pool(monitor.serve())["last_create_error"] == plain
    pool.configure(show_errors=True)
    assert read_pool(monitor.serve())["last_create_error"] == shown
    assert read_pool(monitor.serve(error_messages=False))["last_create_error"] == plain


def test_a_worker_pool_reports_its_tasks():
    with saturated_workers() as workers:
        found = read_pool(monitor.serve())
        assert found["worker_stats"] == workers.stats().as_dict()
    assert (found["stats"]["waiting"], found["stats"]["refusals"]) == (4, 5)
