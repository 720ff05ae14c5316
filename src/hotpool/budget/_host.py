"""A budget in files, for the processes of one machine.

Each process writes a file of its own, and holds a POSIX lock on it as a sign of life. The kernel
drops that lock when the process dies, and a forked child does not inherit it. No lock is ever
waited for, so a stopped process holds nobody up.
"""

from __future__ import annotations

import fcntl
import json
import os
import selectors
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hotpool._process.private import check_private
from hotpool.budget._store import MemoryStore, Row, StoreUnavailable, View
from hotpool.pool_core import run_uncounted, start_thread

VERSION = 1
_MOST_READS = 100  # of a file that is being written


def make_directory(parent: str | None, name: str) -> Path:
    if parent is None:
        # Not TMPDIR, which may differ between processes that must share the budget.
        parent = f"/tmp/hotpool-budgets-{os.geteuid()}"
        Path(parent).mkdir(0o700, exist_ok=True)
        check_private(Path(parent))
    path = Path(parent, f"{name}.v{VERSION}")
    path.mkdir(0o700, parents=True, exist_ok=True)
    check_private(path)
    return path


def encode(rows: Iterable[str], claim: int) -> bytes:
    """One line, from rows in JSON. Its checksum tells a reader that it has met a write half-way."""
    text = f'{{"claim": {claim}, "rows": [{", ".join(rows)}]}}'.encode()
    return b"%08x %s\n" % (zlib.crc32(text), text)


def decode(data: bytes) -> tuple[list[Row], int] | None:
    checksum, _, text = data.partition(b"\n")[0].partition(b" ")
    if checksum != b"%08x" % zlib.crc32(text):
        return None
    record: dict[str, Any] = json.loads(text)
    return [Row.from_fields(fields) for fields in record["rows"]], record["claim"]


class HostStore:
    renew_every = 5.0  # only to put back files that something has deleted

    def __init__(self, parent: str | None, name: str) -> None:
        self.process = ""
        self._make_directory = partial(make_directory, parent, name)
        self._directory = ""
        self._own = MemoryStore()
        self._as_json: dict[Row, str] = {}  # most writes change only one row of many
        self._file = self._fifo = -1
        self._stop: list[bool] = []

    def open(self, on_wake: Callable[[], None]) -> None:
        with _reaching():
            if self._file >= 0 and not (os.fstat(self._file).st_nlink and self._has_fifo()):
                self.close()
            if self._file < 0:
                self._make_files(on_wake)

    def _has_fifo(self) -> bool:
        return os.path.exists(self._path(self.process, "wake"))

    def _path(self, process: str, suffix: str) -> str:
        return f"{self._directory}/{process}.{suffix}"

    def _make_files(self, on_wake: Callable[[], None]) -> None:
        self._directory = str(self._make_directory())
        # Containers that share the directory may have the same pid.
        self.process = f"{os.getpid()}-{os.urandom(6).hex()}"
        path = partial(self._path, self.process)
        try:
            # Under another name until it is locked, or it would be taken for a dead process's.
            self._file = os.open(path("new"), os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._publish(self._own.write([]).rows)
            os.rename(path("new"), path("rows"))
            os.mkfifo(path("wake"), 0o600)
            fifo = os.open(path("wake"), os.O_RDWR | os.O_NONBLOCK)
        except OSError:
            self.close()
            raise
        self._fifo, self._stop = fifo, []
        start_thread(partial(_listen, fifo, on_wake, self._stop), "hotpool-budget-listener")

    def write(self, rows: Collection[Row]) -> View:
        with _reaching():
            own = self._own.write(rows).rows
            self._publish(own)
            others, claims = self._read_others()
        view = View.of([*own, *others])
        # A claim is about to be either granted or withdrawn, so it cannot overdraw the budget.
        return view._replace(used=int(max(view.used, min(view.used + claims, view.limit))))

    def take(self, row: Row, weight: int, in_turn: bool) -> bool:
        """Claim first and look second. Of two that race, at least one sees the other's claim."""
        with _reaching():
            own = self._own.write([row]).rows
            # A reader that saw both the claim and the want would make room for each.
            claiming = [it._replace(wants=0) if it.pool == row.pool else it for it in own]
            self._publish(claiming, claim=weight)
            admitted = False
            try:
                others, claims = self._read_others()
                admitted = View.of([*own, *others]).admits(row, weight + claims, in_turn)
            finally:
                self._publish(self._own.write([row.after_take(weight)] if admitted else []).rows)
        return admitted

    def _publish(self, rows: Collection[Row], claim: int = 0) -> None:
        known = self._as_json
        self._as_json = {row: known.get(row) or json.dumps(row._asdict()) for row in rows}
        data = encode(self._as_json.values(), claim)
        if os.pwrite(self._file, data, 0) < len(data):
            raise StoreUnavailable("its file system is full")

    def _read_others(self) -> tuple[list[Row], int]:
        rows: list[Row] = []
        claims = 0
        for name in os.listdir(self._directory):
            process, _, suffix = name.partition(".")
            # Never its own file: closing any descriptor of that would drop the lock.
            if suffix == "rows" and process != self.process:
                with suppress(FileNotFoundError):
                    found, claim = self._read(process)
                    rows += found
                    claims += claim
        return rows, claims

    def _read(self, process: str) -> tuple[list[Row], int]:
        file = os.open(self._path(process, "rows"), os.O_RDONLY)
        try:
            if _is_unlocked(file):
                self._remove_files(process)
                return [], 0
            for _ in range(_MOST_READS):
                if record := decode(os.pread(file, os.fstat(file).st_size, 0)):
                    return record
            raise StoreUnavailable(f"the file of process {process} is damaged")
        finally:
            os.close(file)

    def _remove_files(self, process: str) -> None:
        for suffix in ("new", "wake", "rows"):
            with suppress(OSError):
                os.unlink(self._path(process, suffix))

    def wake(self, processes: Collection[str]) -> None:
        for process in processes:
            # It has gone, or has wake-ups enough. Open for reading too, so there is no SIGPIPE.
            with suppress(OSError):
                fifo = os.open(self._path(process, "wake"), os.O_RDWR | os.O_NONBLOCK)
                try:
                    os.write(fifo, b".")
                finally:
                    os.close(fifo)

    def close(self) -> None:
        file, fifo, self._file, self._fifo = self._file, self._fifo, -1, -1
        if file >= 0:
            self._remove_files(self.process)
            os.close(file)
        if fifo >= 0:
            # The listener closes it, perhaps at once, so this goes through a copy.
            copy = os.dup(fifo)
            self._stop.append(True)
            with suppress(BlockingIOError):
                os.write(copy, b".")
            os.close(copy)

    def close_in_child(self) -> None:
        self._stop.append(False)
        for descriptor in (self._file, self._fifo):
            if descriptor >= 0:
                os.close(descriptor)

    def expire_soon(self) -> None:
        """The kernel sees to it."""


def _is_unlocked(file: int) -> bool:
    try:
        fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _listen(fifo: int, on_wake: Callable[[], None], stop: list[bool]) -> None:
    """`stop` gets an item when it is time to, which says whether to close the descriptor."""
    with selectors.PollSelector() as selector:
        selector.register(fifo, selectors.EVENT_READ)
        while not stop:
            if run_uncounted(selector.select) and not stop:
                with suppress(BlockingIOError):
                    os.read(fifo, 4096)
                on_wake()
    if stop[0]:
        os.close(fifo)


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreUnavailable(error.strerror or str(error)) from error
