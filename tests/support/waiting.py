"""Threads, subprocesses and waits that fail rather than hang."""

import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import Future

PATIENCE = 20.0  # only a hang takes this long


def until(condition):
    """Wait for something that another thread is bound to do, and return the condition's value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.0005)
    return value


def rounds(most=sys.maxsize, seconds=PATIENCE / 5):
    """Like `range`, but a busy machine does fewer instead of timing out.

    Without a GIL, every wait for a lock first yields the CPU to other processes many times.
    """
    end = time.monotonic() + seconds
    for number in range(most):
        yield number
        if time.monotonic() >= end:
            return


class Outcome(Future):
    def result(self, timeout=PATIENCE):
        return super().result(timeout)

    def exception(self, timeout=PATIENCE):
        return super().exception(timeout)


def spawn(function, *args, **kwargs):
    """Call a function on a new thread, and return a future."""
    outcome = Outcome()

    def run():
        try:
            outcome.set_result(function(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def together(*functions):
    """Start the functions at one barrier, and return their finished futures."""
    barrier = threading.Barrier(len(functions))

    def run(function):
        barrier.wait(PATIENCE)
        return function()

    outcomes = [spawn(run, function) for function in functions]
    for outcome in outcomes:
        outcome.exception()
    return outcomes


def run_python(source):
    """Run a script in a new interpreter, which must exit cleanly, and return what it printed."""
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(source)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        capture_output=True,
        text=True,
        timeout=2.5 * PATIENCE,
    )
    assert (done.returncode, done.stderr) == (0, ""), f"exit {done.returncode}\n{done.stderr}"
    return done.stdout
