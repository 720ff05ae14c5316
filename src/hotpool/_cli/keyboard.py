"""The keys that end `top`."""

import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial


@contextmanager
def quit_key() -> Iterator[Callable[[float], bool | None]]:
    """Gives a function that waits for some seconds, but returns True as soon as q is pressed."""
    if sys.stdin is None or not sys.stdin.isatty():
        yield time.sleep
        return
    terminal = sys.stdin.fileno()
    modes = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal, termios.TCSANOW)
        yield partial(_wait_for_quit, terminal)
    finally:
        with suppress(termios.error):  # the terminal has hung up
            termios.tcsetattr(terminal, termios.TCSAFLUSH, modes)


@contextmanager
def ctrl_c_delayed() -> Iterator[None]:
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _wait_for_quit(terminal: int, seconds: float) -> bool:
    tty.setcbreak(terminal, termios.TCSANOW)  # after Ctrl-Z, the shell has set its own modes
    deadline = time.monotonic() + seconds
    while select.select([terminal], [], [], max(deadline - time.monotonic(), 0))[0]:
        keys = os.read(terminal, 1024)
        if not keys or b"q" in keys.lower():
            return True
    return False
