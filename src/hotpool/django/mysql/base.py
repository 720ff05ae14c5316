"""Django's back end for MySQL and MariaDB, pooled."""

from __future__ import annotations

import re
from typing import Any

from django.db.backends.mysql import base

from hotpool.django._wrapper import PooledWrapper

# A user variable, or a statement that is no SET. A match inside a string only costs round trips.
_MORE_THAN_SETTINGS = re.compile(r"(?i)(?<!@)@(?!@)|(?:^|;)\s*+(?!SET\b|$)")


class DatabaseWrapper(PooledWrapper, base.DatabaseWrapper):  # type: ignore[misc]
    _UNPOOLED = base.DatabaseWrapper

    def _adapt(self, params: dict[str, Any], arguments: dict[str, Any]) -> None:
        """A reset restores system variables, so any other `init_command` must run again."""
        command = params.get("init_command")
        if command and arguments.get("reset_session", True) and _MORE_THAN_SETTINGS.search(command):
            setup = [params.pop("init_command")]
            if self.isolation_level:  # Django sets it after the command
                setup.append(f"SET SESSION TRANSACTION ISOLATION LEVEL {self.isolation_level}")
            arguments["setup"] = (*setup, *arguments["setup"])
