"""Lets `hotpool top` and `hotpool dump` see this process's pools: call `serve()` once."""

import os
from functools import partial
from pathlib import Path

from hotpool._config.rules import check_function
from hotpool._observe.labels import KeyLabel, key_alias
from hotpool._process.per_process import PerProcess
from hotpool.monitor import _sockets
from hotpool.monitor._report import Reporter
from hotpool.monitor._server import Server

__all__ = ["key_alias", "serve", "stop"]

_server = PerProcess[Server]("the monitor")


def serve(
    directory: str | os.PathLike[str] | None = None,
    *,
    key_label: KeyLabel | None = None,
    error_messages: bool = True,
) -> Path:
    """Answer with a read-only JSON report on a Unix socket that only this user can reach.

    Returns the socket's path. Each forked child gets a socket of its own, and each is removed at
    exit. A second call replaces the first.

    `directory` defaults to $HOTPOOL_MONITOR_DIR, or else /tmp/hotpool-UID. Keys and the latest
    `create` error are shown as each pool's `show_keys` and `show_errors` say. `key_label` turns
    every pool's keys into text, and `error_messages=False` keeps every pool's messages out.
    """
    check_function("key_label", key_label)
    if not isinstance(error_messages, bool):
        raise TypeError(f"error_messages must be True or False; got {error_messages!r}")
    reporter = Reporter(key_label, error_messages)
    return _server.start(partial(Server, _sockets.locate(directory), reporter.encode)).path


def stop() -> None:
    """Stop serving in this process and remove its socket. Does nothing if it is not serving."""
    _server.stop()
