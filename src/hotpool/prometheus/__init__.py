"""Prometheus metrics for every pool of the process: call `instrument()` once."""

from weakref import WeakKeyDictionary

from hotpool._config.rules import check_function
from hotpool._extras import needs_extra
from hotpool._observe.labels import KeyLabel

with needs_extra("prometheus"):
    from prometheus_client import REGISTRY, CollectorRegistry, values

from hotpool.prometheus._collector import PoolCollector

__all__ = ["instrument", "uninstrument"]

# The client reads PROMETHEUS_MULTIPROC_DIR once, when it is imported.
_MULTIPROCESS = values.ValueClass is not values.MutexValue
if _MULTIPROCESS:
    from hotpool.prometheus import _multiprocess

_collectors: WeakKeyDictionary[CollectorRegistry, PoolCollector] = WeakKeyDictionary()


def instrument(
    registry: CollectorRegistry = REGISTRY, *, key_label: KeyLabel | None = None
) -> None:
    """Export every pool, present and future, under a `pool` label. Borrowers pay nothing.

    `key_label` turns a key into a label value, and adds gauges for each key. In multiprocess mode
    the figures go to the client's files once a second, whatever `registry` is, in this process
    and those forked from it. A second call replaces `key_label`.
    """
    if not isinstance(registry, CollectorRegistry):
        raise TypeError(f"registry must be a CollectorRegistry; got {registry!r}")
    check_function("key_label", key_label)
    if _MULTIPROCESS:
        _multiprocess.start(key_label)
    elif registry in _collectors:
        _collectors[registry].key_label = key_label
    else:
        collector = PoolCollector(key_label)
        registry.register(collector)
        _collectors[registry] = collector


def uninstrument(registry: CollectorRegistry = REGISTRY) -> None:
    """Undo `instrument`, if it was called."""
    if _MULTIPROCESS:
        _multiprocess.stop()
    elif registry in _collectors:
        registry.unregister(_collectors.pop(registry))
