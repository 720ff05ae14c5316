"""How much memory is free and how much this process holds: the readings behind SoftPool."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_Reader = Callable[[Path], float]


def resident_bytes() -> int:
    """The resident set size of this process."""
    # Not cached: after a fork, a kept Process would describe the parent.
    return int(psutil.Process().memory_info().rss)


def free_share(root: Path = Path("/")) -> float:
    """The share of memory, from 0 to 1, that is left under the tightest limit on this process."""
    machine = psutil.virtual_memory()
    return min(float(machine.available / machine.total), cgroup_free_share(root))


def cgroup_free_share(root: Path) -> float:
    """The same for cgroup limits alone, with /proc and /sys found under `root`; 1 with none."""
    shares = [1.0]
    with suppress(OSError):  # not Linux, or no /proc
        for directory, read in _cgroups(root, _text(root / "proc/self/cgroup")):
            # A level may lack the memory controller, be unreadable or have just been removed.
            with suppress(OSError, ValueError):
                shares.append(read(directory))
    return min(shares)


def _read_v2(directory: Path) -> float:
    # Past memory.high the kernel throttles the process, so it counts as a limit too.
    limits = [_text(directory / name).strip() for name in ("memory.max", "memory.high")]
    limit = min((int(text) for text in limits if text != "max"), default=None)
    if limit is None:
        return 1.0
    usage = int(_text(directory / "memory.current"))
    return _share(limit, usage - _reclaimable(_stat(directory)))


def _read_v1(directory: Path) -> float:
    # The hierarchical limit includes ancestors that a container cannot see. "No limit" is a
    # number near 2**63, which needs no case of its own.
    stat = _stat(directory)
    limit = stat.get("hierarchical_memory_limit") or int(_text(directory / "memory.limit_in_bytes"))
    usage = int(_text(directory / "memory.usage_in_bytes"))
    return _share(limit, usage - _reclaimable(stat, "total_"))


def _read_v1_ancestor(directory: Path) -> float:
    # Older kernels let a cgroup keep its limit to itself.
    with suppress(FileNotFoundError):
        if not int(_text(directory / "memory.use_hierarchy")):
            return 1.0
    return _read_v1(directory)


def _reclaimable(stat: dict[str, int], prefix: str = "") -> int:
    """What the kernel frees before it kills: the parts that the machine's MemAvailable counts.

    A file that is read twice moves to the active list, and is reclaimed all the same. `file` and
    `cache` would not do, since they include tmpfs and shared memory, which need swap.
    """
    parts = ("active_file", "inactive_file", "slab_reclaimable")
    return sum(stat.get(prefix + part, 0) for part in parts)


def _share(limit: int, used: int) -> float:
    # Usage can pass a limit, and the counters are not read at one instant.
    return 0.0 if used >= limit else 1 - max(used, 0) / limit


def _stat(directory: Path) -> dict[str, int]:
    with suppress(FileNotFoundError):  # a sandbox may offer only limit and usage
        lines = _text(directory / "memory.stat").splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}
    return {}


@functools.lru_cache(maxsize=1)
def _cgroups(root: Path, membership: str) -> list[tuple[Path, _Reader]]:
    """This process's memory cgroup and its visible ancestors, each with its reader.

    The mount table can be long, so it is read again only when the process changes cgroup.
    """
    paths = {
        controller: PurePosixPath(path)
        for controllers, path in re.findall(r"(?m)^\d+:([^:\n]*):(.*)$", membership)
        for controller in controllers.split(",")
    }
    levels: dict[Path, _Reader] = {}
    for controller, subtree, mount_point in _mounts(root):
        path = paths.get(controller)
        if path is None or not path.is_relative_to(subtree):
            continue
        below = path.relative_to(subtree)
        if ".." in below.parts:  # the process is outside the cgroup namespace that is mounted
            continue
        own, ancestor = (_read_v1, _read_v1_ancestor) if controller else (_read_v2, _read_v2)
        levels[mount_point / below] = own
        levels.update({mount_point / parent: ancestor for parent in below.parents})
    return list(levels.items())


def _mounts(root: Path) -> Iterator[tuple[str, str, Path]]:
    """Each memory hierarchy: its controller (none in v2), the cgroup at its top, and its place."""
    pattern = r"(?m)^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"
    for subtree, place, kind, options in re.findall(pattern, _text(root / "proc/self/mountinfo")):
        controller = "" if kind == "cgroup2" else "memory"
        if not controller or controller in options.split(","):
            yield controller, _unescape(subtree), root / _unescape(place).lstrip("/")


def _unescape(field: str) -> str:
    # The mount table writes spaces and backslashes in octal.
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _text(path: Path) -> str:
    return os.fsdecode(path.read_bytes())
