"""Django"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from wsgiref.util import setup_testing_defaults

import django
import pytest
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.db import connections, models
from django.db.utils import ConnectionHandler, load_backend
from django.http import HttpRequest, HttpResponse
from django.urls import path

from bench.harness import Bench, Timed
from tests.databases.postgres_server import running_postgres
from tests.databases.relay import relay_to

pytest.importorskip("psycopg_pool")

settings.configure(
    ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], INSTALLED_APPS=[], TIME_ZONE=None
)
django.setup()


class Product(models.Model):
    name = models.CharField(max_length=20)

    class Meta:
        app_label = "bench"


def view(request: HttpRequest) -> HttpResponse:
    return HttpResponse(Product.objects.get(pk=1).name)


urlpatterns = [path("", view)]


class Site:
    """Whole WSGI requests, with no middleware, on one back end. A call times one request."""

    def __init__(self, alias: str, engine: str, server: Any, **database: Any) -> None:
        database = {"USER": "hotpool", "HOST": "127.0.0.1", "PORT": server.port} | database
        database |= {"ENGINE": engine, "PASSWORD": server.password}
        complete = ConnectionHandler({"default": database}).settings["default"]
        self.db = load_backend(engine).DatabaseWrapper(complete, alias)
        self._handler = WSGIHandler()
        self._environ: dict[str, Any] = {}
        setup_testing_defaults(self._environ)
        self._timed = Timed("request()", unroll=1, request=self.request)

    def request(self) -> None:
        response = self._handler(dict(self._environ), lambda *_: None)
        assert response.content == b"tea"
        response.close()  # which returns the connection

    def __call__(self) -> float:
        connections["default"] = self.db  # so that no side pays for the others' aliases
        return self._timed()

    def round_trips(self, relay: Any) -> float:
        self()
        return relay.count(partial(self._timed.run, 10)) / 10


@contextmanager
def sites(vendor: str, server: Any, name: str) -> Iterator[Callable[..., Site]]:
    """Fills the database, and yields a function that makes a Site on it."""
    with ExitStack() as stack:

        def site(alias: str, package: str, **database: Any) -> Site:
            made = Site(alias, f"{package}.{vendor}", server, NAME=name, **database)
            stack.callback(getattr(made.db, "close_pool", made.db.close))
            return made

        db = site("fill", "django.db.backends").db
        with db.temporary_connection() as cursor:
            cursor.execute("CREATE TABLE bench_product (id integer PRIMARY KEY, name varchar(20))")
            cursor.execute("INSERT INTO bench_product VALUES (1, 'tea')")
        yield site


def test_postgresql(bench: Bench) -> None:
    with (
        running_postgres() as server,
        relay_to(server.port) as relay,
        sites("postgresql", server, "postgres") as site,
    ):
        own_pool = {"pool": {"min_size": 1}}
        ours, no_reset, default, theirs = bench.best(
            site("ours", "hotpool.django"),
            site("no reset", "hotpool.django", POOL={"reset_session": False}),
            site("default", "django.db.backends"),
            site("theirs", "django.db.backends", OPTIONS=own_pool),
        )
        our_trips, their_trips = (
            site(f"relayed {package}", package, PORT=relay.port, **more).round_trips(relay)
            for package, more in [
                ("hotpool.django", {}),
                ("django.db.backends", {"OPTIONS": own_pool}),
            ]
        )
    row = "Django, a request with one query, PostgreSQL"
    bench.row(row, ours, "no pool", default, at_most=0.5)
    bench.row(row, ours, "Django's pool", theirs, at_most=1.1)
    bench.row(row, our_trips, "Django's pool", their_trips, unit="round trips")
    bench.row(f"{row}, reset_session=False", no_reset, "Django's pool", theirs, at_most=1.1)


def test_mariadb(bench: Bench, monkeypatch: pytest.MonkeyPatch) -> None:
    pytest.importorskip("MySQLdb")
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "tests" / "databases")
    with (
        import_module("other_servers").running_mariadb() as server,
        sites("mysql", server, "test") as site,
    ):
        ours, no_reset, default = bench.best(
            site("ours", "hotpool.django"),
            site("no reset", "hotpool.django", POOL={"reset_session": False}),
            site("default", "django.db.backends"),
        )
    row = "Django, a request with one query, MariaDB"
    bench.row(row, ours, "no pool", default, at_most=0.5)
    bench.row(f"{row}, reset_session=False", no_reset, "no pool", default, at_most=0.5)
