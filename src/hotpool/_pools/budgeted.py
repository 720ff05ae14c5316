"""A pool's account with its budget, through `configure` and forks."""

from __future__ import annotations

from typing import TypeVar

from hotpool._config.options import PoolConfig
from hotpool._pools.maintained import Maintained

T = TypeVar("T")


class Budgeted(Maintained[T]):
    __slots__ = ()

    def _join_budget(self) -> None:
        budget = self.config.budget
        old = self._budget_account
        self._budget_account = None if budget is None else budget._account_for(self, old)

    def _follow_budget(self, old: PoolConfig) -> None:
        """Objects stay counted as they were when they were made, so a change replaces them."""
        account = self._budget_account
        self._join_budget()
        if self._budget_account is not account or (account and old.weight != self.config.weight):
            self._give_up_on_return(0)
            self._outdate()
        self._allow_creates()

    def _forked(self) -> None:
        super()._forked()
        self._budget_account = None
        self._join_budget()
