"""Real time, whatever a test has done to the `time` module.

A timer that was set by a frozen clock would never fire once the test had ended.
"""

import importlib.util
import time
from collections.abc import Callable
from types import BuiltinFunctionType

# From a private copy of the module, since freezegun replaces every reference to the usual
# function. Some versions of time-machine replace `monotonic` in C, but none `perf_counter`.
assert time.__spec__ is not None
now: Callable[[], float] = importlib.util.module_from_spec(time.__spec__).perf_counter


def is_faked() -> bool:
    """Whether the clock that asyncio's timers go by has been replaced."""
    return not isinstance(time.monotonic, BuiltinFunctionType)
