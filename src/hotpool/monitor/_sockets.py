"""The private directory where each serving process keeps its socket."""

import os
import re
import socket
from contextlib import suppress
from pathlib import Path

import psutil

_NAME = re.compile(r"(\d{1,9})-[0-9a-f]{6}\.sock")


def locate(directory: str | os.PathLike[str] | None) -> Path:
    if os.name != "posix":
        raise OSError("the monitor needs Unix sockets, which this system lacks")
    if directory is None:
        # Not TMPDIR or XDG_RUNTIME_DIR, which differ between a service and its operator's shell.
        directory = os.environ.get("HOTPOOL_MONITOR_DIR") or f"/tmp/hotpool-{os.geteuid()}"
    if not isinstance(directory, str | os.PathLike):
        raise TypeError(f"directory must be a path or None; got {directory!r}")
    return Path(directory).absolute()


def new_path(directory: Path) -> Path:
    # Containers that share the directory may have the same pid.
    return directory / f"{os.getpid()}-{os.urandom(3).hex()}.sock"


def find(directory: Path) -> list[tuple[int, Path]]:
    """Each socket, after the pid that made it."""
    names = filter(None, map(_NAME.fullmatch, os.listdir(directory)))
    return sorted((int(name[1]), directory / name[0]) for name in names)


def remove_if_stale(pid: int, path: Path) -> bool:
    """Remove the socket of a process that was killed."""
    # Neither sign is enough: the pid may be another container's, and macOS refuses when busy.
    if psutil.pid_exists(pid):
        return False
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return True
    return False
