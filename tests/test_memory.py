import os
import sys
from types import SimpleNamespace

import psutil
import pytest
from support import run_python

from hotpool._maintenance.memory import cgroup_free_share, free_share

V1_UNLIMITED = 9223372036854771712


class Tree:
    """A /proc and some cgroup mounts under a temporary root."""

    def __init__(self, root):
        self.root = root

    def write(self, directory, files):
        (self.root / directory).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.root / directory / name).write_text(f"{text}\n")

    def join(self, membership, *mounts):
        lines = ["20 1 8:1 / / rw - ext4 /dev/sda1 rw", *mounts]
        self.write("proc/self", {"cgroup": membership, "mountinfo": "\n".join(lines)})

    def v2(self, path, limit, usage, *, cache=0, high="max"):
        stat = f"anon 1\nactive_file 0\ninactive_file {cache}"
        files = {"max": limit, "high": high, "current": usage, "stat": stat}
        self.write(path, {f"memory.{name}": text for name, text in files.items()})

    def v1(self, path, limit, usage, *, cache=0, inherited=V1_UNLIMITED, hierarchy=1):
        files = {
            "limit_in_bytes": limit,
            "usage_in_bytes": usage,
            "use_hierarchy": hierarchy,
            "stat": f"inactive_file 1\nhierarchical_memory_limit {min(limit, inherited)}\n"
            f"total_inactive_file {cache}",
        }
        self.write(path, {f"memory.{name}": text for name, text in files.items()})

    @property
    def share(self):
        return pytest.approx(cgroup_free_share(self.root))


def v2_mount(top="/", place="/cg"):
    return f"30 20 0:26 {top} {place} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"


def v1_mount(top="/", place="/mem", controllers="memory"):
    return f"31 20 0:27 {top} {place} rw - cgroup cgroup rw,{controllers}"


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


def test_no_proc_means_no_limit(tree):
    assert tree.share == 1


@pytest.mark.parametrize(
    ("limit", "high", "usage", "cache", "share"),
    [
        (1000, "max", 750, 0, 0.25),
        (1000, "max", 950, 350, 0.4),
        (1000, 500, 400, 0, 0.2),
        ("max", 500, 600, 0, 0),
        ("max", "max", 750, 0, 1),
        (0, "max", 0, 0, 0),
        (1000, "max", 100, 200, 1),
        (1000, "max", "", 0, 1),
    ],
)
def test_v2_container(tree, limit, high, usage, cache, share):
    tree.join("0::/", v2_mount())
    tree.v2("cg", limit, usage, cache=cache, high=high)
    assert tree.share == share


def test_v2_counts_both_file_lists_and_slab_as_free_but_not_shared_memory(tree):
    tree.join("0::/", v2_mount())
    tree.v2("cg", 1000, 1000)
    stat = "file 900\nshmem 300\nactive_file 500\ninactive_file 100\nslab 70\nslab_reclaimable 50"
    tree.write("cg", {"memory.stat": stat})
    assert tree.share == 0.65


def test_v1_counts_both_file_lists_of_the_whole_subtree_as_free(tree):
    tree.join("4:memory:/", v1_mount())
    tree.v1("mem", 1000, 1000)
    stat = "active_file 7\ntotal_cache 900\ntotal_active_file 500\ntotal_inactive_file 100"
    tree.write("mem", {"memory.stat": stat})
    assert tree.share == 0.6


def test_v2_tightest_ancestor_wins_and_siblings_do_not_count(tree):
    tree.join("0::/pods/pod/app/thread", v2_mount())
    tree.v2("cg/pods", 10_000, 9_000)
    tree.v2("cg/pods/pod", "max", 500)
    tree.v2("cg/pods/pod/app", 1000, 500)
    tree.v2("cg/pods/other", 1000, 1000)
    assert tree.share == 0.1


