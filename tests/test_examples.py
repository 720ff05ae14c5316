"""The examples run as a user would run them, and do what they say."""

import asyncio
import hashlib
import json
import re
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest
from support import PATIENCE, until

from hotpool import AsyncPool

EXAMPLES = Path(__file__).parent.parent / "examples"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or POSIX signals")


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2.5 * PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@contextmanager
def serving(name, stop):
    """Start a service, and yield a function that fetches a path from it."""
    command = [sys.executable, EXAMPLES / name]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as service:
        try:
            address = re.fullmatch(r"http://(127\.0\.0\.1:\d+)\n", service.stdout.readline())
            assert address, "the service did not print its address"

            def fetch(path):
                with closing(HTTPConnection(address[1], timeout=PATIENCE)) as client:
                    client.request("GET", path)
                    response = client.getresponse()
                    return response.status, json.load(response)

            yield fetch
        finally:
            service.send_signal(stop)
            try:
                errors = service.communicate(timeout=PATIENCE)[1]
                print(errors, file=sys.stderr)
            finally:
                service.kill()
    assert service.returncode == 0
    assert "Traceback" not in errors


@pytest.mark.once
def test_demo():
    served = re.search(r"served 4,000 requests on (\d+) connections", run("demo.py"))
    assert 1 <= int(served[1]) <= 8


def test_keyed_sockets():
    output = run("keyed_sockets.py")
    assert len(re.findall(r"port \d+: 200 requests on [12] sockets", output)) == 3
    assert "last reply: request 599" in output


def test_keyed_sockets_notices_a_peer_that_hung_up(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    from keyed_sockets import is_quiet

    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            assert is_quiet(ours)
        until(lambda: not is_quiet(ours))


def test_large_buffers_with_its_own_files():
    output = run("large_buffers.py")
    assert f"{hashlib.sha256(bytes([7]) * 2**20).hexdigest()} sample-7" in output
    assert re.search(r"8 files through [12] buffers of 16 MiB", output)


def test_large_buffers_keeps_one_files_bytes_out_of_the_next(tmp_path):
    contents = {"long": b"x" * (2**24 + 5), "medium": b"y" * 99, "short": b"z", "empty": b""}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    lines = run("large_buffers.py", *(tmp_path / name for name in contents)).splitlines()
    assert lines[:-1] == [
        f"{hashlib.sha256(content).hexdigest()} {name}" for name, content in contents.items()
    ]


@pytest.mark.once
@posix_only
def test_fastapi_service():
    pytest.importorskip("fastapi")
    pytest.importorskip("uvicorn")
    words = [f"word{number}" for number in range(60)]
    with serving("fastapi_service.py", signal.SIGINT) as fetch, ThreadPoolExecutor(12) as clients:
        assert fetch("/echo/two%0Alines")[0] == 422
        replies = [body for _, body in clients.map(fetch, [f"/echo/{word}" for word in words])]
        _, stats = fetch("/stats")
    assert [reply["echo"] for reply in replies] == words
    assert {reply["connection"] for reply in replies} <= {1, 2, 3, 4}
    assert (stats["borrowed"], stats["active"]) == (60, 0)


@pytest.mark.once
def test_fastapi_service_sheds_load(monkeypatch):
    pytest.importorskip("fastapi")
    pytest.importorskip("uvicorn")
    httpx = pytest.importorskip("httpx")
    monkeypatch.syspath_prepend(EXAMPLES)
    from fastapi_service import build_app

    async def fetch_while_exhausted():
        pool = AsyncPool(object, max_size=1, timeout=0)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(build_app(pool)))
        async with pool, pool.lease(), client:
            return await client.get("http://127.0.0.1/echo/hello")

    response = asyncio.run(fetch_while_exhausted())
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")


@pytest.mark.once
@posix_only
def test_gunicorn_service():
    pytest.importorskip("gunicorn")
    used = defaultdict(set)
    with serving("gunicorn_service.py", signal.SIGTERM) as fetch, ThreadPoolExecutor(8) as clients:

        def both_have_answered():
            for _, body in clients.map(fetch, ["/"] * 40):
                used[body["process"]].add(body["connection"])
                assert 1 <= body["in_use"] <= 5
            return len(used) == 2

        until(both_have_answered)
    first, second = used.values()
    assert first.isdisjoint(second)
    assert 1 not in first | second  # the master's


def test_loop_per_thread():
    busy, *quiet = map(int, re.findall(r"used up to (\d+)", run("loop_per_thread.py")))
    assert 2 < busy <= 6  # a third of the budget would be 2
    assert quiet == [1, 1]


def test_models_in_memory():
    output = run("models_in_memory.py")
    assert list(map(int, re.findall(r"(\d+) MiB in use", output))) == [10, 50, 80, 80, 100, 100]
    assert "unloading summary\nloading translation" in output
