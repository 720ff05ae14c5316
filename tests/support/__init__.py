"""What the tests share: a recording factory, one interface to every pool, and ways to wait."""

from support.adapter import KEY, KINDS, Driver, kinds
from support.factory import HOOKS, Boom, Gate, Interrupt, Recorder, Thing
from support.waiting import PATIENCE, rounds, run_python, spawn, together, until

__all__ = [
    "HOOKS",
    "KEY",
    "KINDS",
    "PATIENCE",
    "Boom",
    "Driver",
    "Gate",
    "Interrupt",
    "Recorder",
    "Thing",
    "kinds",
    "rounds",
    "run_python",
    "spawn",
    "together",
    "until",
]
