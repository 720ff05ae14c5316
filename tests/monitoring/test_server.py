"""The socket's life: who can reach it, bad clients, forks and exits."""

import gc
import os
import stat
import subprocess
import sys
import weakref

import pytest

from hotpool import Pool, monitor

from .tools import connect, cycle, eventually, read_pool, read_report, run, service

pytestmark = pytest.mark.usefixtures("directory")


def test_one_private_socket_per_process(directory):
    monitor.serve()
    path = monitor.serve()
    assert list(directory.iterdir()) == [path]
    assert stat.filemode(directory.stat().st_mode) == "drwx------"
    assert stat.filemode(path.stat().st_mode) == "srw-------"
    assert read_report(path)["pid"] == os.getpid()
    monitor.stop()
    monitor.stop()
    assert list(directory.iterdir()) == []


@pytest.mark.parametrize("flaw", ["open", "link", "foreign"])
def test_a_directory_that_is_not_private_is_refused(directory, flaw):
    working = monitor.serve()
    other = directory.with_name("other")
    if flaw == "link":
        other.symlink_to(directory)
    else:
        other.mkdir(0o700)
    if flaw == "open":
        other.chmod(0o750)
    elif flaw == "foreign":
        if os.geteuid():
            pytest.skip("only root can give a directory away")
        os.chown(other, 12345, -1)
    with pytest.raises(PermissionError, match="with mode drwx------"):
        monitor.serve(other)
    assert read_report(working)["pid"] == os.getpid()


def test_bad_arguments(directory):
    with pytest.raises(OSError, match="too long a path"):
        monitor.serve(directory / ("x" * 100))
    for name, value in [("directory", 8080), ("key_label", "host"), ("error_messages", "no")]:
        with pytest.raises(TypeError, match=f"{name} must be"):
            monitor.serve(**{name: value})
    assert not directory.exists()


def test_serving_keeps_no_pool_alive():
    pool = Pool(object, name="shop")
    cycle(pool)
    assert read_pool(monitor.serve())["stats"]["borrowed"] == 1
    gone = weakref.ref(pool)
    del pool
    gc.collect()
    assert gone() is None


def test_silent_garbled_and_vanishing_clients_disturb_nothing(directory, capfd):
    script = """
        import signal, hotpool.monitor
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        pools = [hotpool.Pool(object) for _ in range(200)]  # more than a socket's buffer
        hotpool.monitor.serve()
    """
    with service(script) as process:
        (path,) = directory.iterdir()
        with connect(path), connect(path) as garbled:
            garbled.sendall(b"\x80\x04\xff" * 100)
            garbled.close()
            connect(path).close()
            assert len(read_report(path)["pools"]) == 200
    assert (process.returncode, capfd.readouterr().err) == (0, "")
    assert list(directory.iterdir()) == []


def test_serving_removes_the_sockets_of_killed_processes_only(directory):
    script = "import hotpool.monitor; hotpool.monitor.serve()"
    with service(script) as alive:
        with service(script) as killed:
            killed.kill()
        assert len(list(directory.iterdir())) == 2
        monitor.serve()
        assert {read_report(path)["pid"] for path in directory.iterdir()} == {
            alive.pid,
            os.getpid(),
        }


FORKS = {
    "os.fork": "os.fork() or sys.exit(child()); os.wait()",
    "multiprocessing": "p = get_context('fork').Process(target=child); p.start(); p.join()",
}


@pytest.mark.parametrize(
    ("how", "patched"), [("os.fork", False), ("multiprocessing", False), ("os.fork", True)]
)
def test_a_forked_child_serves_its_own_pools_and_cleans_up(directory, how, patched):
    if patched:
        pytest.importorskip("gevent")
    script = f"""
        {"from gevent import monkey; monkey.patch_all()" if patched else ""}
        import os, pathlib, sys, hotpool.monitor
        from multiprocessing import get_context
        from hotpool._cli.polling import poll_processes

        def show(pid):
            found = poll_processes(path.parent, [pid], "*")
            (report,) = found.reports
            print(len(os.listdir(path.parent)), report["pools"][0]["stats"]["idle"], flush=True)

        def child():
            pool.add(1)
            show(os.getpid())

        pool = hotpool.Pool(object)
        pool.add(5)
        path = hotpool.monitor.serve()
        {FORKS[how]}
        show(os.getpid())
    """
    assert run(script) == "2 1\n1 5\n"
    assert list(directory.iterdir()) == []


@pytest.mark.once
def test_every_worker_of_a_preloaded_gunicorn(directory):
    pytest.importorskip("gunicorn")
    home = directory.parent
    (home / "app.py").write_text(
        "import hotpool.monitor\n"
        "pool = hotpool.Pool(object, name='shop')\n"
        "hotpool.monitor.serve()\n"
        "application = print\n"
    )
    (home / "settings.py").write_text(
        "def post_worker_init(worker):\n    import app\n    app.pool.add(3)\n"
    )
    arguments = ["--preload", "-w2", "-c", "settings.py", "-b", f"unix:{home}/web", "app"]
    environment = os.environ | {"HOME": str(home), "XDG_RUNTIME_DIR": str(home)}

    def idle_counts():
        try:
            return sorted(read_pool(path)["stats"]["idle"] for path in directory.glob("*.sock"))
        except ConnectionRefusedError:  # bound, and about to listen
            return None

    command = [sys.executable, "-m", "gunicorn", *arguments]
    with subprocess.Popen(command, cwd=home, env=environment) as master:
        try:
            eventually(lambda: idle_counts() == [0, 3, 3])
        finally:
            master.terminate()
    assert list(directory.iterdir()) == []
