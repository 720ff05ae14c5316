"""Writers at work while PostgreSQL loses its back ends, crashes and freezes."""

import itertools
import threading
import time
from contextlib import contextmanager
from functools import partial

import pytest
from support import PATIENCE, Boom, spawn, until

from hotpool import PoolTimeout
from hotpool.dbapi import ConnectionPool

psycopg = pytest.importorskip("psycopg")

pytestmark = pytest.mark.once

CONNECTIONS = 3
WRITERS = 6  # so that some are left to borrow while the others hang in a query


class Load:
    """Each transaction writes n and -n. Every third is given up half-way."""

    def __init__(self, transaction, failures):
        self.committed = []
        self.errors = []
        self.writers_served = set()
        self._transaction = transaction
        self._failures = failures
        self._numbers = itertools.count(1)
        self._stop = threading.Event()

    def _write(self, writer):
        while not self._stop.is_set():
            n = next(self._numbers)
            try:
                with self._transaction() as execute:
                    assert execute("SELECT txid_current_if_assigned()").fetchone() == (None,)
                    execute(f"INSERT INTO items VALUES ({n})")
                    if n % 3 == 0:
                        raise Boom
                    execute(f"INSERT INTO items VALUES ({-n})")
            except Boom:
                pass
            except self._failures as error:
                self.errors.append(error)
            else:
                self.committed.append(n)
                self.writers_served.add(writer)

    @contextmanager
    def running(self):
        writers = [spawn(self._write, writer) for writer in range(WRITERS)]
        try:
            yield self
        finally:
            self._stop.set()
            for writer in writers:
                writer.result()

    def wait_until_healthy(self):
        self.writers_served.clear()
        until(lambda: len(self.writers_served) == WRITERS)
        self.errors.clear()

    def wait_for_error(self, matches):
        until(lambda: any(map(matches, self.errors[:])))


def through_dbapi(url):
    pool = ConnectionPool(partial(psycopg.connect, url), max_size=CONNECTIONS, timeout=0.25)

    @contextmanager
    def transaction():
        with pool.connection() as conn:
            yield conn.execute

    return pool, transaction, psycopg.OperationalError, PoolTimeout


def through_sqlalchemy(url):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    from hotpool.sqlalchemy import HotPool

    engine = sqlalchemy.create_engine(
        url.replace("postgresql", "postgresql+psycopg", 1),
        poolclass=HotPool,
        pool_size=CONNECTIONS,
        max_overflow=0,
        pool_timeout=0.25,
    )

    @contextmanager
    def transaction():
        with engine.begin() as conn:
            yield conn.exec_driver_sql

    errors = sqlalchemy.exc
    return engine.pool.core, transaction, errors.OperationalError, errors.TimeoutError


def test_a_restart_fails_only_the_loans_that_were_out(postgres):
    attempts = []

    def connect():
        attempts.append(None)
        return psycopg.connect(postgres.url)

    pool = ConnectionPool(connect, max_size=CONNECTIONS, create_grace=PATIENCE)

    @contextmanager
    def transaction():
        with pool.connection() as conn:
            yield conn.execute

    with pool, Load(transaction, psycopg.OperationalError).running() as load:
        load.wait_until_healthy()
        began = time.monotonic()
        with postgres.stopped():
            until(lambda: len(attempts) >= 2 * CONNECTIONS + 2)
        load.writers_served.clear()
        until(lambda: len(load.writers_served) == WRITERS)
    assert len(load.errors) <= CONNECTIONS  # none, if each was being rolled back
    assert len(attempts) < 5 * CONNECTIONS + (time.monotonic() - began) / 0.15


@pytest.mark.parametrize("through", [through_dbapi, through_sqlalchemy])
def test_the_pool_heals_and_no_write_is_lost_or_torn(postgres, through):
    pool, transaction, lost, timeout = through(postgres.url)
    with pool, Load(transaction, (lost, timeout)).running() as load:
        load.wait_until_healthy()

        assert postgres.kill_back_ends() > 0
        # A connection that dies in a rollback fails no writer.
        until(lambda: any(isinstance(e, lost) for e in load.errors[:]) or pool.stats().destroyed)
        load.wait_until_healthy()

        with postgres.stopped():
            load.wait_for_error(lambda error: "refused" in f"{error} {error.__cause__}")
        load.wait_until_healthy()

        with postgres.frozen():
            load.errors.clear()
            load.wait_for_error(lambda error: isinstance(error, timeout))
        load.wait_until_healthy()

    items = set(postgres.items())
    assert items >= set(load.committed)
    assert items == {-n for n in items}
    until(lambda: pool.stats().created == pool.stats().destroyed and not postgres.clients())
