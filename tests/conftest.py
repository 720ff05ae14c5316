"""Fixtures that run a test on every kind of pool, and check the invariants after it."""

import gc
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")

from support import KINDS, Driver  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A forked child can inherit the lock of ASan's allocator held, and hang."""
    for item in items:
        reasons = [mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif")]
        if "fork" in " ".join([item.name, *reasons]):
            item.add_marker("no_sanitizer")


def pytest_configure(config):
    """Hypothesis looks for what refers to its generator, and cannot see frozen objects."""
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random`")


def pytest_collection_finish():
    """Tests run the collector often, and it need not search pytest and every library each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def no_old_garbage():
    """Pools, leases and tasks that earlier tests dropped log and warn when they are collected."""
    gc.collect()


@pytest.fixture
def caplog(caplog, no_old_garbage):
    return caplog


@pytest.fixture(params=list(KINDS))
def kind(request):
    """Every kind of pool, unless `@support.kinds(...)` narrows it."""
    return request.param


@pytest.fixture
def make(kind):
    """Builds a Driver from pool options. `Driver.finish` checks each one after the test."""
    with ExitStack() as finishers:

        def make(**options):
            driver = Driver(kind, **options)
            finishers.callback(driver.finish)
            return driver

        yield make


@pytest.fixture
def pool(make):
    """A Driver with the default options."""
    return make()
