"""The files of a HostBudget."""

import json
import os
import shutil
import stat
import zlib

import pytest
from support import run_python

from hotpool import Pool
from hotpool._maintenance import clock
from hotpool.budget import BudgetStats, HostBudget
from hotpool.budget._policy import Plan
from hotpool.budget._store import Row, View

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")

# Other releases share these files. A change that they could not read needs a new version.
ROW = {
    "pool": "p", "process": "1-a", "limit": 7, "seen": 1.0, "held": 5, "unit": 5, "idle": 0,
    "idle_since": 1.0, "patient": False, "turn_ends": 0, "asked_at": None, "leaving": 0,
    "wants": 0, "key_held": 0, "since": 0, "waiting": 0,
}  # fmt: skip


def test_the_files_of_version_1_are_written_privately(tmp_path, worker):
    holder = worker(Pool(object, budget=HostBudget("db", 7, tmp_path), weight=5))
    holder("borrow(1), pool.config.budget.stats().used")  # by then it has finished writing
    rows, wake = sorted((tmp_path / "db.v1").iterdir())
    assert (rows.suffix, wake.name) == (".rows", f"{rows.stem}.wake")
    modes = [stat.filemode(path.stat().st_mode) for path in (rows.parent, rows, wake)]
    assert modes == ["drwx------", "-rw-------", "prw-------"]
    checksum, text = rows.read_bytes().split(b"\n")[0].split(b" ", 1)
    assert int(checksum, 16) == zlib.crc32(text)
    record = json.loads(text)
    assert (list(record), list(record["rows"][0])) == (["claim", "rows"], list(ROW))


def test_a_file_of_version_1_counts_while_it_is_locked(tmp_path, worker):
    budget = HostBudget("db", 9, tmp_path)
    text = json.dumps({"claim": 0, "rows": [ROW | {"from_a_later_release": 1}]}).encode()
    file = tmp_path / "db.v1" / "1-a.rows"
    file.write_bytes(b"%08x %s\nleft over" % (zlib.crc32(text), text))
    holder = worker(None)
    holder(f"__import__('fcntl').lockf(os.open({str(file)!r}, os.O_RDWR), 2)")
    assert budget.stats() == BudgetStats(limit=7, used=5, waiting=0)
    holder.kill()
    assert budget.stats() == BudgetStats(limit=9, used=0, waiting=0)
    assert not file.exists()


def test_a_waiter_that_is_claiming_the_last_room_is_not_made_more(tmp_path, monkeypatch):
    from hotpool.budget._host import HostStore, decode  # which needs POSIX

    store, now = HostStore(str(tmp_path), "db"), clock.now()
    holder = Row("holder", "other", limit=3, seen=now, held=2, idle=2, idle_since=now - 60)
    plans = []

    def look_as_the_holder():
        [file] = (tmp_path / "db.v1").glob("*.rows")
        rows, claim = decode(os.pread(store._file, file.stat().st_size, 0))
        view = View.of([holder, *rows])
        plans.append(Plan(view._replace(used=view.used + claim), now))
        return [holder], 0

    store.open(lambda: None)
    monkeypatch.setattr(store, "_read_others", look_as_the_holder)
    waiter = Row("waiter", store.process, limit=3, seen=now, wants=1, since=now, waiting=1)
    assert store.take(waiter, 1, in_turn=True)
    store.close()
    assert [plan.gives for plan in plans] == [{}]


def test_a_directory_that_others_can_use_is_refused(tmp_path):
    (tmp_path / "db.v1").mkdir()
    (tmp_path / "db.v1").chmod(0o755)
    with pytest.raises(PermissionError, match="drwx------"):
        HostBudget("db", 1, tmp_path)


def test_deleted_files_are_put_back(tmp_path, closing, worker):
    budget = HostBudget("db", 5, tmp_path)
    pool = closing(Pool(object, budget=budget, weight=3))
    pool.borrow()
    budget.stats()
    shutil.rmtree(tmp_path / "db.v1")
    assert budget.stats().used == 3
    assert worker(pool)("pool.config.budget.stats().used") == 3


def test_two_paths_to_one_directory_are_one_budget(tmp_path, closing):
    (tmp_path / "link").symlink_to(tmp_path)
    closing(Pool(object, budget=HostBudget("db", 5, tmp_path))).borrow()
    assert HostBudget("db", 5, tmp_path / "link").stats().used == 1


@pytest.mark.once
def test_an_unused_budget_keeps_no_thread_file_or_descriptor(tmp_path):
    run_python(f"""
        import os, threading, psutil
        from hotpool import Pool
        from hotpool.budget import HostBudget
        from support import until

        before = psutil.Process().num_fds()
        with Pool(object, budget=HostBudget("db", 5, {str(tmp_path)!r})) as pool:
            pool.release(pool.borrow())
        until(lambda: threading.active_count() == 1 and psutil.Process().num_fds() == before)
    """)
    assert not any((tmp_path / "db.v1").iterdir())
