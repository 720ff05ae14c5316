"""A pre-forking gunicorn service with one pool, built and even used before the fork.

Each worker process starts with the pool empty, so no two processes ever share a socket. They all
share one budget, so a busy worker can use the connections that a quiet one does not need.

Run: pip install gunicorn; python examples/gunicorn_service.py
It prints its address. Fetch that a few times, and stop it with Ctrl-C.
"""

import json
import os
import socket
from collections.abc import Iterable
from functools import partial
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import echo_server
from gunicorn.app.base import BaseApplication  # type: ignore[import-untyped]
from gunicorn.workers.base import Worker  # type: ignore[import-untyped]

from hotpool import Pool
from hotpool.budget import HostBudget

PROCESSES = 2
THREADS = 4
CONNECTIONS = 5  # for the whole service, the master included
ADDRESS = echo_server.start()

budget = HostBudget("example-echo", CONNECTIONS)
pool = Pool(
    partial(socket.create_connection, ADDRESS, timeout=10),
    destroy=socket.socket.close,
    max_size=THREADS,
    budget=budget,
)


def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    with pool.lease() as conn:
        number, _ = echo_server.ask(conn, "ping")
    start_response("200 OK", [("Content-Type", "application/json")])
    reply = {"process": os.getpid(), "connection": number, "in_use": budget.stats().used}
    return [json.dumps(reply).encode()]


# Neither hook is needed for safety. They connect early and hang up politely.


def warm_up(server: object, worker: object) -> None:
    pool.configure(min_idle=1)  # only now, or the master would keep connections warm too
    pool.prepare()


def hang_up(server: object, worker: Worker) -> None:
    if worker.pid == os.getpid():  # gunicorn also calls this in the master, for a lost worker
        pool.close()


class Service(BaseApplication):  # type: ignore[misc]
    """What would otherwise be in gunicorn.conf.py."""

    def load_config(self) -> None:
        settings = {
            "bind": "127.0.0.1:0",
            "workers": PROCESSES,
            "threads": THREADS,
            "preload_app": True,
            "loglevel": "warning",
            "when_ready": lambda server: print(server.LISTENERS[0], flush=True),
            "post_fork": warm_up,
            "worker_exit": hang_up,
        }
        if "control_socket_disable" in self.cfg.settings:  # or it would make a file in your home
            settings["control_socket_disable"] = True
        for name, value in settings.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        with pool.lease() as conn:  # a start-up check, in the master
            echo_server.ask(conn, "ping")
        return app


if __name__ == "__main__":
    Service().run()
