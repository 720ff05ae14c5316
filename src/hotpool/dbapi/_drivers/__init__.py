"""What is particular to each driver: its attributes, and its way to take a session's steps."""

from __future__ import annotations

from typing import Any

from hotpool.dbapi._drivers import (
    async_mysql,
    async_postgres,
    async_sqlite,
    mysql,
    postgres,
    sqlite,
)
from hotpool.dbapi._sessions.awaiting import UnknownAsync
from hotpool.dbapi._sessions.base import Recipe, Session
from hotpool.dbapi._sessions.duckdb import DuckDBSession
from hotpool.dbapi._sessions.errors import refusal

# By the package that defines the connection's class, or one of its bases.
_Drivers = dict[str, tuple[type[Session], ...]]

_BLOCKING: _Drivers = {
    "sqlite3": (sqlite.Sqlite3,),
    "psycopg": (postgres.Psycopg,),
    "psycopg2": (postgres.Psycopg2,),
    "pg8000": (postgres.Pg8000,),
    "pymysql": (mysql.PyMySQL,),
    "MySQLdb": (mysql.MySQLClient,),
    "mysql": (mysql.CConnector, mysql.PureConnector),
    "duckdb": (DuckDBSession,),
    "_duckdb": (DuckDBSession,),
}
_ASYNC: _Drivers = {
    "psycopg": (async_postgres.AsyncPsycopg,),
    "asyncpg": (async_postgres.Asyncpg,),
    "aiosqlite": (async_sqlite.Aiosqlite,),
    "aiomysql": (async_mysql.Aiomysql,),
    "asyncmy": (async_mysql.Asyncmy,),
}


def session_for(conn: Any, recipe: Recipe) -> Session:
    return _find(_BLOCKING, conn, recipe) or Session(recipe)


def async_session_for(conn: Any, recipe: Recipe) -> Session:
    return _find(_ASYNC, conn, recipe) or UnknownAsync(recipe)


def is_blocking_driver(function_or_class: Any) -> bool:
    """Whether it comes from the package of one. Some of those have an async side too."""
    module = getattr(function_or_class, "__module__", None) or ""
    return module.partition(".")[0].lstrip("_") in _BLOCKING and ".aio" not in module


def _find(drivers: _Drivers, conn: Any, recipe: Recipe) -> Session | None:
    for cls in conn.__class__.__mro__:  # not `type`, which would not see through a wrapper
        package = cls.__module__.partition(".")[0]
        for kind in drivers.get(package, ()):
            if all(hasattr(conn, name) for name in kind.NEEDS):
                return kind(recipe)
        if package in drivers and recipe.reset_session:
            raise refusal(f"hotpool cannot reset the sessions of this version of {package}")
    return None
