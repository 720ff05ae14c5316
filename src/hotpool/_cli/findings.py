"""What `top` can say of a pool."""

from enum import Enum
from typing import TypeAlias


class State(Enum):
    """Worst first."""

    DOWN = "back end down"
    LEAKING = "leaking"
    OVERLOADED = "overloaded"
    CHURNING = "churning"
    SLOW = "back end slow"
    TOO_SMALL = "too small"
    PAUSED = "paused"
    FLAKY = "flaky"
    LONG_LOAN = "leak?"
    OK = "ok"
    UNUSED = "unused"

    @property
    def rank(self) -> int:
        return list(State).index(self)


# A state and the evidence for it.
Finding: TypeAlias = tuple[State, str]
