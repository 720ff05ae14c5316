"""Every driver on every server that it speaks to, behind one interface.

The contract tests reach a pool only through `Database.pool`, and SQL only through `Database.run`,
so another kind of pool or driver needs only its own version of those.
"""

import importlib
import sqlite3
import sys
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

import pytest
from postgres_server import missing
from support import until

from hotpool.dbapi import ConnectionPool


@dataclass(frozen=True)
class Target:
    driver: str
    family: str
    pgbouncer: str | None = None

    def __str__(self):
        return "-".join(filter(None, [self.driver, self.family, self.pgbouncer]))


_MODULES = {
    "pg8000": "pg8000.dbapi",
    "unknown": "pg8000.dbapi",
    "mysqlclient": "MySQLdb",
    "connector": "mysql.connector",
    "connector_c": "mysql.connector",
}
TARGETS = [
    Target("sqlite3", "sqlite"),
    Target("duckdb", "duckdb"),
    Target("unknown", "postgres"),
    *(
        Target(driver, "postgres", mode)
        for mode in (None, "session", "transaction")
        for driver in ("psycopg", "psycopg2", "pg8000")
    ),
    *(Target(driver, "mysql") for driver in ("pymysql", "mysqlclient", "connector")),
]
if "_mysql_connector" in sys.modules:  # see test_mysql_connectors_c_extension
    TARGETS.append(Target("connector_c", "mysql"))


def on(*names, but=(), direct=False):
    """Run a test on these drivers or families, or on all. `direct` leaves out PgBouncer."""

    def is_chosen(target):
        words = {target.driver, target.family, target.pgbouncer}
        wanted = not names or words.intersection(names)
        return wanted and not words.intersection(but) and not (direct and target.pgbouncer)

    chosen = [
        pytest.param(target, marks=[] if target.family == "sqlite" else [pytest.mark.once])
        for target in filter(is_chosen, TARGETS)
    ]
    assert chosen, names
    return pytest.mark.parametrize("db", chosen, indirect=True, ids=str)


class Unknown:
    """A connection that shows only what PEP 249 demands."""

    def __init__(self, conn):
        self.cursor, self.commit, self.close = conn.cursor, conn.commit, conn.close
        self.rollback = conn.rollback


class Database:
    """An empty table, `items (n)`, and ways to reach it."""

    def __init__(self, target, fixture, folder):
        self.driver, self.family = target.driver, target.family
        self._pgbouncer = target.pgbouncer
        self._path = str(folder / "test.db")
        self._exit = ExitStack()
        try:
            self.module = importlib.import_module(_MODULES.get(self.driver, self.driver))
        except ImportError:
            missing(f"needs the {self.driver} driver")
        self.errors = (self.module.Error,)
        if self.driver == "connector_c":  # whose `commit` does not translate this one
            self.errors += (sys.modules["_mysql_connector"].MySQLInterfaceError,)
        if self.family == "postgres":
            self._postgres = fixture("postgres_server")
            self.server = fixture("pgbouncer") if target.pgbouncer else self._postgres
            self.admin("DROP TABLE IF EXISTS items")
        elif self.family == "mysql":
            self.server = fixture("mariadb")
            self.admin("DROP TABLE IF EXISTS items")
        self.admin("CREATE TABLE items (n integer UNIQUE)")

    def close(self):
        self._exit.close()

    def pool(self, connect=None, **options):
        options = {"max_size": 1, "timeout": 10, "validate_after": 60, **options}
        return self._exit.enter_context(ConnectionPool(connect or self.connect, **options))

    def connect(self, autocommit=False, **options):
        if self.family == "sqlite":
            level = None if autocommit else ""
            return sqlite3.connect(
                self._path, check_same_thread=False, isolation_level=level, **options
            )
        if self.family == "duckdb":
            return self.module.connect(self._path)
        options = {
            "host": "127.0.0.1",
            "port": self.server.port,
            "user": "hotpool",
            "password": self.server.password,
            **options,
        }
        if self.family == "mysql":
            if self.driver.startswith("connector"):
                options["use_pure"] = self.driver == "connector"
            return self.module.connect(autocommit=autocommit, **{"database": "test", **options})
        options["dbname" if "psycopg" in self.driver else "database"] = (
            self._pgbouncer or "postgres"
        )
        if self.driver == "psycopg" and self._pgbouncer == "transaction":
            options["prepare_threshold"] = None
        conn = self.module.connect(**options)
        conn.autocommit = autocommit
        return Unknown(conn) if self.driver == "unknown" else conn

    def connect_and_run(self, *statements, **options):
        """A `connect` that sets its connection up with SQL."""

        def connect():
            conn = self.connect(**options)
            for sql in statements:
                self.run(conn, sql)
            return conn

        return connect

    def run(self, conn, sql):
        """The statement's rows."""
        if self.family == "duckdb":
            return conn.execute(sql).fetchall()
        cursor = conn.cursor()
        cursor.execute(sql)
        rows = [tuple(row) for row in cursor.fetchall()] if cursor.description else []
        cursor.close()
        return rows

    def value(self, conn, sql):
        return self.run(conn, sql)[0][0]

    def insert(self, conn, n):
        """In a transaction, which DuckDB starts only when asked."""
        if self.family == "duckdb":
            conn.begin()
        self.run(conn, f"INSERT INTO items VALUES ({n})")

    def set_autocommit(self, conn, value):
        if self.family == "sqlite":
            conn.isolation_level = None if value else ""
        elif self.driver in ("pymysql", "mysqlclient"):
            conn.autocommit(value)
        else:
            conn.autocommit = value

    def admin(self, sql):
        """The first column of a statement that runs on a connection of its own."""
        if self.family == "postgres":
            return self._postgres.query(sql)
        with closing(self.connect(autocommit=True)) as conn:
            return [row[0] for row in self.run(conn, sql)]

    def items(self):
        """What is committed."""
        return self.admin("SELECT n FROM items ORDER BY n")

    def back_end(self, conn):
        function = "pg_backend_pid" if self.family == "postgres" else "CONNECTION_ID"
        return self.value(conn, f"SELECT {function}()")

    def kill(self, back_end):
        if self.family == "postgres":
            self.admin(f"SELECT pg_terminate_backend({back_end})")
            alive = f"SELECT 1 FROM pg_stat_activity WHERE pid = {back_end}"
        else:
            self.admin(f"KILL {back_end}")
            alive = f"SELECT 1 FROM information_schema.processlist WHERE id = {back_end}"
        until(lambda: not self.admin(alive))

    def fails(self, conn, sql):
        with suppress(self.module.Error):
            self.run(conn, sql)
            return False
        return True
