"""The budgets that users build. Each is a limit, and the address of a store."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from hotpool._config.rules import COUNT, BaseBudget, Rule
from hotpool._extras import needs_extra
from hotpool._observe.stats import BudgetStats
from hotpool.budget._account import Account
from hotpool.budget._agent import Agent, find_agent
from hotpool.budget._store import MemoryStore

if TYPE_CHECKING:
    from redis import Redis

_MOST = 2**53  # a Redis script counts in floats


def _amount(least: int) -> Rule:
    def convert(value: object) -> object:
        if isinstance(value, float) and value.is_integer():  # as in 16e9
            value = int(value)
        amount: Any = COUNT.convert(value)
        if not least <= amount <= _MOST:
            raise ValueError
        return amount

    return Rule("budget", convert, f"a whole number from {least} to 2**53")


_LIMIT, _FALLBACK = _amount(1), _amount(0)


class Budget(BaseBudget):
    """One limit on the objects of any pools in this process. Give it to each as `budget=`.

    Args:
        limit: The most that the weights of all their objects may add up to.
        name: Names the budget in errors, logs and metrics.
    """

    __module__ = "hotpool.budget"

    def __init__(self, limit: int, *, name: str = "unnamed") -> None:
        self._set_up(name, limit)
        self._join(os.urandom(16).hex())

    def _set_up(self, name: str, limit: int) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be a str; got {name!r}")
        # It becomes a file's name, and part of a key.
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,99}", name):
            raise ValueError(
                "name must be up to 100 ASCII letters, digits and marks from _.:@-, and begin "
                f"with a letter, a digit or _; got {name!r}"
            )
        self._name = name
        self._limit: int = _LIMIT.check("limit", limit)

    def _join(self, address: Any) -> None:
        self._address = address
        self._agent = self._find_agent(f"{type(self).__name__} {self._name!r}")

    def _find_agent(self, label: str) -> Agent:
        return find_agent(self._address, label, MemoryStore)

    @property
    def name(self) -> str:
        """The budget's name."""
        return self._name

    @property
    def limit(self) -> int:
        """The limit that this budget was given."""
        return self._limit

    def stats(self) -> BudgetStats:
        """Read the budget. If its store takes over a second, this gives the reading before."""
        self._agent.read()
        return self._latest()

    def _recent_stats(self) -> BudgetStats:
        """For monitoring, which asks for each pool and must answer promptly."""
        self._agent.refresh()
        return self._latest()

    def _latest(self) -> BudgetStats:
        view, reachable = self._agent.view, self._agent.problem is None
        limit = min(view.limit, self._limit, self._limit if reachable else self._agent.fallback)
        return BudgetStats(int(limit), view.used, view.waiting, reachable)

    def _account_for(self, pool: Any, old: object) -> Account:
        if isinstance(old, Account) and old.agent is self._agent:
            self._agent.set_limit(old, self._limit)
            return old
        return Account(self._agent, self._limit, pool)

    def __repr__(self) -> str:
        stats = self._latest()
        state = f"{stats.used} of {stats.limit} used"
        if (problem := self._agent.problem) is not None:
            state = f"out of reach ({problem}), {stats.used} held here, fallback={stats.limit}"
        return f"<{type(self).__name__} {self._name!r}: {state}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_agent"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._join(self._address)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class HostBudget(Budget):
    """A budget for the processes of one user on one machine. It needs Unix, but no server.

    Args:
        name: Processes that give the same name and directory share the budget.
        limit: The most that the weights of all their objects may add up to.
        directory: Where the files go, on a local file system. The default is
            `/tmp/hotpool-budgets-UID`.

    Raises:
        PermissionError: The budget's files would not be private to this user.
    """

    __module__ = "hotpool.budget"

    def __init__(
        self, name: str, limit: int, directory: str | os.PathLike[str] | None = None
    ) -> None:
        if not (directory is None or isinstance(directory, str | os.PathLike)):
            raise TypeError(f"directory must be a path or None; got {directory!r}")
        self._set_up(name, limit)
        self._join(None if directory is None else os.path.realpath(directory))

    def _find_agent(self, label: str) -> Agent:
        if os.name != "posix":
            raise OSError("a HostBudget needs Unix; use a RedisBudget on this system")
        from hotpool.budget._host import HostStore, make_directory

        # The same store must never be opened twice in a process, so links are resolved.
        path = make_directory(self._address, self._name).resolve()
        return find_agent(path, label, partial(HostStore, self._address, self._name))


class RedisBudget(Budget):
    """A budget for any processes that can reach one Redis or Valkey server.

    Args:
        url_or_client: A URL such as `redis://host:6379/0`, or a `redis.Redis`. The budget opens
            connections of its own, with the client's address and credentials.
        name: Processes that give the same name share the budget.
        limit: The most that the weights of all their objects may add up to.
        fallback: The weight up to which each process may grow while the server is out of reach.
        expiry: The seconds for which the server counts a process that has gone silent.
    """

    __module__ = "hotpool.budget"

    def __init__(
        self,
        url_or_client: str | Redis,
        name: str,
        limit: int,
        fallback: int = 1,
        *,
        expiry: float = 15.0,
    ) -> None:
        with needs_extra("redis"):
            from hotpool.budget._redis import EXPIRY, read_server

        self._set_up(name, limit)
        self._fallback: int = _FALLBACK.check("fallback", fallback)
        self._expiry: float = EXPIRY.check("expiry", expiry)
        self._join(read_server(url_or_client))

    def _find_agent(self, label: str) -> Agent:
        with needs_extra("redis"):
            from hotpool.budget._redis import RedisStore

        make_store = partial(RedisStore, self._address, self._name, self._expiry)
        return find_agent((self._address.identity, self._name), label, make_store, self._fallback)
