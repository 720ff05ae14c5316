"""A budget on Redis or Valkey. Each call is one run of the script beside this file."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.resources import files
from multiprocessing import util
from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from hotpool._config.rules import PERIOD, Rule
from hotpool._maintenance import clock
from hotpool._observe.labels import with_article
from hotpool.budget._agent import prepare_for_exit
from hotpool.budget._store import LINE_EXPIRY, LINE_LENGTH, Row, StoreUnavailable, View
from hotpool.pool_core import run_uncounted, start_thread

VERSION = 1
KEYS = ("meta", "rows", "expires", "limits", "line", "idlest", "largest")

_SCRIPT = files(__package__).joinpath("_redis.lua").read_text("utf-8")
_TIMEOUT = 1.0
_RENEWALS = 3  # within one expiry
_EXPIRY_AT_EXIT = 1.0
_MOST_CLOCK_DRIFT = 0.02
_TIMES = ("seen", "idle_since", "turn_ends", "asked_at", "since")
# What says where a server is and who connects to it. A client's other settings are its own.
_SETTINGS = {"host", "port", "path", "db", "username", "password", "credential_provider"}
_SETTINGS |= {"client_name", "connection_pool"}  # the last is how Sentinel finds the master


def _expiry(value: object) -> float:
    seconds: Any = PERIOD.convert(value)
    if seconds is None or not 1 <= seconds <= 3600:
        raise ValueError
    return float(seconds)


EXPIRY = Rule("budget", _expiry, "a duration from 1 to 3600 seconds")


class Server(NamedTuple):
    """How to connect. It holds a password, so it has no repr."""

    connection_class: type[Any]
    settings: dict[str, Any]

    @property
    def identity(self) -> tuple[object, ...]:
        sentinel = self.settings.get("connection_pool")
        place = [self.settings.get(name) for name in ("host", "path", "username", "password")]
        port, db = self.settings.get("port", 6379), self.settings.get("db", 0)
        return *place, port, db, getattr(sentinel, "service_name", None)

    def __repr__(self) -> str:
        return "<Server>"


def read_server(url_or_client: object) -> Server:
    if isinstance(url_or_client, str):
        try:
            pool = redis.ConnectionPool.from_url(url_or_client)
        except ValueError:  # its text may quote a part of the password
            raise ValueError(
                "the URL must be like redis://host:6379/0, rediss://host or unix:///path"
            ) from None
    elif isinstance(url_or_client, redis.Redis):
        pool = url_or_client.connection_pool
    else:
        kind = type(url_or_client)
        raise TypeError(
            "url_or_client must be a URL or a redis.Redis, even for async pools; "
            f"got {with_article(f'{kind.__module__}.{kind.__name__}')}"
        )
    settings = {
        name: value
        for name, value in pool.connection_kwargs.items()
        if value is not None and (name in _SETTINGS or name.startswith("ssl_"))
    }
    return Server(pool.connection_class, settings)


class RedisStore:
    def __init__(self, server: Server, name: str, expiry: float) -> None:
        self.process = os.urandom(8).hex()
        self._server = server
        self._prefix = f"hotpool:budget:v{VERSION}:{{{name}}}:"
        self._expiry = expiry
        self.renew_every = expiry / _RENEWALS
        self._recount = self.renew_every + _TIMEOUT
        self._client: redis.Redis | None = None
        self._listening: list[bool] = []  # emptied to stop the listener, or by it when it fails
        self._epoch = ""  # of the server's data, when it was last seen
        self._was_cut_off = False
        self._ahead = 0.0  # the server's clock, of ours
        self._sees_to_exit = False

    def open(self, on_wake: Callable[[], None]) -> None:
        if self._listening:
            return
        self._disconnect()
        pool = redis.ConnectionPool(
            self._server.connection_class,
            socket_timeout=_TIMEOUT,
            socket_connect_timeout=_TIMEOUT,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            **self._server.settings,
        )
        with self._reaching():
            client = self._client = redis.Redis(connection_pool=pool)
            self._script = client.register_script(_SCRIPT)
            before = clock.now()
            seconds, microseconds = client.time()
            self._ahead = seconds + microseconds / 1e6 - (before + clock.now()) / 2
            channel: Any = client.pubsub()
            channel.subscribe(f"{self._prefix}wake:{self.process}")
            channel.get_message(timeout=_TIMEOUT)
        self._listening = [True]
        start_thread(partial(_listen, channel, on_wake, self._listening), "hotpool-budget-listener")
        if not self._sees_to_exit:
            self._sees_to_exit = True
            # Unlike atexit, this also runs at the end of a multiprocessing.Process.
            util.Finalize(None, prepare_for_exit, exitpriority=0)

    def write(self, rows: Collection[Row]) -> View:
        return self._run(rows)[1]

    def take(self, row: Row, weight: int, in_turn: bool) -> bool:
        take = {"weight": weight, "limit": row.limit, "in_turn": in_turn}
        return self._run([row, row.after_take(weight)], take=take)[0]

    def _run(self, rows: Collection[Row], **request: object) -> tuple[bool, View]:
        request |= {
            "expiry": self._expiry,
            "recount": self._recount,
            "epoch": self._epoch,
            "was_cut_off": self._was_cut_off,
            "length": LINE_LENGTH,
            "line_expiry": LINE_EXPIRY,
        }
        texts = [json.dumps(_shift(row, self._ahead)._asdict()) for row in rows]
        before = clock.now()
        with self._reaching():
            reply = self._script(
                [self._prefix + key for key in KEYS], [json.dumps(request), *texts]
            )
        epoch, now, is_open, taken, limit, used, waiting, found = reply
        self._epoch, self._was_cut_off = epoch.decode(), False
        found = [_shift(Row.from_fields(json.loads(text)), -self._ahead) for text in found]
        self._follow_clock(float(now), before)
        if not is_open:
            raise StoreUnavailable("the server has just come back, and is counting what is held")
        return bool(taken), View(float(limit), int(used), int(waiting), found)

    def _follow_clock(self, server_time: float, before: float) -> None:
        """Seldom, since each change shifts this process's place in line."""
        after = clock.now()
        if not before - _MOST_CLOCK_DRIFT < server_time - self._ahead < after + _MOST_CLOCK_DRIFT:
            self._ahead = server_time - (before + after) / 2

    def wake(self, processes: Collection[str]) -> None:
        assert self._client is not None
        with self._reaching(), self._client.pipeline(transaction=False) as pipeline:
            for process in processes:
                pipeline.publish(f"{self._prefix}wake:{process}", "")
            pipeline.execute()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            self._was_cut_off = bool(self._epoch)
            self._disconnect()
            raise StoreUnavailable(type(error).__name__) from error

    def _disconnect(self) -> None:
        self._listening.clear()
        client, self._client = self._client, None
        if client is not None:
            # The listener's connection is in use, and the listener closes it.
            client.connection_pool.disconnect(inuse_connections=False)

    def close(self) -> None:
        self._disconnect()

    def close_in_child(self) -> None:
        self._listening.clear()  # redis-py leaves a connection alone in any process but its own

    def expire_soon(self) -> None:
        self._expiry = _EXPIRY_AT_EXIT
        self.renew_every = _EXPIRY_AT_EXIT / _RENEWALS


def _shift(row: Row, seconds: float) -> Row:
    """To the other clock. A time of 0 or None means that there is none."""
    times: dict[str, Any] = {name: at + seconds for name in _TIMES if (at := getattr(row, name))}
    return row._replace(**times)


def _listen(channel: Any, on_wake: Callable[[], None], listening: list[bool]) -> None:
    pid = os.getpid()
    try:
        with suppress(redis.RedisError, OSError):
            while listening:
                if run_uncounted(partial(channel.get_message, timeout=_TIMEOUT)) and listening:
                    on_wake()
    finally:
        if pid == os.getpid():  # or this is a greenlet that has outlived a fork
            channel.close()
        if listening:  # the server has gone, which the agent had better learn at once
            listening.clear()
            on_wake()
