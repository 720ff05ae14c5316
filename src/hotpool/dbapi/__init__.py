"""Connection pools for PEP 249 database drivers, and for async ones."""

from hotpool.dbapi._async_pool import AsyncConnectionLease, AsyncConnectionPool
from hotpool.dbapi._pool import ConnectionPool
from hotpool.dbapi._proxy import PooledConnection

__all__ = ["AsyncConnectionLease", "AsyncConnectionPool", "ConnectionPool", "PooledConnection"]
