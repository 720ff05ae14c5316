"""Asks every serving process for its report."""

import json
import socket
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

from hotpool._process.private import check_private
from hotpool.monitor import _sockets
from hotpool.monitor._report import FORMAT

Json: TypeAlias = dict[str, Any]

_TIMEOUT = 3.0
_MAX_THREADS = 64  # so that stopped processes are waited for together


@dataclass
class PollResult:
    reports: list[Json] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_pools(self) -> bool:
        return any(report["pools"] for report in self.reports)


def poll_processes(directory: Path, pids: Collection[int] | None, pattern: str) -> PollResult:
    sockets = []
    if directory.exists():
        check_private(directory)
        sockets = [(pid, path) for pid, path in _sockets.find(directory) if not pids or pid in pids]
    with ThreadPoolExecutor(_MAX_THREADS) as threads:
        answers = [
            (pid, threads.submit(_fetch_report, pid, path, pattern)) for pid, path in sockets
        ]
    result = PollResult()
    for pid, future in answers:
        if isinstance(answer := future.result(), str):
            result.notes.append(f"process {pid} {answer}")
        else:
            result.reports.append(answer)
    if not result.reports:
        result.notes.append(
            f"no process{' with that pid' if pids else ''} answers in {directory}. Call "
            "hotpool.monitor.serve() in the service, and run this as its user and in its container."
        )
    elif not result.has_pools:
        named = "" if pattern == "*" else f" named {pattern!r}"
        result.notes.append(f"{len(result.reports)} serving, but none has an open pool{named}")
    return result


def _fetch_report(pid: int, path: Path, pattern: str) -> Json | str:
    """The report, or why there is none."""
    if _sockets.remove_if_stale(pid, path):
        return "has ended; its stale socket was removed"
    try:
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(_TIMEOUT)
            client.connect(str(path))
            with client.makefile("rb") as stream:
                # Not to the end of the stream, which a child forked just now would keep open.
                report: Json = json.loads(stream.readline())
        if report["format"] != FORMAT:
            return "runs another version of hotpool; use the command installed with it"
        report["pools"] = [
            pool
            for pool in report["pools"]
            if pool["name"] == pattern or fnmatchcase(pool["name"], pattern)
        ]
    except (TimeoutError, BlockingIOError):  # the second once its listen queue is full
        return "does not answer: it is stopped, or something is keeping the GIL or gevent's hub"
    except (ConnectionRefusedError, FileNotFoundError):
        return "no longer serves"
    except OSError as error:
        return f"cannot be reached: {error}"
    except (ValueError, KeyError, TypeError):
        return "sent something that is not a report; see its log"
    return report
