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

    Each forked child gets a socket of its own, and each socket is removed at exit. A second call
    replaces the first.

    Args:
        directory: Where to put the socket. The default is `$HOTPOOL_MONITOR_DIR`, or else
            `/tmp/hotpool-UID`.
        key_label: A function that turns the keys of every pool into text. Without it, keys are
            shown as each pool's `show_keys` says.
        error_messages: If false, the report never has the message of the latest `create` error,
            even for a pool with `show_errors`.

    Returns:
        The path of the socket.

    Raises:
        TypeError: An argument has the wrong type, or `key_label` is async.
        PermissionError: The directory is not private to this user.
        OSError: The system has no Unix sockets, or the path is too long for one.
    """
    check_function("key_label", key_label)
    if not isinstance(error_messages, bool):
        raise TypeError(f"error_messages must be True or False; got {error_messages!r}")
    reporter = Reporter(key_label, error_messages)
    return _server.start(partial(Server, _sockets.locate(directory), reporter.encode)).path


def stop() -> None:
    """Stop serving in this process and remove its socket. Does nothing if it is not serving."""
    _server.stop()
