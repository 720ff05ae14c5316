"""A bounded chaos run over every kind of pool, which fails on a broken promise or a leak.

The seed fixes the random streams; how threads and signals interleave is up to the machine.
"""

import argparse
import faulthandler
import gc
import logging
import math
import statistics
import sys
import sysconfig
import time
from collections import Counter

import psutil
from hazards.alarm import Alarm
from hazards.chaos import KEYS, TaskChaos, ThreadChaos
from hazards.unruly import BOOKKEEPING, Item
from soak_hookless import HooklessChaos
from support import KINDS, PATIENCE

ROUND = 0.1
DEFERRED_COUNT = sys.maxsize // 8  # what CPython adds to a reference count that it defers
# What each reading may grow by after the warm-up, however long the run.
ALLOWANCES = {"resident KiB": 4096, "allocated blocks": 2000, "references": 20, "live objects": 5}
# Without a GIL, the interpreter's own heaps and caches fill for this long, by up to this much.
WARM_UP_ROUNDS = 100 if sysconfig.get_config_var("Py_GIL_DISABLED") else 0
WARM_UP = Counter({"resident KiB": 16384, "allocated blocks": 4000})


def count_references(watched):
    """Leave out what a pool gains, up to a fixed bound, once threads without a GIL share it."""
    keepers = sum(type(obj) is tuple and len(obj) == 1 for obj in gc.get_referrers(*watched))
    return sum(sys.getrefcount(obj) % DEFERRED_COUNT for obj in watched) - keepers


def take_readings(runs):
    gc.collect()
    # Where an interrupt made Python skip `__exit__`, the pool keeps the object until the factory
    # has let go of it and the next one is created. An audit does the one, and a second the other.
    for run in runs:
        if isinstance(run, ThreadChaos):
            run.audit(lambda function, *args: function(*args))
    watched = [*KEYS, *(run.pool for run in runs), *(run.factory for run in runs)]
    return {
        "resident KiB": psutil.Process().memory_info().rss // 1024,
        "allocated blocks": sys.getallocatedblocks(),
        "references": count_references(watched),
        "live objects": sum(type(obj) is Item for obj in gc.get_objects()),
    }


def check_flat(history):
    """Compare the second quarter of the run with the last. Returns both readings of each."""
    ends = {}
    for name, values in history.items():
        quarter = max(len(values) // 4, 1)
        early = statistics.median_low(values[len(values) // 4 :][:quarter])
        late = statistics.median_low(values[-max(quarter, 2) :])  # a lone high reading is no leak
        allowed = ALLOWANCES[name] + (WARM_UP[name] if quarter < WARM_UP_ROUNDS else 0)
        assert late - early <= allowed, f"{name} grew from {early:,} to {late:,}"
        ends[name] = f"{early:,} -> {late:,}"
    return ends


def soak(seconds=math.inf, loans=math.inf, seed=0):
    """Run until either bound is reached, and return the figures."""
    logging.getLogger("hotpool").disabled = True  # every injected fault would be a warning
    alarm = Alarm(BOOKKEEPING)
    runs = [(TaskChaos if "async" in kind else ThreadChaos)(kind, seed) for kind in KINDS]
    runs += [HooklessChaos(kind, seed) for kind in ("plain", "keyed")]
    history = {name: [] for name in ALLOWANCES}
    began = time.monotonic()
    while True:
        for run in runs:
            faulthandler.dump_traceback_later(3 * PATIENCE, exit=True)
            run.run_round(ROUND, alarm)
        for name, value in take_readings(runs).items():
            history[name].append(value)
        made = sum(run.pool.stats().borrowed for run in runs)
        if made >= loans or time.monotonic() - began >= seconds:
            break
    faulthandler.cancel_dump_traceback_later()
    tally = sum((run.tally for run in runs), Counter())
    assert tally["interrupts"] + alarm.unraisable == alarm.raised, "an interrupt was swallowed"
    return {
        "seconds": round(time.monotonic() - began),
        "loans": made,
        "objects": sum(run.pool.stats().created for run in runs),
        "hook faults": sum(run.factory.faults for run in runs),
        "timeouts": sum(run.pool.stats().timeouts for run in runs),
        **tally,
        **check_flat(history),
    }


def show(title, figures):
    print(title, flush=True)
    for name, value in figures.items():
        print(f"  {name}: {value:,}" if isinstance(value, int) else f"  {name}: {value}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, help="stop after so long (default: 60)")
    parser.add_argument("--loans", type=int, help="stop after so many loans")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not all(bound is None or bound > 0 for bound in (args.seconds, args.loans)):
        parser.error("--seconds and --loans must be above 0")
    if not __debug__:
        parser.error("the checks are assertions, so run this without -O")
    seconds = args.seconds or (math.inf if args.loans else 60)
    show(f"soak passed, seed {args.seed}", soak(seconds, args.loans or math.inf, args.seed))


if __name__ == "__main__":
    main()
