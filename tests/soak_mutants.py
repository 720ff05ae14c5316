"""Shows that the soak can fail: breaks a temporary copy of the core in several ways, one at a time.

Each mutant takes a build, so this is not part of CI. Give names to run only those.
The mutants of the threads' caches run only on a free-threaded interpreter.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# name: (file under src/core, sound text, broken text)
MUTANTS = {
    "lost-wake-up": (
        "ledger/dispatch.pxi",
        "    count(subpool, NUM_PLACES, -1)\n    on_capacity_change(subpool)\n",
        "    count(subpool, NUM_PLACES, -1)\n",
    ),
    "grant-kept-by-a-cancelled-waiter": (
        "ledger/requests.pxi",
        "        add_idle(slot.subpool, slot, ledger.settings.lifo)\n",
        "",
    ),
    "lent-while-under-test": (
        "ledger/slots.pxi",
        "if likely(slot.state == IDLE):",
        "if slot.state == IDLE or slot.state == TESTING:",
    ),
    "one-over-the-cap": (
        "ledger/limits.pxi",
        "shared_places < subpool.limits.max_size",
        "shared_places <= subpool.limits.max_size",
    ),
    "leaked-reference": ("ledger/reservations.pxi", "Py_XDECREF(obj)", "pass"),
}
# Only a free-threaded build has caches.
CACHE_MUTANTS = {
    "lock-without-recall": ("ledger/lock.pxi", "    recall_all(ledger)\n", ""),
    "cached-while-one-waits": ("ledger/caches.pxi", "ledger.root.counts[NUM_WAITING] or ", ""),
    "recall-without-the-mutex": (
        "ledger/caches.pxi",
        "    lock_flag(&cache.mutex)\n"
        "    if only_if_idle and cache.copy.state != IDLE:\n"
        "        unlock_flag(&cache.mutex)\n"
        "        return\n"
        "    cache.slot = NULL  # from here on, its thread leaves the rest alone\n"
        "    unlock_flag(&cache.mutex)\n",
        "    if only_if_idle and cache.copy.state != IDLE:\n"
        "        return\n"
        "    cache.slot = NULL\n",
    ),
    "tally-not-moved": ("ledger/caches.pxi", "    move_tally(&cache.tally, subpool)\n", ""),
}
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    MUTANTS |= CACHE_MUTANTS


def soak_mutant(file, sound, broken):
    """Returns the soak's complaint, or None if it passed."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("*.so"))
        for name in ("pool_core.pyx", "setup.py", "pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, copy)
        path = copy / "src" / "core" / file
        path.write_text(path.read_text().replace(sound, broken))
        env = {**os.environ, "CFLAGS": "-O0 -g0", "PYTHONPATH": str(copy / "src")}
        build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        subprocess.run(build, cwd=copy, env=env, check=True, stdout=subprocess.DEVNULL)
        soak = [sys.executable, ROOT / "tests" / "soak.py", "--seconds", "10"]
        done = subprocess.run(soak, env=env, capture_output=True, text=True)
    if done.returncode < 0:
        return f"killed by signal {-done.returncode}"
    return done.stderr.strip().splitlines()[-1][:120] if done.returncode else None


def main():
    names = sys.argv[1:] or list(MUTANTS)
    if not set(names) <= set(MUTANTS):
        sys.exit(f"the mutants are: {', '.join(MUTANTS)}")
    for file, sound, _ in (MUTANTS | CACHE_MUTANTS).values():  # before the first slow build
        if (ROOT / "src" / "core" / file).read_text().count(sound) != 1:
            sys.exit(f"{file} no longer has exactly one {sound!r}; update the mutant")
    survivors = 0
    for name in names:
        complaint = soak_mutant(*MUTANTS[name])
        survivors += complaint is None
        print(f"{name}: {'SURVIVED' if complaint is None else f'caught: {complaint}'}", flush=True)
    sys.exit(survivors)


if __name__ == "__main__":
    main()
