"""`hotpool top` and `hotpool dump`."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from support import run_python

from hotpool import KeyedPool, monitor
from hotpool._cli import main, polling
from hotpool._cli.units import amount, duration

from .tools import HOSTILE, HOSTILE_AS_TEXT, cycle, raising, service, with_lost_borrows

pytestmark = pytest.mark.usefixtures("directory")

SERVICE = """
    import hotpool.monitor
    pools = hotpool.Pool(object, name="shop"), hotpool.Pool(object, name="cache")
    hotpool.monitor.serve()
"""


@pytest.fixture
def top(capsys, monkeypatch):
    pytest.importorskip("rich")
    for forced in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(forced, raising=False)

    def top(pool="*", width=200, status=0):
        monkeypatch.setenv("COLUMNS", str(width))
        assert main(["top", "--interval", "0.1", "--pool", pool]) == status
        return capsys.readouterr().out

    return top


def test_dump_finds_every_process_and_filters(capsys):
    def dump(*arguments):
        assert main(["dump", *arguments]) == 0
        reports = json.loads(capsys.readouterr().out)["processes"]
        return {report["pid"]: [pool["name"] for pool in report["pools"]] for report in reports}

    with service(SERVICE) as one, service(SERVICE) as two:
        assert dump() == {one.pid: ["shop", "cache"], two.pid: ["shop", "cache"]}
        assert dump("--pid", str(two.pid), "--pool", "c*") == {two.pid: ["cache"]}


def test_nothing_to_show(directory, capsys):
    assert main(["dump"]) == 1
    assert "Call hotpool.monitor.serve()" in capsys.readouterr().err
    monitor.serve()
    assert main(["dump", "--pool", "absent"]) == 1
    assert "none has an open pool named 'absent'" in capsys.readouterr().err
    directory.chmod(0o777)
    assert main(["dump"]) == 1
    assert "it is drwxrwxrwx" in capsys.readouterr().err


def test_a_stopped_process_and_then_its_stale_socket(directory, capsys, monkeypatch):
    monkeypatch.setattr(polling, "_TIMEOUT", 0.05)
    with service(SERVICE) as process:
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        status = main(["dump"])
        process.kill()
    assert status == 1
    assert f"process {process.pid} does not answer" in capsys.readouterr().err
    assert main(["dump"]) == 1
    assert "stale socket was removed" in capsys.readouterr().err
    assert list(directory.iterdir()) == []


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (b"", "not a report"),
        (b"\xff\x1b[2J\n", "not a report"),
        (b"[1]\n", "not a report"),
        (b'{"format": 0}\n', "another version"),
    ],
)
def test_a_garbled_answer_does_not_hide_the_others(directory, build, capsys, sent, said):
    build()
    monitor.serve()

    def answer():
        with listener.accept()[0] as client:
            client.sendall(sent)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(directory / f"{os.getpid()}-000000.sock"))
        listener.listen()
        threading.Thread(target=answer, daemon=True).start()
        assert main(["dump"]) == 0
    assert said in capsys.readouterr().err


@pytest.mark.parametrize("interval", ["0", "nan", "soon"])
def test_a_bad_interval(capsys, interval):
    with pytest.raises(SystemExit, match="2"):
        main(["top", "--interval", interval])
    assert "must be 0.1 to 3600 seconds" in capsys.readouterr().err


def test_top_with_nothing_to_show(top):
    assert "hotpool.monitor.serve()" in top(status=1)


@pytest.mark.parametrize("width", [40, 80, 200])
def test_top_puts_trouble_first_at_any_width(top, build, width):
    cycle(build(name="x-calm"))
    with suppress(OSError):
        build(raising(OSError("refused")), name="x-db", show_errors=True).borrow()
    monitor.serve()
    text = top("x-*", width)
    heading, first, second = text.split("\n\n")[1].splitlines()
    assert "create raised OSError: refused" in " ".join(text.split())
    assert first.split()[:5] == ["x-db", str(os.getpid()), "back", "end", "down"]
    assert second.split()[:3] == ["x-calm", str(os.getpid()), "ok"]
    assert ("WAIT99" in heading, "HOLD50" in heading) == (width >= 80, width == 200)
    assert "…" not in text


def test_hostile_text_stays_text(top, build, capsys):
    name = "shop[red]\x1b[2J\n:ok:"
    pool = build(lambda key: object(), KeyedPool, name, track_borrows=True)
    broken = build(raising(OSError("[/x]\x1b]0;title\x07")), show_errors=True)
    with suppress(OSError):
        broken.borrow()
    monitor.serve(key_label=str)
    with pool.lease(HOSTILE):
        text = top("shop*")
        assert main(["dump"]) == 0
    assert r"[red]\x1b[2J\n:ok:" in text
    assert r"[/x]\x1b]0;title\x07" in text
    assert f"in test_hostile_text_stays_text (pid {os.getpid()}, key {HOSTILE_AS_TEXT})" in text
    assert (text + capsys.readouterr().out).replace("\n", "").isprintable()


def test_top_counts_every_borrow_that_got_nothing(top):
    monitor.serve()
    heading, row = with_lost_borrows(lambda: top("shop")).split("\n\n")[1].splitlines()
    cells = dict(zip(heading.split(), row.split(), strict=True))
    assert (cells["LOST"], cells["CANCEL/s"], cells["SHED/s"]) == ("5", "0", "0")


@pytest.mark.parametrize("leave_by", ["q", "Ctrl-C", "Ctrl-C with no keyboard"])
def test_top_on_a_terminal_redraws_fits_and_leaves(build, leave_by):
    pytest.importorskip("rich")
    termios = pytest.importorskip("termios")
    for _ in range(40):
        build()
    monitor.serve()
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "hotpool", "top", "--interval", "0.1", "--pool", "shop"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "20"}
    # A background job's children would otherwise inherit an ignored SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    modes = termios.tcgetattr(ours)
    keyboard = subprocess.DEVNULL if "no keyboard" in leave_by else theirs
    with subprocess.Popen(command, stdin=keyboard, stdout=theirs, env=environment) as process:
        signal.signal(signal.SIGINT, previous)
        os.close(theirs)
        shown = b""
        try:
            while shown.count(b"more; see --pool") < 2:
                shown += os.read(ours, 65536)
        finally:
            if leave_by == "q":
                os.write(ours, b"xq")
            else:
                process.send_signal(signal.SIGINT)
            with suppress(OSError):  # how Linux ends a terminal's output
                while chunk := os.read(ours, 65536):
                    shown += chunk
            modes_after = termios.tcgetattr(ours)
            os.close(ours)
    assert modes_after == modes
    assert process.returncode == 0
    assert b"\x1b[?1049l" in shown  # back from the alternate screen


def test_ctrl_c_in_the_middle_of_a_frame_restores_the_screen():
    pytest.importorskip("rich")
    pytest.importorskip("termios")
    printed = run_python("""
        import os, signal
        from rich.live import Live
        from hotpool._cli import main

        def refresh(live):  # as if it came just as rich had begun to buffer
            live.console.__enter__()
            signal.raise_signal(signal.SIGINT)
            live.console.__exit__(None, None, None)

        os.environ.update(TERM="xterm", TTY_COMPATIBLE="1", TTY_INTERACTIVE="1")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        Live.refresh = refresh
        main(["top"])
    """)
    assert "\x1b[?1049l" in printed


def test_units():
    seconds = [None, 0.00002, 0.0042, 0.9999, 45, 600, 36000]
    assert list(map(duration, seconds)) == ["-", "<0.1ms", "4.2ms", "1.0s", "45s", "10m", "10h"]
    assert list(map(amount, [0, 0.25, 9.99, 1234, 2.5e7])) == ["0", "0.2", "10", "1.2k", "25M"]
