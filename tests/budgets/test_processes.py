"""Budgets that real processes share, and what happens when one is killed, stopped or forked."""

import itertools
import os
import pickle
import time
from functools import partial

import pytest
from databases.postgres_server import running_postgres
from support import PATIENCE, run_python, spawn, until

from hotpool import Pool, PoolTimeout
from hotpool.budget import BudgetStats, RedisBudget
from hotpool.dbapi import ConnectionPool

from .tools import stopped, time_out

pytestmark = [pytest.mark.once, pytest.mark.skipif(os.name != "posix", reason="needs POSIX")]


@pytest.fixture(params=["host", "redis"])
def store(request):
    return request.param


@pytest.fixture
def pool(budget_of, closing):
    return closing(Pool(object, budget=budget_of(3), max_size=None))


def test_room_moves_from_an_idle_process_to_a_waiting_one(pool, worker):
    other = worker(pool)
    other("borrow(3)")
    with pytest.raises(PoolTimeout, match="3 of 3 used"):
        time_out(pool)
    other("release()")
    pool.borrow(), pool.borrow()
    assert other("pool.num_idle") == 1


def test_a_busy_process_cannot_starve_a_quiet_one(pool, worker):
    worker(pool).send("load(8, 60, 0.002)")
    until(lambda: pool.config.budget.stats().waiting)
    assert pool.borrow(PATIENCE)


def test_a_killed_process_loses_its_shares(store, pool, worker):
    other = worker(pool)
    other("borrow(3)")
    waiter = spawn(pool.borrow)
    until(lambda: pool.config.budget.stats().waiting)
    other.kill()
    if store == "host":
        assert pool.config.budget.stats().used <= 1
    waiter.result()
    assert pool.config.budget.stats().used == 1


def test_a_stopped_holder_does_not_hold_up_the_others(pool, worker):
    frozen, running = worker(pool), worker(pool)
    frozen("borrow(2), release()")
    running("borrow(1), release()")
    with stopped(frozen.process):
        pool.borrow()
        assert running("pool.num_idle") == 0


def test_a_stopped_waiter_loses_its_place(pool, worker):
    loans = [pool.borrow() for _ in range(3)]
    frozen = worker(pool)
    frozen.send("borrow(1)")
    until(lambda: pool.config.budget.stats().waiting)
    with stopped(frozen.process):
        pool.invalidate(loans.pop())
        assert pool.borrow()


def test_a_forked_child_holds_none_of_its_parents_shares(pool, worker):
    parent, budget = worker(pool), pool.config.budget
    parent("borrow(2)")
    child = parent("fork_and_borrow()")
    try:
        until(lambda: budget.stats().used == 3)
        parent.process.kill()
        until(lambda: budget.stats().used == 1)
    finally:
        os.kill(child, 9)
    until(lambda: budget.stats().used == 0)


def test_the_lowest_limit_of_any_holder_applies(budget_of, closing, worker):
    budget = budget_of(4)
    pool = closing(Pool(object, budget=budget))
    for obj in [pool.borrow() for _ in range(3)]:
        pool.release(obj)
    lower = worker(Pool(object, budget=budget_of(2)))
    lower("borrow(1)")
    until(lambda: budget.stats() == BudgetStats(limit=2, used=2, waiting=0))
    assert pool.num_idle == 1
    lower("pool.close(), release()")
    assert len({pool.borrow() for _ in range(4)}) == 4


@pytest.mark.parametrize("store", ["host"])
def test_dask_workers_share_the_budget_of_a_pool_that_they_are_sent(budget_of):
    distributed = pytest.importorskip("distributed")

    def task(pool, _):
        with pool.lease():
            began = time.monotonic()
            time.sleep(0.02)
            return began, time.monotonic(), os.getpid()

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        pool = Pool(object, budget=budget_of(1))
        loans = sorted(client.gather(client.map(partial(task, pool), range(12))))
    assert len({pid for _, _, pid in loans}) == 2
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(loans))


def test_greenlets_share_a_budget(budget_of):
    pytest.importorskip("gevent")
    run_python(f"""
        from gevent import monkey
        monkey.patch_all()
        import gevent, pickle, hotpool

        budget = pickle.loads({pickle.dumps(budget_of(2))!r})
        pools = [hotpool.Pool(object, budget=budget) for _ in range(3)]

        def use(pool):
            with pool.lease(10):
                gevent.sleep(0.01)
                assert sum(pool.num_active for pool in pools) <= 2

        gevent.joinall([gevent.spawn(use, pool) for pool in pools * 4], raise_error=True)
    """)


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.mark.parametrize("store", ["host"])
def test_djangos_aliases_share_a_budget(postgres, budget_of):
    pytest.importorskip("django")
    output = run_python(f"""
        import hotpool, pickle
        from django.conf import settings
        from django.db import OperationalError, connections

        database = dict(
            ENGINE="hotpool.django.postgresql", NAME="postgres", USER="hotpool", HOST="127.0.0.1",
            PORT={postgres.port}, PASSWORD={postgres.password!r},
            POOL=dict(budget=pickle.loads({pickle.dumps(budget_of(1))!r})),
        )
        other = dict(database, POOL=dict(database["POOL"], timeout="1s"))
        settings.configure(DATABASES=dict(default=database, other=other))
        connections["default"].connect()
        try:
            connections["other"].connect()
        except OperationalError as error:
            print(error)
        for pool in hotpool.pools():
            pool.configure(timeout={PATIENCE})
        connections["default"].close()
        connections["other"].connect()
        connections["other"].close()
    """)
    assert "its budget, <HostBudget 'test': 1 of 1 used>" in output


@pytest.mark.timeout(300)
def test_sixteen_processes_never_pass_the_cap_as_postgres_counts(
    postgres, store, budget_of, worker, request
):
    import psycopg

    from .postgres import connect

    # PostgreSQL refuses any connection beyond this, so no moment escapes the check.
    role, cap = f"capped_{os.urandom(4).hex()}", 12
    postgres.query(
        f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}' CONNECTION LIMIT {cap}"
    )
    url = postgres.url.replace("hotpool:", f"{role}:", 1)
    if store == "redis":  # a process that stalls must neither expire nor grow on its own
        server = request.getfixturevalue("redis_server")
        server.wait_until_up_for(7)
        budget = RedisBudget(server.url, role, cap, fallback=0)
    else:
        budget = budget_of(cap)
    pool = ConnectionPool(partial(connect, url), budget=budget, max_size=cap, timeout=40)
    workers = [worker(pool) for _ in range(16)]
    for each in workers:
        each("1")
    for place, each in enumerate(workers):
        each.send("load(16, 3, 0.01)" if place == 0 else "load(2, 3, 0.01, pause=0.3)")
    loans = spawn(lambda: [each.receive() for each in workers])
    counts = []
    with psycopg.connect(postgres.url, autocommit=True) as conn:
        while not loans.done():
            query = "SELECT count(*) FROM pg_stat_activity WHERE usename = %s"
            counts += conn.execute(query, [role]).fetchone()
            time.sleep(0.01)
    assert min(loans.result()) > 0
    assert max(counts) == cap
    assert sum(each("pool.stats().create_failures") for each in workers) == 0
