"""Forks that run no Python hook: a bare call of the C function, and a real uWSGI."""

import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import pytest
from support import PATIENCE, kinds

from hazards.forks import OwnedFactory, switch_only_when_blocked
from hazards.tools import build, isolated

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

WORKERS = 3
APP = """
import json, os, time
import hotpool, hotpool.monitor

destroyed = []
pool = hotpool.Pool(lambda: [os.getpid()], destroy=destroyed.append, min_idle=2)
workers = hotpool.WorkerPool(2)
hotpool.monitor.serve("sockets")
workers.submit(int).result()
with pool.lease():  # so the maintenance threads are just starting as uWSGI forks
    pass


def application(environ, start_response):
    open(f"arrived-{os.getpid()}", "w").close()
    while sum(name.startswith("arrived") for name in os.listdir()) < %d:
        time.sleep(0.001)
    with pool.lease() as (maker,):
        pool.clear()
        while pool.num_idle < 2:
            time.sleep(0.001)
    start_response("200 OK", [])
    pids = {os.getpid(), maker, workers.submit(os.getpid).result(), *sum(destroyed, [])}
    served = any(name.startswith(f"{os.getpid()}-") for name in os.listdir("sockets"))
    return [json.dumps([list(pids), served]).encode()]
"""


def use_in_a_child_forked_in_c(kind, on_a_thread):
    switch_only_when_blocked()
    pool, key = build(kind, OwnedFactory(), max_size=3, eviction_interval=None)
    held = pool.borrow(*key)
    pool.add(*key)

    def fork():
        if pid := ctypes.PyDLL(None).fork():
            statuses.append(os.waitpid(pid, 0)[1])
            return
        status = 1
        try:
            pool.release(held)
            made_here = pool.borrow(*key).pid == os.getpid()
            status = int(not made_here or pool.stats().returned != 0)
        finally:
            os._exit(status)

    statuses = []
    if on_a_thread:  # where Python runs no pending call
        go = threading.Event()
        thread = threading.Thread(target=lambda: go.wait() and fork())
        thread.start()
        go.set()
        thread.join()
    else:
        fork()
    return statuses


@kinds("threaded")
@pytest.mark.parametrize("on_a_thread", [False, True])
def test_a_bare_fork_is_noticed(kind, on_a_thread):
    assert isolated(use_in_a_child_forked_in_c, kind, on_a_thread) == [0]


@pytest.mark.once
@pytest.mark.parametrize("options", [[], ["--master"]], ids=["default", "master"])
def test_each_uwsgi_worker_starts_afresh(tmp_path_factory, options):
    uwsgi = shutil.which("uwsgi", path=Path(sys.executable).parent)
    if uwsgi is None:
        required = os.environ.get("HOTPOOL_REQUIRE_SERVERS")
        (pytest.fail if required else pytest.skip)("needs uWSGI (pip install uwsgi)")
    folder = tmp_path_factory.mktemp("u")  # short, for the monitor's sockets
    (folder / "app.py").write_text(APP % WORKERS)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = "127.0.0.1:{1}".format(*listener.getsockname())
        command = [uwsgi, "--http-socket", f"fd://{listener.fileno()}", "--wsgi-file", "app.py"]
        server = subprocess.Popen(
            [*command, "--processes", str(WORKERS), *options],
            cwd=folder,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )

        def fetch(_):
            with urlopen(f"http://{address}", timeout=PATIENCE) as reply:
                return json.load(reply)

        try:
            with ThreadPoolExecutor(WORKERS) as clients:
                replies = list(clients.map(fetch, range(WORKERS)))
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()
    assert [(len(pids), served) for pids, served in replies] == [(1, True)] * WORKERS
    assert len({pids[0] for pids, _ in replies}) == WORKERS
