"""Empty databases with one table, `items (n)`."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest
from other_servers import running_mariadb, running_pgbouncer
from postgres_server import running_postgres
from targets import Database


class SqliteFile:
    def __init__(self, path):
        self.path = path
        self.connect = partial(sqlite3.connect, path, check_same_thread=False)
        with closing(self.connect()) as conn:
            conn.execute("CREATE TABLE items (n integer UNIQUE)")

    def items(self):
        """What is committed."""
        with closing(self.connect()) as conn:
            return [n for (n,) in conn.execute("SELECT n FROM items ORDER BY n")]


@pytest.fixture
def sqlite(tmp_path):
    return SqliteFile(tmp_path / "test.db")


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    server = postgres_server
    server.kill_back_ends()
    server.query(
        "DROP TABLE IF EXISTS items; "
        "CREATE TABLE items (n bigint UNIQUE DEFERRABLE INITIALLY DEFERRED)"
    )
    return server


@pytest.fixture(scope="session")
def mariadb():
    with running_mariadb() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres_server):
    with running_pgbouncer(postgres_server) as server:
        yield server


@pytest.fixture
def db(request, tmp_path):
    """One driver on one server, as `@targets.on(...)` chooses."""
    with closing(Database(request.param, request.getfixturevalue, tmp_path)) as database:
        yield database
