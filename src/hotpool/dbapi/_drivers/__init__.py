"""What is particular to each driver: its attributes, and its way to take a session's steps."""

from __future__ import annotations

from typing import Any

from hotpool.dbapi._drivers import mysql, postgres, sqlite
from hotpool.dbapi._sessions.base import Recipe, Session, refusal
from hotpool.dbapi._sessions.duckdb import DuckDBSession

# By the package that defines the connection's class, or one of its bases.
_BY_PACKAGE: dict[str, tuple[type[Session], ...]] = {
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


def session_for(conn: Any, recipe: Recipe) -> Session:
    for cls in conn.__class__.__mro__:  # not `type`, which would not see through a wrapper
        package = cls.__module__.partition(".")[0]
        for kind in _BY_PACKAGE.get(package, ()):
            if all(hasattr(conn, name) for name in kind.NEEDS):
                return kind(recipe)
        if package in _BY_PACKAGE and recipe.reset_session:
            raise refusal(f"hotpool cannot reset the sessions of this version of {package}")
    return Session(recipe)
