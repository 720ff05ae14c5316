"""What one object has taken from a budget, and how that is repaid.

Repaying runs no Python code, so no signal handler can cut it short, and a finalizer may do it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial


class Share:
    """The core keeps it with the object. Calling `repay` repays it, and so does dropping it."""

    __slots__ = ("__weakref__", "repay")

    repay: Callable[[], None]


class _Debt(weakref.ref[Share]):
    """A reference whose callback posts it as a message. Calling it settles the debt, once."""

    __slots__ = ("unpaid",)

    unpaid: dict[_Debt, Callable[[], None]]

    def __call__(self) -> None:
        if (settle := self.unpaid.pop(self, None)) is not None:
            settle()


class Debts:
    """The shares that are out. `post` has a function called on the agent's thread."""

    def __init__(self, post: Callable[[Callable[[], object]], None]) -> None:
        self._post = post
        self._unpaid: dict[_Debt, Callable[[], None]] = {}

    def new_share(self, settle: Callable[[], None]) -> Share:
        share = Share()
        debt = _Debt(share, self._post)
        debt.unpaid = self._unpaid
        self._unpaid[debt] = settle
        share.repay = partial(self._post, debt)
        return share
