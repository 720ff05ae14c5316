"""The loop of `hotpool top`."""

import time
from collections.abc import Callable

from rich.console import Console
from rich.live import Live

from hotpool._cli.keyboard import ctrl_c_delayed, quit_key
from hotpool._cli.polling import PollResult
from hotpool._cli.screen import draw
from hotpool._cli.trend import History


def top(poll: Callable[[], PollResult], interval: float, once: bool) -> bool:
    """Redraw until the user quits; or print one frame, and return whether it had a pool."""
    console, history = Console(), History()
    if once or not console.is_interactive:
        found = poll()
        if history.update(found.reports):  # a rate takes two readings
            time.sleep(interval)
            found = poll()
        console.print(draw(found, history.update(found.reports), console.width, None))
        return found.has_pools
    with (
        quit_key() as wait_for_quit,
        Live(console=console, screen=True, auto_refresh=False) as live,
    ):
        while True:
            found = poll()
            frame = draw(found, history.update(found.reports), *console.size)
            with ctrl_c_delayed():  # or rich may keep, unwritten, what restores the screen
                live.update(frame, refresh=True)
            if wait_for_quit(interval):
                return True
