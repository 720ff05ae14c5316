"""Runs the project beside this file on real servers, in processes of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen

import pytest

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "databases"))

from other_servers import running_mariadb  # noqa: E402
from postgres_server import PATIENCE, missing, running_postgres  # noqa: E402

pytestmark = [pytest.mark.once, pytest.mark.timeout(300)]


def needs(*modules):
    for module in modules:
        if not find_spec(module):
            missing(f"needs {module}")


class Project:
    def __init__(self, driver, **database):
        needs("django", driver)
        engine = "postgresql" if driver.startswith("psycopg") else "mysql"
        self.driver = driver
        self.database = {"ENGINE": f"hotpool.django.{engine}", **database}

    def process(self, **settings):
        """Arguments for `subprocess`."""
        environment = os.environ | {
            "DJANGO_SETTINGS_MODULE": "settings",
            "DRIVER": self.driver,
            "DATABASE": json.dumps(self.database | settings),
        }
        return {"cwd": HERE / "project", "env": environment, "text": True}

    def manage(self, command, succeeds=True, **settings):
        done = subprocess.run(
            [sys.executable, "-m", "django", *command.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **self.process(**settings),
        )
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        server.query("CREATE DATABASE shop")
        yield {"NAME": "shop", "PORT": server.port, "PASSWORD": server.password}


@pytest.fixture(scope="module")
def mariadb():
    with running_mariadb() as server:
        yield {"NAME": "test", "PORT": server.port, "PASSWORD": server.password}


@pytest.fixture
def project(request, driver):
    server = request.getfixturevalue("postgres" if driver.startswith("psycopg") else "mariadb")
    return Project(driver, HOST="127.0.0.1", USER="hotpool", **server)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "MySQLdb", "pymysql"])
def test_the_projects_own_tests(project):
    output = project.manage("test --noinput shop.check_loans shop.check_runner")
    assert "\nOK" in output and "Ran 0" not in output


@pytest.mark.parametrize("driver", ["psycopg", "MySQLdb"])
def test_in_parallel(project):
    output = project.manage("test --noinput --parallel 2 shop.check_runner", POOL={"min_idle": 1})
    assert "Cloning test database" in output and "Ran 6 tests" in output


SERVERS = {
    "gunicorn": "gunicorn --bind fd://{} --workers 2 --threads 4 --preload wsgi",
    "uvicorn": "uvicorn --fd {} --lifespan off --factory django.core.asgi:get_asgi_application",
    "uwsgi": "uwsgi --http-socket fd://{} --processes 2 --wsgi-file wsgi.py",
}


@pytest.mark.parametrize("name", SERVERS)
@pytest.mark.parametrize("driver", ["psycopg", "MySQLdb"])
def test_serving(project, name, tmp_path):
    programs = Path(sys.executable).parent
    if not (programs / name).exists():
        missing(f"needs {name}")
    project.manage("migrate")
    log = tmp_path / "log"
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        port = listener.getsockname()[1]
        server = subprocess.Popen(
            [programs / name, *SERVERS[name].format(listener.fileno()).split()[1:]],
            pass_fds=[listener.fileno()],
            start_new_session=True,
            stdout=output,
            stderr=output,
            **project.process(POOL={"max_size": 2}),
        )

        def fetch(path):
            with urlopen(f"http://127.0.0.1:{port}/{path}", timeout=PATIENCE) as reply:
                return json.load(reply)

        try:
            before = fetch("count")["orders"]
            with ThreadPoolExecutor(8) as clients:
                replies = list(clients.map(fetch, ["order"] * 60))
            assert fetch("count") == {"orders": before + 60}
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()
            print(log.read_text())
    assert {reply["tenant"] for reply in replies} == {None}
    owners = {(reply["process"], reply["session"]) for reply in replies}
    assert len(owners) == len({session for _, session in owners})  # no process shares one
    assert len(owners) <= 2 * len({process for process, _ in owners})
    assert "Traceback" not in log.read_text()


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"POOL": {"max_sise": 4}}, "did you mean 'max_size'"),
        ({"POOL": {"reset_sesion": False}}, "did you mean 'reset_session'"),
        ({"POOL": {"reset_session": "maybe"}}, "reset_session must be yes/no"),
        ({"POOL": {"ping_timeout": 0}}, "ping_timeout must be"),
        ({"POOL": {"timeout": "soon"}}, "timeout must be a duration"),
        ({"POOL": {"min_idle": 5, "max_size": 2}}, "min_idle"),
        ({"POOL": {"max_size_per_key": 2}}, "max_size_per_key"),
        ({"POOL": {"setup": 1}}, "setup must be SQL"),
        ({"POOL": {"setup": "", "SETUP": ""}}, "set twice"),
        ({"POOL": 10}, "POOL must be a dict"),
        ({"pool": {}}, "in 'POOL'"),
        ({"OPTIONS": {"POOL": {}}}, "out of OPTIONS"),
        ({"OPTIONS": {"pool": True}}, "Django's own pool. Remove it"),
        ({"CONN_MAX_AGE": 60}, "max_lifetime"),
        ({"CONN_MAX_AGE": None}, "CONN_MAX_AGE must be 0"),
    ],
)
def test_a_bad_setting_names_its_cure(settings, cure):
    needs("django")
    from django.core.exceptions import ImproperlyConfigured

    from hotpool.django._settings import pool_arguments

    with pytest.raises(ImproperlyConfigured, match=rf"DATABASES\['shop'\]: .*{cure}"):
        pool_arguments("shop", settings)


def test_a_bad_setting_stops_the_start_up():
    output = Project("psycopg").manage("check", succeeds=False, CONN_MAX_AGE=60)
    assert "ImproperlyConfigured: DATABASES['default']: CONN_MAX_AGE must be 0" in output
