"""Building budgets, and the ways in which one reaches a pool."""

import pickle
import sqlite3
from functools import partial

import pytest
from support import run_python

from hotpool import Budget, KeyedPool, Pool, PoolConfig, PoolTimeout
from hotpool.dbapi import ConnectionPool

from .tools import time_out


@pytest.mark.parametrize("limit", [0, -1, 1.5, "8", None, True, float("inf"), 2**53 + 1])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises((TypeError, ValueError), match="limit must be a whole number from 1"):
        Budget(limit)


def test_the_largest_limits_are_counted_exactly(budget_of, closing):
    assert budget_of(16e9).limit == 16_000_000_000
    budget = budget_of(2**53)
    closing(Pool(object, budget=budget, weight=2**53 - 1)).borrow()
    assert (budget.stats().limit, budget.stats().used) == (2**53, 2**53 - 1)


@pytest.mark.parametrize("name", ["", "../up", "a b", "a}", "x" * 101, "line\n", 5])
def test_a_bad_name_is_refused(name):
    with pytest.raises((TypeError, ValueError), match="name must be"):
        Budget(1, name=name)


def test_options_that_cannot_work_are_refused():
    with pytest.raises(TypeError, match="budget must be a Budget, HostBudget or RedisBudget"):
        Pool(object, budget=400)
    with pytest.raises(ValueError, match="only in a keyed pool"):
        Pool(object, budget=Budget(9), weight=len)
    with pytest.raises(ValueError, match="fixed set"):
        Pool.of([object()], budget=Budget(9))


@pytest.mark.parametrize("weight", [0, 1.5, None, len])
def test_a_bad_result_of_the_weight_function_reaches_the_borrower(weight):
    pool = KeyedPool(lambda key: object(), budget=Budget(9), weight=lambda key: weight)
    with pytest.raises((TypeError, ValueError), match=r"weight .*must"):
        pool.borrow("key")


def test_settings_give_a_weight_as_text_and_a_budget_as_an_object():
    budget = Budget(2**30)
    config = PoolConfig.from_mapping({"weight": "512MiB", "budget": budget})
    assert (config.weight, config.budget) == (2**29, budget)
    with pytest.raises(ValueError, match="given in code"):
        PoolConfig.from_mapping({"budget": "400"})


def test_a_pickled_budget_is_the_same_budget(budget_of, closing):
    budget = budget_of(3)
    closing(Pool(object, budget=pickle.loads(pickle.dumps(budget)))).borrow()
    assert budget.stats().used == 1


def test_another_process_gets_a_plain_budget_of_its_own(closing, worker):
    pool = closing(Pool(object, budget=Budget(2)))
    pool.borrow()
    assert worker(pool)("borrow(2), pool.config.budget.stats().used") == [None, 2]


def test_a_database_pool_and_sqlalchemy_share_a_budget(tmp_path, closing):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    from hotpool.sqlalchemy import HotPool

    budget, path = Budget(1), tmp_path / "test.db"
    connect = partial(sqlite3.connect, path, check_same_thread=False)
    pool = closing(ConnectionPool(connect, budget=budget))
    engine = sqlalchemy.create_engine(
        f"sqlite:///{path}", poolclass=HotPool, pool_config=PoolConfig(budget=budget)
    )
    for _ in range(2):
        with engine.connect(), pytest.raises(PoolTimeout, match="its budget"):
            time_out(pool)
        with pool.connection() as conn:
            conn.execute("SELECT 1")
        engine.dispose()
    assert pool.stats().destroyed_by == {"budget": 1}


def test_budgets_are_loaded_only_when_they_are_used():
    run_python("""
        import sys, hotpool
        assert "hotpool.budget" not in sys.modules
        hotpool.Pool(object, budget=hotpool.Budget(1)).borrow()
        assert not {"redis", "asyncio"} & set(sys.modules)
    """)
