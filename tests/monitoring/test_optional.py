"""Monitoring costs nothing until it is asked for, and says what it lacks."""

import pytest

from .tools import run


def test_using_a_pool_loads_no_monitoring():
    script = """
        import sys, hotpool
        hotpool.Pool(object).borrow()
        print(*sys.modules)
    """
    loaded = set(run(script).split())
    assert "hotpool.pool_core" in loaded
    ours = {
        f"hotpool.{name}"
        for name in ("prometheus", "otel", "monitor", "_cli", "_process.per_process")
    }
    assert not loaded & {*ours, "prometheus_client", "opentelemetry", "rich"}


@pytest.mark.parametrize(
    ("extra", "package"),
    [("prometheus", "prometheus_client"), ("otel", "opentelemetry"), ("sqlalchemy", "sqlalchemy")],
)
def test_a_missing_extra_is_named(extra, package):
    script = f"""
        import sys
        sys.modules["{package}"] = None
        try:
            import hotpool.{extra}
        except ImportError as error:
            print(error)
    """
    assert f"pip install 'hotpool[{extra}]'" in run(script)


def test_top_needs_rich_and_dump_does_not(directory):
    script = """
        import sys
        sys.modules["rich"] = None
        sys.stderr = sys.stdout
        import hotpool.monitor, hotpool._cli
        pool = hotpool.Pool(object)
        hotpool.monitor.serve()
        print(hotpool._cli.main(["dump"]), hotpool._cli.main(["top"]))
    """
    assert run(script).endswith("pip install 'hotpool[top]'\n0 1\n")
