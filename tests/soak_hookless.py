"""Soak rounds in which a loan runs no hook, since only then do the threads cache slots."""

from hazards.chaos import ThreadChaos
from hazards.unruly import Unruly
from support import KINDS

from hotpool import Factory

# Any other value of one of these turns the caches off.
CACHING = {
    "lifo": True,
    "max_idle": None,
    "track_borrows": False,
    "validate_on_borrow": False,
    "validate_on_return": False,
    "reserved": 0,
}


class Hookless(Unruly):
    activate = Factory.activate
    passivate = Factory.passivate


class HooklessChaos(ThreadChaos):
    def __init__(self, kind, seed):
        super().__init__(kind, seed)
        self.pool.close()
        unruly = self.factory
        self.factory = Hookless(unruly.random, stall=unruly.stall)
        self.factory.count_detached = unruly.count_detached
        self.pool = KINDS[kind](self.factory, name=f"hookless {kind}")

    def some_options(self):
        options = super().some_options()
        return options | CACHING if self.random.random() < 0.9 else options

    def lease(self, holder):
        """Reading the statistics recalls every cache, so it races with the other threads' loans."""
        super().lease(holder)
        if self.random.random() < 0.1:
            active = self.pool.num_active
            self.factory.require(0 <= active <= self.factory.limit, f"{active} are active")
