"""Storms of real signals in a `with` loop. Each needs the main thread of its own process."""

import asyncio
import logging
import threading
import time
import warnings
from random import Random

from support import PATIENCE, Interrupt, spawn, until

from hazards.alarm import Alarm
from hazards.tools import ON_LOOP, THREADED, build, quiet
from hazards.unruly import BOOKKEEPING, INTERRUPTIBLE, Unruly, is_quiet

STORMS = [
    *((kind, style) for kind in THREADED for style in ("bare", "hooks", "rival")),
    *((kind, style) for kind in ON_LOOP for style in ("bare", "hooks")),
    ("plain", "guard"),
    ("plain", "helper"),
]


class Storm:
    """A pool of one, so that a single lost slot is the end. A rival makes the loop wait, too."""

    def __init__(self, kind, style):
        self.random = Random(0).random
        self.alarm = Alarm(BOOKKEEPING)
        self.factory = factory = Unruly(self.random)
        self.pool, self.key = build(
            kind,
            factory.create if style == "bare" else factory,
            destroy=factory.destroy,
            max_size=1,
            timeout=PATIENCE,
            guard=style == "guard",
            create_in_background=style == "helper",
        )
        self.longest = 300e-6 if style in ("rival", "helper") else 40e-6
        self.style = style
        self.over = threading.Event()
        self.caught = 0

    def rival(self):
        while not self.over.is_set():
            with self.pool.lease(*self.key) as item:
                self.factory.hold(item, "the rival")
                time.sleep(0)
                item.holder = None

    def blow(self, count):
        pool, key, alarm, hold = self.pool, self.key, self.alarm, self.factory.hold
        pool.add(*key)
        rival = spawn(self.rival) if self.style == "rival" else None

        def loan():
            with pool.lease(*key) as item:
                hold(item, INTERRUPTIBLE)
                if rival:
                    time.sleep(0)
                item.holder = None

        while self.caught < count:
            self.caught += alarm.interrupt(loan, self.random() * self.longest)
            if self.style not in ("rival", "helper"):
                assert is_quiet(pool), f"lost to interrupt {self.caught}: {pool.stats()}"
        self.over.set()
        if rival:
            rival.result()
        until(lambda: is_quiet(pool))
        pool.release(pool.borrow(*key, timeout=0))
        pool.close(PATIENCE)

    async def blow_async(self, count):
        """Signals land only in the task, since asyncio does not survive one that raises."""
        pool, key, alarm, hold = self.pool, self.key, self.alarm, self.factory.hold

        async def loans():
            alarm.set(self.random() * self.longest)
            while alarm.pending and pool.num_idle:
                async with pool.lease(*key) as item:
                    hold(item, INTERRUPTIBLE)
                    item.holder = None
            while alarm.pending:
                pass

        while self.caught < count:
            await pool.add(*key)
            try:
                await loans()
            except Interrupt:
                self.caught += 1
            await quiet(pool)
        await pool.release(await pool.borrow(*key, timeout=0))
        await pool.close()


def storm(kind, style, count):
    """Returns how many interrupts were caught, and how many cost an object but not its slot."""
    logging.getLogger("hotpool").disabled = True  # logging's own locks do not survive a storm
    run = Storm(kind, style)
    if kind in ON_LOOP:
        # From 3.14 a handler can run between the call of `__aenter__` and its `await`.
        warnings.filterwarnings("ignore", ".* was never awaited")
        asyncio.run(run.blow_async(count))
    else:
        run.blow(count)
    stats = run.pool.stats()
    assert run.factory.violations == []
    assert run.caught + run.alarm.unraisable == run.alarm.raised, "an interrupt was swallowed"
    assert len(run.factory.alive) == stats.detached == stats.created - stats.destroyed
    dropped = stats.detached + stats.destroyed_by.get("dropped", 0)
    return {"interrupts": run.caught, "dropped": dropped}
