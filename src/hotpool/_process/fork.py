"""Callbacks for a forked child. Unlike `os.register_at_fork`, they also run after a fork in C."""

from hotpool.pool_core import after_fork

__all__ = ["after_fork"]
