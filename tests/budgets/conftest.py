import os
from contextlib import ExitStack

import pytest
from support import PATIENCE

from hotpool.budget import Budget, HostBudget, RedisBudget

from .tools import Worker, running_redis


@pytest.fixture(scope="session")
def redis_server():
    with running_redis() as server:
        server.wait_until_up_for(2)
        yield server


@pytest.fixture(params=["process", "host", pytest.param("redis", marks=pytest.mark.once)])
def store(request):
    return request.param


@pytest.fixture
def budget_of(store, request, tmp_path):
    """Builds a budget from its limit. Those of one test share their files or keys."""
    if store == "process":
        return Budget
    if store == "host":
        if os.name != "posix":
            pytest.skip("needs POSIX")
        return lambda limit: HostBudget("test", limit, tmp_path)
    url, name = request.getfixturevalue("redis_server").url, os.urandom(8).hex()
    return lambda limit: RedisBudget(url, name, limit, expiry=2)


@pytest.fixture
def unhurried(monkeypatch):
    """A budget does not pass over a thread that stalls, so what is given up can be counted."""
    monkeypatch.setattr("hotpool.budget._policy.ANSWER_TIME", PATIENCE)
    for name in "_BORROWERS_WAIT", "_CLAIM_TIME", "_LINGER":
        monkeypatch.setattr(f"hotpool.budget._account.{name}", PATIENCE)


@pytest.fixture
def closing():
    """Closes a threaded pool after the test."""
    with ExitStack() as stack:

        def closing(pool):
            stack.callback(pool.close)
            return pool

        yield closing


@pytest.fixture
def worker():
    with ExitStack() as stack:

        def start(pool):
            worker = Worker(pool)
            stack.callback(worker.kill)
            return worker

        yield start
