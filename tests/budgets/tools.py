"""A Redis server that tests may break, and processes that they may stop or kill."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from databases.postgres_server import free_port, missing
from support import spawn, until

from hotpool import BorrowCancelled, CancelToken


def time_out(pool):
    """Raise the error of a borrow that times out after the budget's refusal has arrived."""
    token = CancelToken()
    first = spawn(pool.borrow, cancel=token)
    try:
        # The error quotes the latest reading, which the refusal comes ahead of.
        until(lambda: pool.config.budget.stats().waiting and pool._held_back_keys())
        pool.borrow(0.05)
    finally:
        token.cancel()
        assert type(first.exception()) is BorrowCancelled


class RedisServer:
    def __init__(self, folder):
        try:
            import redis
        except ImportError:
            missing("needs redis-py (pip install redis)")
        self._program = shutil.which("redis-server") or shutil.which("valkey-server")
        if self._program is None or os.name != "posix":
            missing("needs redis-server (apt-get install redis-server) and POSIX")
        self._folder = folder
        self._error = redis.ConnectionError
        self.port = free_port()
        self.url = f"redis://:hunter2@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --requirepass hunter2 --appendonly no"
        self.process = subprocess.Popen(
            [self._program, *options.split(), "--save", ""],
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
        )
        until(self._answers)

    def _answers(self):
        with suppress(self._error):
            return self.client.ping()

    def wait_until_up_for(self, seconds):
        """A budget grants nothing on a server that has only just started."""
        until(lambda: self.client.info("server")["uptime_in_seconds"] >= seconds)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.close()


@contextmanager
def running_redis():
    with tempfile.TemporaryDirectory(prefix="hotpool-redis-") as folder:
        server = RedisServer(folder)
        server.start()
        try:
            yield server
        finally:
            server.kill()


@contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        os.waitpid(process.pid, os.WUNTRACED)  # until then, its other threads run on
        yield
    finally:
        process.send_signal(signal.SIGCONT)


class Worker:
    """A process that has been sent `pool` by pickle, and evaluates what it is given."""

    def __init__(self, pool):
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        self.send(pickle.dumps(pool).hex())

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def __call__(self, expression):
        self.send(expression)
        return self.receive()

    def kill(self):
        self.process.kill()
        self.process.communicate()
