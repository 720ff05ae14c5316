"""A private PostgreSQL on loopback, in a temporary folder, that tests may break."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

PATIENCE = 30.0


def missing(reason):
    (pytest.fail if os.environ.get("HOTPOOL_REQUIRE_SERVERS") else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def as_owner_of(folder):
    """Arguments for `subprocess`. Database servers refuse to run as root."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    import pwd

    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    if (
        os.name != "posix"
        or not initdb
        or not Path(initdb).resolve().with_name("postgres").exists()
    ):
        missing("needs PostgreSQL's initdb and postgres (apt-get install postgresql) and POSIX")
    return Path(initdb).resolve().parent


@contextmanager
def running_postgres():
    """A started Server. Skips the test if PostgreSQL or psycopg is missing."""
    try:
        import psycopg
    except ImportError:
        missing("needs psycopg (pip install 'psycopg[binary]')")
    programs = _programs()
    # Not pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="hotpool-postgres-") as folder:
        server = Server(psycopg, programs, Path(folder))
        try:
            server.start()
            server.query(f"CREATE ROLE guest LOGIN PASSWORD '{server.password}'")
            yield server
        finally:
            server.crash()


class Server:
    def __init__(self, psycopg, programs, folder):
        self._psycopg = psycopg
        self._programs = programs
        self._folder = folder
        self._process = None
        self._as_owner = as_owner_of(folder)
        self.password = password = secrets.token_hex(16)
        (folder / "password").write_text(password)
        (folder / "password").chmod(0o644)
        options = "-D data -U hotpool -A password --pwfile password -E UTF8 --locale C --no-sync"
        done = subprocess.run(
            [programs / "initdb", *options.split()], capture_output=True, **self._as_owner
        )
        assert done.returncode == 0, done.stderr.decode()
        self.port = free_port()  # last, or another process could take it meanwhile
        self.url = f"postgresql://hotpool:{password}@127.0.0.1:{self.port}/postgres"

    def start(self):
        options = f"-D data -F -h 127.0.0.1 -p {self.port} -c unix_socket_directories="
        options += " -c max_prepared_transactions=1"
        log = self._folder / "log"
        with log.open("a") as output:
            self._process = subprocess.Popen(
                [self._programs / "postgres", *options.split()],
                stdout=output,
                stderr=output,
                **self._as_owner,
            )
        deadline = time.monotonic() + PATIENCE
        while True:
            with suppress(self._psycopg.OperationalError):
                return self.query("SELECT 1")
            assert self._process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.01)

    def crash(self):
        """Stop without a checkpoint. The next start recovers from the log."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait(PATIENCE)

    @contextmanager
    def stopped(self):
        self.crash()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """The kernel still accepts connections and data, but nothing answers."""
        family = [psutil.Process(self._process.pid)]
        try:
            family[0].suspend()
            while family[0].status() != psutil.STATUS_STOPPED:  # until then it may fork
                time.sleep(0.001)
            family += family[0].children()
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def query(self, statement):
        """Run a statement on a connection of its own, and return the first column."""
        with self._psycopg.connect(self.url, autocommit=True, application_name="admin") as conn:
            cursor = conn.execute(statement)
            return [row[0] for row in cursor] if cursor.description else None

    def items(self):
        """What is committed."""
        return self.query("SELECT n FROM items ORDER BY n")

    def clients(self, expression="pid"):
        """Without the back ends of `query`, which take a while to go."""
        return self.query(
            f"SELECT {expression} FROM pg_stat_activity "
            "WHERE backend_type = 'client backend' AND application_name <> 'admin'"
        )

    def kill_back_ends(self):
        """Returns how many there were, once they are gone."""
        doomed = set(self.clients("CASE WHEN pg_terminate_backend(pid) THEN pid END"))
        while doomed.intersection(self.clients()):
            time.sleep(0.001)
        return len(doomed)
