"""Django's back end for PostgreSQL, pooled."""

from __future__ import annotations

from typing import Any

from django.db.backends.postgresql import base
from django.db.backends.postgresql.psycopg_any import IsolationLevel

from hotpool.django._wrapper import PooledWrapper


class DatabaseWrapper(PooledWrapper, base.DatabaseWrapper):  # type: ignore[misc]
    _UNPOOLED = base.DatabaseWrapper

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        conn = super().get_new_connection(conn_params)
        level = self.settings_dict["OPTIONS"].get("isolation_level", IsolationLevel.READ_COMMITTED)
        self.isolation_level = IsolationLevel(level)
        return conn

    def chunked_cursor(self) -> Any:
        wrapper = super().chunked_cursor()
        cursor = wrapper.cursor
        # An unfinished `iterator()` closes its cursor when it is collected. psycopg would send
        # a query for that even if the cursor is closed, and the connection is another's by then.
        wrapper.close = lambda: None if cursor.closed else cursor.close()
        return wrapper
