"""The recipes and the README's one-liners, run as they are printed, with the real libraries.

They are here since most of them need a database or a server.
"""

import asyncio
import importlib.util
import multiprocessing
import re
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from other_servers import running_redis
from postgres_server import missing
from support import PATIENCE, until

from hotpool import AsyncPool, Factory

pytestmark = pytest.mark.once
ROOT = Path(__file__).parents[2]


def need(*modules):
    for module in modules:
        if importlib.util.find_spec(module) is None:
            missing(f"needs the Python module {module}")


def code_in(text, language="python"):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


def recipe(title):
    sections = (ROOT / "docs" / "recipes.md").read_text("utf-8").split("\n## ")
    return next(section for section in sections if section.startswith(f"{title}\n"))


def run(text, replacements=None):
    # A pool may still be connecting when its test has left the directory.
    code = code_in(text).replace('"shop.db"', repr(str(Path("shop.db").absolute())))
    for old, new in (replacements or {}).items():
        assert old in code
        code = code.replace(old, new)
    names = {"__name__": "recipe"}
    exec(code, names)
    return SimpleNamespace(**names)


@pytest.fixture
def orders(tmp_path, monkeypatch):
    """Reads the committed orders of the recipes' database."""
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("shop.db")) as conn:
        conn.executescript("CREATE TABLE orders (id integer); INSERT INTO orders VALUES (1), (2)")
        yield lambda: [number for (number,) in conn.execute("SELECT id FROM orders")]


def with_client(service, scenario):
    import httpx

    async def main():
        transport = httpx.ASGITransport(service.app)
        async with (
            service.app.router.lifespan_context(service.app),
            httpx.AsyncClient(transport=transport, base_url="http://service") as client,
        ):
            return await scenario(client)

    with service.sync_pool:
        return asyncio.run(main())


def test_fastapi_commits_keeps_its_objects_and_sheds_load(orders):
    need("fastapi", "httpx", "aiosqlite")
    service = run(recipe("FastAPI"))

    async def scenario(client):
        assert service.pool.num_idle == 1
        for path, status in ("1", 200), ("1", 404), ("x", 422):
            assert (await client.delete(f"/orders/{path}")).status_code == status
        for path, status in ("1", 404), ("x", 422):
            assert (await client.get(f"/prices/{path}")).status_code == status
        assert (service.pool.stats().destroyed, service.caches.stats().destroyed) == (0, 0)
        service.pool.configure(timeout=0.01)
        service.pool.pause()
        assert (await client.delete("/orders/2")).status_code == 503

    with_client(service, scenario)
    assert orders() == [2]
    assert service.pool.closed


@pytest.mark.parametrize("cured", [True, False])
def test_fastapi_sync_dependencies_deadlock_unless_requests_take_turns(orders, cured):
    need("fastapi", "httpx", "aiosqlite")
    uncured = {"turn: Annotated[None, Depends(take_turn)]": ""}
    service = run(recipe("FastAPI"), {} if cured else uncured)
    service.sync_pool.configure(timeout=PATIENCE if cured else 0.3)

    async def scenario(client):
        responses = await asyncio.gather(*(client.get("/orders") for _ in range(100)))
        return {response.status_code for response in responses}

    assert with_client(service, scenario) == ({200} if cured else {200, 503})


def test_flask(orders):
    need("flask")
    service = run(recipe("Flask"))
    client = service.app.test_client()
    with service.pool as pool:
        assert [client.delete("/orders/1").status_code for _ in range(2)] == [204, 404]
        assert (pool.stats().created, pool.num_active, orders()) == (1, 0, [2])
        pool.configure(timeout=0.01)
        pool.pause()
        assert client.delete("/orders/2").status_code == 503


def test_redis():
    need("redis")
    import redis.asyncio

    async def count_with_asyncio(url):
        factory = Factory.from_context(lambda: redis.asyncio.Redis.from_url(url))
        async with AsyncPool(factory) as pool, pool.lease() as client:
            return await client.incr("visits:home")

    with running_redis() as url, redis.Redis.from_url(url) as observer:
        service = run(recipe("redis-py"), {"redis://localhost:6379": url})
        with service.pool as pool:
            assert [service.count_visit("home") for _ in range(2)] == [1, 2]
            observer.set("visits:broken", "text")
            with pytest.raises(redis.ResponseError):
                service.count_visit("broken")
            assert (pool.stats().created, pool.num_idle, len(observer.client_list())) == (1, 1, 2)
        assert asyncio.run(count_with_asyncio(url)) == 3
        until(lambda: len(observer.client_list()) == 1)


