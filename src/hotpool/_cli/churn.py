"""A pool that keeps destroying objects and making them again, and why."""

from collections.abc import Iterator

from hotpool._cli.findings import Finding, State
from hotpool._cli.trend import Trend
from hotpool._cli.units import counted, duration

_ON_REQUEST = ("cleared", "retired", "closed", "max_size")  # once each, so not churn
_FEWEST = 3  # objects; fewer may be chance
_BUSY_SHARE = 0.25  # of the window, spent in create
_ADVICE = {
    "exception": "name the harmless exceptions in keep_on",
    "replaced": "raise max_size, so that more keys fit",
    "budget": "raise the budget's limit",
    "max_idle": "raise max_idle",
    "idle_timeout": "raise idle_timeout or set min_idle",
    "hard_idle_timeout": "raise hard_idle_timeout",
    "max_lifetime": "raise max_lifetime",
    "max_uses": "raise max_uses",
    "dropped": "release each lease",
}


def find_churn(trend: Trend) -> Iterator[Finding]:
    reasons = [reason for reason in trend.now["destroyed_by"] if reason not in _ON_REQUEST]
    created, loans = trend.increase("created"), trend.increase("borrowed")
    remade = min(created, trend.destroyed_by(*reasons))
    if not remade or not loans:
        return
    creating = trend.total("create_time") * remade / created
    costly = creating > max(trend.total("hold_time"), _BUSY_SHARE * trend.seconds)
    # A short window holds few slow creates, so the pool's past may vouch for them.
    ever = sum(trend.now["destroyed_by"][reason] for reason in reasons)
    habitual = ever >= _FEWEST and (
        2 * ever > trend.now["borrowed"]
        or ever * trend.now["create_time"]["mean"] > trend.now["hold_time"]["total"]
    )
    if (2 * remade > loans or costly) and (remade >= _FEWEST or habitual):
        reason = max(reasons, key=trend.destroyed_by)
        each = duration(trend.total("create_time") / created)
        evidence = (
            f"{counted(created, 'create')} of {each} for {counted(loans, 'loan')}; "
            f"{trend.destroyed_by(reason)} destroyed by {reason}"
        )
        yield State.CHURNING, evidence + (f"; {_ADVICE[reason]}" if reason in _ADVICE else "")
