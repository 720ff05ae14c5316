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
    """Export every pool, present and future, under a `pool` label. It adds no cost to a loan.

    In the client's multiprocess mode, the figures go to its files once a second, from this process
    and from those forked from it. A second call replaces `key_label`.

    Args:
        registry: The registry to add the collector to. Multiprocess mode ignores it.
        key_label: A function that turns a key into a label value. If it is given, keyed pools also
            have gauges for each key.

    Raises:
        TypeError: `registry` is not a registry, or `key_label` is async or not callable.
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
    """Undo `instrument`, if it was called.

    Args:
        registry: The registry that `instrument` was given.
    """
    if _MULTIPROCESS:
        _multiprocess.stop()
    elif registry in _collectors:
        registry.unregister(_collectors.pop(registry))
