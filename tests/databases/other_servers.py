"""A private MariaDB, PgBouncer and Redis on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from postgres_server import PATIENCE, as_owner_of, free_port, missing


def _program(name, package):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if os.name != "posix" or not found:
        missing(f"needs {name} (apt-get install {package}) and POSIX")
    return found


@contextmanager
def _listening(command, folder, port):
    log = folder / "log"
    with log.open("a") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **as_owner_of(folder))
    try:
        deadline = time.monotonic() + PATIENCE
        while True:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.01)
        yield
    finally:
        process.kill()
        process.wait(PATIENCE)


@contextmanager
def running_mariadb():
    """Its users are `hotpool` and the lesser `guest`, and its databases are `test` and `other`."""
    install = _program("mariadb-install-db", "mariadb-server")
    daemon = _program("mariadbd", "mariadb-server")
    server = SimpleNamespace(password=secrets.token_hex(16))
    with tempfile.TemporaryDirectory(prefix="hotpool-mariadb-") as name:
        folder = Path(name)
        options = [
            "--no-defaults",
            f"--datadir={folder}/data",
            "--innodb-log-file-size=4M",
            "--innodb-buffer-pool-size=16M",
            "--innodb-flush-method=nosync",
            "--innodb-flush-log-at-trx-commit=0",
            "--debug-no-sync",
        ]
        done = subprocess.run(
            [install, *options, "--skip-test-db"], capture_output=True, **as_owner_of(folder)
        )
        assert done.returncode == 0, done.stderr.decode()
        (folder / "start.sql").write_text(
            f"CREATE USER hotpool IDENTIFIED BY '{server.password}';\n"
            "GRANT ALL ON *.* TO hotpool WITH GRANT OPTION;\n"
            "CREATE DATABASE test;\nCREATE DATABASE other;\n"
            f"CREATE USER guest IDENTIFIED BY '{server.password}' WITH MAX_USER_CONNECTIONS 99;\n"
            "GRANT ALL ON test.* TO guest;\n"
            "CREATE ROLE clerk WITH ADMIN hotpool;\nGRANT ALL ON *.* TO clerk;\n"
        )
        (folder / "start.sql").chmod(0o644)
        server.port = free_port()  # last, or another process could take it meanwhile
        options += [
            "--bind-address=127.0.0.1",
            f"--port={server.port}",
            f"--socket={folder}/socket",
            f"--init-file={folder}/start.sql",
        ]
        with _listening([daemon, *options], folder, server.port):
            yield server


@contextmanager
def running_pgbouncer(postgres):
    """Its databases are named after their modes: `session` and `transaction`."""
    program = _program("pgbouncer", "pgbouncer")
    server = SimpleNamespace(port=free_port(), password=postgres.password)
    behind = f"host=127.0.0.1 port={postgres.port} dbname=postgres"
    with tempfile.TemporaryDirectory(prefix="hotpool-pgbouncer-") as name:
        folder = Path(name)
        files = {
            "users": f'"hotpool" "{server.password}"\n',
            "pgbouncer.ini": (
                f"[databases]\nsession = {behind} pool_mode=session\n"
                f"transaction = {behind} pool_mode=transaction\n"
                f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {server.port}\n"
                "unix_socket_dir =\nauth_type = plain\nauth_file = users\n"
                "server_login_retry = 0\nserver_check_delay = 0\n"
            ),
        }
        for file, text in files.items():
            (folder / file).write_text(text)
            (folder / file).chmod(0o644)
        with _listening([program, "pgbouncer.ini"], folder, server.port):
            yield server


@contextmanager
def running_redis():
    """Yields its URL."""
    port = free_port()
    command = [_program("redis-server", "redis-server"), "--bind", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryDirectory(prefix="hotpool-redis-") as folder,
        _listening(command, Path(folder), port),
    ):
        yield f"redis://127.0.0.1:{port}"
