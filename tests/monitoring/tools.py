"""What the monitoring tests share."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager

import pytest

from hotpool import AsyncPool, PoolExhausted, PoolOverloaded, PoolTimeout, WorkerPool

HOSTILE = 'a"b\n[bold]\x1b[2J\udc80'
HOSTILE_AS_TEXT = r'a"b\n[bold]\x1b[2J\udc80'

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def command(script):
    return [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(script)]


def run(script, **environment):
    """The output of a script, which must succeed and say nothing on stderr."""
    done = subprocess.run(
        command(script), capture_output=True, text=True, timeout=50, env=os.environ | environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@contextmanager
def service(script):
    """A process that runs `script`, and then stays until the block ends."""
    whole = textwrap.dedent(script) + "\nprint('ready', flush=True)\nimport sys\nsys.stdin.read()"
    pipe = subprocess.PIPE
    with subprocess.Popen(command(whole), stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def eventually(check):
    """The first truthy result, for what another process does and gives no sign of."""
    deadline = time.monotonic() + 40
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def connect(path):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(path))
    return client


def read_report(path):
    with connect(path) as client, client.makefile("rb") as stream:
        return json.loads(stream.readline())


def read_pool(path, name="shop"):
    (pool,) = (pool for pool in read_report(path)["pools"] if pool["name"] == name)
    return pool


def cycle(pool, times=1):
    for _ in range(times):
        pool.release(pool.borrow())


def time_out(pool, *key):
    with pytest.raises(PoolTimeout):
        pool.borrow(*key, timeout=0.002)


def raising(error):
    def hook(*arguments):
        raise error

    return hook


@contextmanager
def saturated_workers():
    """A WorkerPool "shop" that has run 2 tasks, one of which failed, and skipped a cancelled one.

    It is running a third, with 4 queued and 5 refused.
    """
    first, started, finish = (threading.Event() for _ in range(3))
    with WorkerPool(1, "shop", max_queued=4, timeout=0) as workers:
        try:
            workers.submit(first.wait)
            workers.submit(int, "x")
            workers.submit(int).cancel()
            workers.submit(lambda: (started.set(), finish.wait()))
            first.set()
            started.wait()
            for _ in range(4):
                workers.submit(int)
            for _ in range(5):
                with pytest.raises(PoolExhausted):
                    workers.submit(int)
            yield workers
        finally:
            finish.set()


@contextmanager
def blocked_submitter():
    """A WorkerPool "shop" that is running a task, with 2 queued and one submitter waiting."""
    finish = threading.Event()
    with WorkerPool(1, "shop", max_queued=2) as workers:
        submitter = threading.Thread(target=workers.submit, args=(int,))
        try:
            for _ in range(3):
                workers.submit(finish.wait)
            submitter.start()
            eventually(lambda: (workers.stats().waiting, workers.stats().queued) == (1, 2))
            yield
        finally:
            finish.set()
            submitter.join()


async def cancel_waits(pool, count):
    waiters = [asyncio.ensure_future(pool.borrow()) for _ in range(count)]
    while pool.num_waiting < count:
        await asyncio.sleep(0)
    for waiter in waiters:
        waiter.cancel()
    await asyncio.wait(waiters)


def with_lost_borrows(read):
    """What `read()` gives once a pool "shop" has had 3 borrows cancelled and 2 shed."""

    async def main():
        async with AsyncPool(object, name="shop", max_size=1) as pool:
            async with pool.lease():
                await cancel_waits(pool, 3)
                pool.configure(target_wait=0.01)  # only now, or it might shed one of those
                shed = await asyncio.gather(pool.borrow(), pool.borrow(), return_exceptions=True)
            assert [type(error) for error in shed] == [PoolOverloaded] * 2
            return read()

    return asyncio.run(main())
