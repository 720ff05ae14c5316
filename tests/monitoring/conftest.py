import os
import tempfile
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pytest
from support import PATIENCE

from hotpool import Pool, monitor


@pytest.fixture(autouse=True)
def no_old_pools(no_old_garbage):
    """Reports and exporters show every pool of the process, until it is collected."""


@pytest.fixture
def directory(monkeypatch):
    """This test's own place for sockets. pytest's tmp_path can be too long for one."""
    if os.name != "posix":
        pytest.skip("needs Unix sockets")
    monkeypatch.setattr("hotpool._cli.polling._TIMEOUT", PATIENCE)
    monkeypatch.setattr(import_module("hotpool.monitor._server"), "_SEND_TIMEOUT", PATIENCE)
    with tempfile.TemporaryDirectory() as parent:
        path = Path(parent, "s")
        monkeypatch.setenv("HOTPOOL_MONITOR_DIR", str(path))
        yield path
        monitor.stop()


@pytest.fixture
def build():
    """Builds pools, named "shop" unless told otherwise, and closes them after the test."""
    with ExitStack() as closers:

        def build(factory=object, cls=Pool, name="shop", **options):
            pool = cls(factory, name=name, **options)
            closers.callback(pool.close)
            return pool

        yield build
