"""The socket. Every client is sent one line of JSON, and nothing that it sends is ever read."""

import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hotpool._process.private import check_private
from hotpool.monitor import _sockets
from hotpool.pool_core import run_uncounted

_SEND_TIMEOUT = 1.0  # for a client that does not read
_MAX_PATH_LENGTH = 103  # bytes, on macOS; Linux allows four more
# A program may have restored SIGPIPE's default, which is to end the process.
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


class Server:
    def __init__(self, directory: Path, report: Callable[[], bytes]) -> None:
        self._report = report
        self.path = _sockets.new_path(directory)
        if len(bytes(self.path)) > _MAX_PATH_LENGTH:
            raise OSError(f"{directory} is too long a path for a Unix socket; choose a shorter one")
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        check_private(directory)
        for pid, path in _sockets.find(directory):
            _sockets.remove_if_stale(pid, path)
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            self._listener.settimeout(None)
            self._listener.bind(str(self.path))
            self._listener.listen()
            self.path.chmod(0o600)
        except BaseException:
            self.close()
            raise

    def step(self) -> None:
        client, _ = run_uncounted(self._listener.accept)
        with client:
            report = self._report()
            with suppress(OSError):  # it left, or does not read
                client.settimeout(_SEND_TIMEOUT)
                client.sendall(report, _SEND_FLAGS)

    def close(self) -> None:
        with suppress(OSError):  # already removed, or this worker has since become another user
            self.path.unlink()
        with suppress(OSError):  # on Linux, closing alone would not end the `accept`
            self._listener.shutdown(socket.SHUT_RDWR)
        self.close_in_child()

    def close_in_child(self) -> None:
        self._listener.close()
