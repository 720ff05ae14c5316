"""How a session says that a connection cannot be used."""

from __future__ import annotations

from hotpool import PoolError


class UnfitConnection(PoolError):
    """The connection cannot be used any more."""


class Unsuitable(UnfitConnection):
    """The server has changed under this connection, and probably under the pool's others."""

    def __init__(self, message: str, *, is_read_only: bool = False) -> None:
        super().__init__(message)
        self.is_read_only = is_read_only


def refusal(problem: str) -> PoolError:
    return PoolError(
        f"{problem}. Pass the SQL that every borrower needs as setup=, or pass "
        "reset_session=False if no borrower changes the session"
    )