def test_model_inference():
    service = run(recipe("Model inference"))

    async def main():
        async with service.models:
            with pytest.raises(ValueError, match="nothing to classify"):
                await service.classify("")
            return await service.classify("Why?"), service.models.stats().created

    assert asyncio.run(main()) == ("question", 1)


def test_subprocesses():
    service = run(recipe("Subprocesses"))
    with service.helpers as pool:
        assert [service.square(3), service.square(4), pool.stats().created] == [9, 16, 1]
        with pool.lease() as first:
            first.kill()
            first.wait()
        assert service.square(5) == 25
        with pool.lease() as second:
            pass
    until(lambda: first.stdout.closed)  # it was destroyed beside the borrower
    assert second.returncode is not None


def test_grpc_refuses_calls_beyond_its_limit_and_goes_on_serving():
    need("grpc")
    # gRPC's threads and fork handlers would stay in this process, and meet the tests of forks.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as elsewhere:
        elsewhere.submit(overload_grpc).result()


def overload_grpc():
    import grpc

    service = run(recipe("gRPC"))
    finish = threading.Event()
    echo = grpc.unary_unary_rpc_method_handler(lambda text, _: finish.wait(PATIENCE) and text)
    service.server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("test", {"Echo": echo})]
    )
    port = service.server.add_insecure_port("127.0.0.1:0")
    service.server.start()
    no_proxy = [("grpc.enable_http_proxy", 0)]
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}", no_proxy) as channel:
            call = channel.unary_unary("/test/Echo")
            calls = [call.future(b"hello", timeout=PATIENCE) for _ in range(21)]
            refused = until(lambda: [each for each in calls if each.done()])
            assert [each.code() for each in refused] == [grpc.StatusCode.RESOURCE_EXHAUSTED]
            finish.set()
            assert sum(each.code() == grpc.StatusCode.OK for each in calls) == 20
            assert call(b"again", timeout=PATIENCE) == b"again"
    finally:
        finish.set()
        service.server.stop(None).wait()
        service.workers.shutdown()


LEAKY_TESTS = """
def test_tidy(pool):
    with pool.lease():
        pass

def test_bare_loan(pool):
    pool.borrow()

def test_dropped_lease(pool):
    pool.lease().acquire()
"""


def test_pytest_fails_the_tests_that_leak(tmp_path):
    text = recipe("Catching leaks in pytest")
    (tmp_path / "pyproject.toml").write_text(code_in(text, "toml"))
    (tmp_path / "conftest.py").write_text(code_in(text))
    (tmp_path / "test_leaky.py").write_text(LEAKY_TESTS)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    failed = re.findall(r"^(?:FAILED|ERROR) test_leaky.py::(\w+)", output, re.MULTILINE)
    assert sorted(failed) == ["test_bare_loan", "test_dropped_lease"], output
    assert re.search(r"ResourceWarning: .* borrowed at \S*test_leaky.py:7 ", output)
    assert re.search(r"ResourceWarning: .* borrowed at \S*test_leaky.py:10 ", output)


def test_the_readmes_lines_reach_a_database(postgres):
    need("asyncpg", "sqlalchemy", "django")
    from sqlalchemy import text

    address = postgres.url.removeprefix("postgresql://")
    readme = run((ROOT / "README.md").read_text("utf-8"), {"localhost/shop": address})
    with readme.psycopg_pool as pool, pool.connection() as conn:
        conn.execute("INSERT INTO items VALUES (1)")

    async def insert():
        async with readme.asyncpg_pool as pool, pool.connection() as conn:
            await conn.execute("INSERT INTO items VALUES (2)")

    asyncio.run(insert())
    with readme.engine.connect() as conn:
        assert list(conn.scalars(text("SELECT n FROM items ORDER BY n"))) == [1, 2]
    readme.engine.dispose()
    assert importlib.util.find_spec(readme.DATABASES["default"]["ENGINE"])
