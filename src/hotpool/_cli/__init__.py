"""The `hotpool` command."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial

from hotpool._cli.polling import PollResult, poll_processes
from hotpool._extras import needs_extra
from hotpool._observe.labels import printable
from hotpool.monitor import _sockets


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status: 1 if there was nothing to show."""
    options = _parser().parse_args(arguments)
    try:
        poll = partial(poll_processes, _sockets.locate(options.dir), options.pid, options.pool)
        if options.command == "dump":
            shown = _dump(poll)
        else:
            with needs_extra("top"):
                from hotpool._cli.top import top
            shown = top(poll, options.interval, options.once)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 0 if options.command == "top" else 130
    except BrokenPipeError:  # as in `hotpool dump | head`; the flush at exit would fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (OSError, ModuleNotFoundError) as error:
        _print_error(str(error))
        return 1
    return 0 if shown else 1


def _dump(poll: Callable[[], PollResult]) -> bool:
    found = poll()
    for note in found.notes:
        _print_error(note)
    print(json.dumps({"processes": found.reports}, indent=2))  # ASCII, so no escape code gets out
    return found.has_pools


def _print_error(message: str) -> None:
    print(f"hotpool: {printable(message)}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument(
        "--dir", help="where the sockets are (default: $HOTPOOL_MONITOR_DIR or /tmp/hotpool-UID)"
    )
    shared.add_argument("--pid", type=int, action="append", help="only this process; repeatable")
    shared.add_argument("--pool", default="*", help="only pools with this name; * is a wildcard")
    parser = argparse.ArgumentParser(
        prog="hotpool",
        description="Look at the pools of your processes that call hotpool.monitor.serve().",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    top = commands.add_parser("top", parents=[shared], help="a live table; q leaves it")
    top.add_argument(
        "--interval", type=_interval, default=1.0, help="seconds between readings (default: 1)"
    )
    top.add_argument("--once", action="store_true", help="print one table, as when piped")
    commands.add_parser("dump", parents=[shared], help="one reading as JSON")
    return parser


def _interval(text: str) -> float:
    try:
        if 0.1 <= float(text) <= 3600:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be 0.1 to 3600 seconds; got {text!r}")
