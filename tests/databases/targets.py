"""Every driver on every server that it speaks to, behind one interface.

The contract tests reach a pool only through `Database.pool`, and SQL only through `Database.run`,
so another kind of pool or driver needs only its own version of those.
"""

import importlib
import sqlite3
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

import pytest
from blocking import BlockingPool, Loop
from postgres_server import missing
from support import until

from hotpool.dbapi import AsyncConnectionPool, ConnectionPool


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
    "psycopg_async": "psycopg",
}
ASYNC = ("aiosqlite", "psycopg_async", "asyncpg", "aiomysql", "asyncmy")
TARGETS = [
    Target("sqlite3", "sqlite"),
    Target("aiosqlite", "sqlite"),
    Target("duckdb", "duckdb"),
    Target("unknown", "postgres"),
    *(
        Target(driver, "postgres", mode)
        for mode in (None, "session", "transaction")
        for driver in ("psycopg", "psycopg2", "pg8000")
    ),
    *(Target(driver, "mysql") for driver in ("pymysql", "mysqlclient", "connector")),
    *(
        Target(driver, "postgres", mode)
        for mode in (None, "transaction")
        for driver in ("psycopg_async", "asyncpg")
    ),
    *(Target(driver, "mysql") for driver in ("aiomysql", "asyncmy")),
]
if "_mysql_connector" in sys.modules:  # see test_mysql_connectors_c_extension
    TARGETS.append(Target("connector_c", "mysql"))


def on(*names, but=(), direct=False):
    """Run a test on these drivers, families or kinds, or on all. `direct` leaves out PgBouncer."""

    def is_chosen(target):
        words = {target.driver, target.family, target.pgbouncer}
        words.add("async" if target.driver in ASYNC else "blocking")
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
        if self.driver == "asyncpg":
            self.errors = (self.module.PostgresError, self.module.InterfaceError, ConnectionError)
            self.DatabaseError = self.module.PostgresError
        else:
            errors = self.module.errors if self.driver == "asyncmy" else self.module
            self.errors, self.DatabaseError = (errors.Error,), errors.DatabaseError
        if self.driver == "aiosqlite":
            self.errors += (ValueError,)  # for a closed connection
        self.loop = self._exit.enter_context(closing(Loop())) if self.driver in ASYNC else None
        if self.driver == "connector_c":  # whose `commit` does not translate this one
            self.errors += (sys.modules["_mysql_connector"].MySQLInterfaceError,)
        if self.family == "postgres":
            self._postgres = fixture("postgres_server")
            self.server = fixture("pgbouncer") if target.pgbouncer else self._postgres
            self.admin("DROP TABLE IF EXISTS items")
        elif self.family == "mysql":
            self.server = fixture("mariadb")
            self.admin("SET STATEMENT sql_notes = 0 FOR DROP TABLE IF EXISTS items")
        self.admin("CREATE TABLE items (n integer UNIQUE)")

    def close(self):
        self._exit.close()

    def pool(self, connect=None, **options):
        options = {"max_size": 1, "timeout": 10, "validate_after": 60, **options}
        if self.loop is None:
            return self._exit.enter_context(ConnectionPool(connect or self.connect, **options))
        if "reset" in options:
            options["reset"] = self.loop.hook(options["reset"])
        pool = AsyncConnectionPool(self.loop.hook(connect or self.connect), **options)
        return self._exit.enter_context(closing(BlockingPool(self.loop, pool)))

    def connect(self, autocommit=False, **options):
        if self.loop is not None:
            conn = self.loop.call(self.connect_async, autocommit, **options)
            return self.loop.face(conn, autocommit)
        if self.family == "sqlite":
            level = None if autocommit else ""
            return sqlite3.connect(
                self._path, check_same_thread=False, isolation_level=level, **options
            )
        if self.family == "duckdb":
            return self.module.connect(self._path)
        options = self._address() | options
        if self.family == "mysql":
            if self.driver == "pymysql":
                options["ssl_disabled"] = True  # or each connect loads the system's certificates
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

    def connect_async(self, autocommit=False, **options):
        """Whatever the driver's own `connect` returns."""
        if self.family == "sqlite":
            level = None if autocommit else ""
            return self.module.connect(self._path, isolation_level=level, **options)
        options = self._address() | options
        if self.family == "mysql":
            name = "db" if self.driver == "aiomysql" else "database"
            options[name] = options.pop("database", "test")
            return self.module.connect(autocommit=autocommit, **options)
        database = self._pgbouncer or "postgres"
        if self.driver == "asyncpg":
            size = 0 if self._pgbouncer else 100
            return self.module.connect(database=database, statement_cache_size=size, **options)
        threshold = None if self._pgbouncer else 5
        return self.module.AsyncConnection.connect(
            dbname=database, autocommit=autocommit, prepare_threshold=threshold, **options
        )

    def _address(self):
        port, password = self.server.port, self.server.password
        return {"host": "127.0.0.1", "port": port, "user": "hotpool", "password": password}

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
        if self.driver == "asyncpg":
            return conn.run(sql)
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
        elif self.driver in ("pymysql", "mysqlclient", "aiomysql", "asyncmy"):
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

    def kill(self, *back_ends):
        listed = ", ".join(map(str, back_ends))
        if self.family == "postgres":
            found = f"pg_stat_activity WHERE pid IN ({listed})"
            alive = f"SELECT pg_terminate_backend(pid) FROM {found}"
        else:
            with closing(self.connect()) as conn:
                for back_end in back_ends:
                    self.run(conn, f"KILL {back_end}")
            alive = f"SELECT 1 FROM information_schema.processlist WHERE id IN ({listed})"
        until(lambda: not self.admin(alive))

    @contextmanager
    def demoted(self):
        """The server refuses the writes of `guest`, and keeps its connections."""

        def set_read_only(value):
            if self.family == "mysql":
                self.admin(f"SET GLOBAL read_only = {value}")
                return
            self.admin(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            self.admin("SELECT pg_reload_conf()")
            until(lambda: self.admin("SHOW transaction_read_only") == [value])

        set_read_only("on")
        try:
            yield
        finally:
            set_read_only("off")

    @contextmanager
    def room_for_one(self):
        """The server accepts just one connection from `guest`."""
        with ExitStack() as stack:
            if self.family == "postgres":
                sql = "SELECT 1 FROM pg_stat_activity WHERE usename = 'guest'"
                until(lambda: not self.admin(sql))
                self.admin("ALTER ROLE guest CONNECTION LIMIT 1")
                stack.callback(self.admin, "ALTER ROLE guest CONNECTION LIMIT -1")
            else:  # MariaDB forgets an account's own limit at a reset
                sql = "SELECT id FROM information_schema.processlist WHERE id < CONNECTION_ID()"
                for stray in self.admin(sql):
                    with suppress(*self.errors):
                        self.admin(f"KILL {stray}")
                conn, *_ = [stack.enter_context(closing(self.connect())) for _ in range(9)]
                until(lambda: self.run(conn, "SHOW STATUS LIKE 'Threads_connected'")[0][1] == "9")
                self.run(conn, "SET GLOBAL max_connections = 10")
                stack.callback(self.run, conn, "SET GLOBAL max_connections = DEFAULT")
            yield

    def fails(self, conn, sql):
        with suppress(*self.errors):
            self.run(conn, sql)
            return False
        return True
