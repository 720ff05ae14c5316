"""What a process tells about its pools. No object's repr is in it, nor by default a secret."""

import dataclasses
import heapq
import json
import os
import time
from typing import Any

from hotpool._config.rules import BaseBudget
from hotpool._observe.labels import KeyLabel, label_key, show_key
from hotpool._observe.redaction import describe
from hotpool._observe.stats import ObjectInfo
from hotpool._pools.base import BasePool, pools
from hotpool._pools.threaded import Keyed
from hotpool._workers.monitoring import read_pool

FORMAT = 2

# A report is asked for every second, so its cost must not grow with a pool.
_MAX_OBJECTS = 100
_MAX_KEYS_READ = 1000
_MAX_KEYS = 20
_MAX_MESSAGE_LENGTH = 300

_KEY_FIELDS = (
    "waiting",
    "active",
    "creating",
    "idle",
    "borrowed",
    "timeouts",
    "cancelled",
    "shed",
    "create_failures",
)


@dataclasses.dataclass(frozen=True)
class Reporter:
    key_label: KeyLabel | None
    error_messages: bool

    def encode(self) -> bytes:
        head = json.dumps({"format": FORMAT, "pid": os.getpid(), "clock": time.monotonic()})
        # Pool by pool, since the encoder keeps the GIL for the whole of a call.
        each = ", ".join(json.dumps(self._pool(pool), default=_name_of) for pool in pools())
        return f'{head[:-1]}, "pools": [{each}]}}\n'.encode()

    def _pool(self, pool: BasePool[Any]) -> dict[str, Any]:
        stats, tasks = read_pool(pool)
        config = pool.config
        small = stats.idle + stats.active <= _MAX_OBJECTS
        objects = pool.objects() if small else pool._oldest_loans(_MAX_OBJECTS)
        keyed = isinstance(pool, Keyed)
        return {
            "id": id(pool),
            "name": pool.name,
            "type": type(pool).__qualname__,
            "factory": pool.factory_name,
            "build_site": pool.build_site,
            "paused": pool.paused,
            "config": {f.name: getattr(config, f.name) for f in dataclasses.fields(config)},
            "stats": stats.as_dict(),
            "worker_stats": None if tasks is None else tasks.as_dict(),
            "budget": _budget(config.budget),
            "last_create_error": self._create_error(pool),
            "objects": [
                {**info.as_dict(), "key": self._key(pool, info.key) if keyed else None}
                for info in objects
            ],
            "keys": self._busiest_keys(pool, objects) if isinstance(pool, Keyed) else None,
        }

    def _busiest_keys(
        self, pool: Keyed[Any, Any], objects: list[ObjectInfo]
    ) -> list[dict[str, Any]]:
        keys = {*pool.keys()[:_MAX_KEYS_READ], *(info.key for info in objects)}
        read = ((key, pool.stats(key)) for key in keys)
        rows = [(key, [getattr(stats, name) for name in _KEY_FIELDS]) for key, stats in read]
        return [
            {"key": self._key(pool, key), **dict(zip(_KEY_FIELDS, row, strict=True))}
            for key, row in heapq.nlargest(_MAX_KEYS, rows, key=lambda pair: pair[1])
        ]

    def _key(self, pool: BasePool[Any], key: object) -> str:
        if self.key_label is None:
            return show_key(key, pool.config.show_keys)
        return label_key(key, self.key_label)

    def _create_error(self, pool: BasePool[Any]) -> str | None:
        if (error := pool.last_create_error) is None:
            return None
        text = describe(error, self.error_messages and pool.config.show_errors)
        return " ".join(text[:_MAX_MESSAGE_LENGTH].split())


def _budget(budget: BaseBudget | None) -> dict[str, Any] | None:
    if budget is None:
        return None
    return {"name": budget.name, "type": type(budget).__name__, **vars(budget._recent_stats())}


def _name_of(value: object) -> str:
    """For the classes and functions in a config; the repr of a partial shows its arguments."""
    return str(getattr(value, "__qualname__", type(value).__qualname__))