def test_changed_limits_and_moves_are_seen(tree):
    tree.join("0::/a", v2_mount())
    tree.v2("cg/a", "max", 500)
    assert tree.share == 1
    tree.v2("cg/a", 1000, 500)
    assert tree.share == 0.5
    tree.v2("cg/b", 1000, 900)
    tree.join("0::/b", v2_mount())
    assert tree.share == 0.1


@pytest.mark.parametrize(("path", "top"), [("/../other", "/"), ("/other", "/app")])
def test_a_mount_that_does_not_hold_the_process_is_ignored(tree, path, top):
    tree.join(f"0::{path}", v2_mount(top))
    tree.v2("cg", 1000, 900)
    assert tree.share == 1


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX file names")
def test_odd_names(tree):
    tree.join(r"0::/a\x2db/c:d", v2_mount(r"/a\134x2db", r"/my\040cg"))
    tree.v2("my cg/c:d", 1000, 700)
    assert tree.share == 0.3


def test_v1_container_mounts_its_own_subtree(tree):
    tree.join("4:memory:/docker/abc", v1_mount("/docker/abc"))
    tree.v1("mem", 1000, 900, cache=200)
    assert tree.share == 0.3


def test_v1_limit_of_a_hidden_ancestor(tree):
    tree.join("4:memory:/pod/abc", v1_mount("/pod/abc"))
    tree.v1("mem", V1_UNLIMITED, 800, inherited=1000)
    assert tree.share == 0.2


@pytest.mark.parametrize(("hierarchy", "share"), [(1, 0.1), (0, 0.5)])
def test_v1_ancestor_counts_only_if_hierarchical(tree, hierarchy, share):
    tree.join("4:memory:/a/b", v1_mount())
    tree.v1("mem", V1_UNLIMITED, 10**10)
    tree.v1("mem/a", 10_000, 9_000, hierarchy=hierarchy)
    tree.v1("mem/a/b", 1000, 500, hierarchy=hierarchy)
    assert tree.share == share


def test_v1_without_statistics(tree):
    tree.join("4:memory:/", v1_mount())
    tree.write("mem", {"memory.limit_in_bytes": 1000, "memory.usage_in_bytes": 600})
    assert tree.share == 0.4


def test_hybrid_layout(tree):
    mounts = v2_mount(), v1_mount("/", "/cpu", "cpu"), v1_mount("/", "/mem", "blkio,memory")
    tree.join("5:cpu:/b\n4:blkio,memory:/a\n0::/", *mounts)
    tree.v1("mem/a", 1000, 250)
    tree.v1("cpu/a", 1000, 1000)
    assert tree.share == 0.75


@pytest.mark.parametrize(("available", "share"), [(20, 0.2), (80, 0.5)])
def test_the_smaller_of_machine_and_cgroup(tree, monkeypatch, available, share):
    machine = SimpleNamespace(available=available, total=100)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    tree.join("0::/", v2_mount())
    tree.v2("cg", 1000, 500)
    assert free_share(tree.root) == share


def test_the_real_machine():
    before, share, after = psutil.virtual_memory(), free_share(), psutil.virtual_memory()
    assert 0 < share <= max(before.available, after.available) / before.total + 0.1


# For a new process, which has nothing of other tests to free meanwhile.
GROWTH = """
import mmap, os
from hotpool._maintenance.memory import resident_bytes

BLOCK = 64 * 2**20

def growth_on_allocating():
    before = resident_bytes()
    # Mapped afresh, since an allocator may reuse pages that are already resident.
    with mmap.mmap(-1, BLOCK) as block:
        for offset in range(0, BLOCK, mmap.PAGESIZE):
            block[offset] = 1
        return (resident_bytes() - before) / BLOCK
"""


def test_resident_bytes_follow_an_allocation():
    assert 0.9 < float(run_python(GROWTH + "print(growth_on_allocating())")) < 1.5


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_resident_bytes_are_the_childs_after_a_fork():
    in_a_child = "resident_bytes(); os.wait() if os.fork() else print(growth_on_allocating())"
    assert float(run_python(GROWTH + in_a_child)) > 0.9
