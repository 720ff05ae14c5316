"""A pool that cannot serve everyone at once: why, how badly, and what size would do."""

import math

from hotpool._cli.findings import Finding, State
from hotpool._cli.trend import GAVE_UP, Trend
from hotpool._cli.units import amount, duration

_OBJECT_STATES = ("idle", "active", "creating", "destroying")
_SLOWER = 4  # times the usual median; the window's own may read twice too high
_NOTICEABLE = 0.01  # seconds; shorter holds vary that much with load alone
_UNSERVED_SHARE = 0.2  # of the requests, in an overload
_FEWEST_UNSERVED = 10  # fewer may be chance
_LONG_QUEUE = 5.0  # seconds of work
_WAYS_TO_GIVE_UP = dict(zip(GAVE_UP, ("timed out", "refused", "cancelled", "shed"), strict=True))


def is_short(trend: Trend) -> bool:
    cap = trend.config["max_size"] or math.inf
    if trend.worker_stats and not trend.increase("refusals") and trend.now["active"] < cap:
        return False  # every task passes through the queue, and can be seen or cancelled there
    return trend.increase(*GAVE_UP) > 0 or 2 * sum(map(bool, trend.waiting)) >= len(trend.waiting)


def explain_shortage(trend: Trend) -> Finding:
    budget = _budget_in_the_way(trend)
    if trend.worker_stats is None and not budget and (slowness := _slowness(trend)):
        return State.SLOW, slowness
    option, limit = (None, budget) if budget else _limit(trend)
    evidence = [f"{_gave_up(trend)}{_waiters(trend)} at {limit}"]
    if demand := _demand(trend):
        evidence.append(demand)
    size = _size_for_demand(trend)
    if option and size > trend.config["max_size"]:
        evidence.append(f"try {option}={size}")
    return State.OVERLOADED if _is_overloaded(trend) else State.TOO_SMALL, "; ".join(evidence)


def _budget_in_the_way(trend: Trend) -> str | None:
    budget, cap = trend.budget, trend.config["max_size"] or math.inf
    if budget is None or sum(trend.now[state] for state in _OBJECT_STATES) >= cap:
        return None
    weight = trend.config["weight"] if isinstance(trend.config["weight"], int) else 1
    seen = [pool["budget"] for _, pool in trend.readings if pool["budget"]]
    if not any(then["waiting"] or then["used"] + weight > then["limit"] for then in seen):
        return None
    return f"budget {budget['name']} ({budget['used']} of {budget['limit']} used)"


def _slowness(trend: Trend) -> str | None:
    usual, recent = trend.now["hold_time"]["p50"], trend.percentile("hold_time", 0.5)
    if recent and recent > max(_SLOWER * usual, _NOTICEABLE):
        return f"loans last {duration(recent)}, against {duration(usual)} as a rule"
    cap = trend.config["max_size"]
    size = max(sum(pool["stats"][state] for state in _OBJECT_STATES) for _, pool in trend.readings)
    # A pool that destroys may have been full between two readings.
    could_hold = size + trend.increase("destroyed") + trend.config["reserved"]
    if trend.pool["keys"] is None and (cap is None or could_hold < cap):
        return "borrowers wait though there is room, so create or a hook is slow"
    return None


def _is_overloaded(trend: Trend) -> bool:
    if trend.increase("shed", "passed_over"):
        return True
    unserved = _requests(trend) - trend.increase("borrowed")
    if unserved >= max(_FEWEST_UNSERVED, _UNSERVED_SHARE * _requests(trend)):
        return True
    # A WorkerPool's tasks never time out, so a queue that has stopped growing can still be hours.
    many_tasks = bool(trend.worker_stats) and min(trend.waiting) > trend.now["active"]
    return many_tasks and _seconds_queued(trend) > _LONG_QUEUE


def _requests(trend: Trend) -> int:
    """Each one that came in the window has been served, has given up or is still waiting."""
    return max(trend.increase("borrowed", "waiting", *GAVE_UP), 0)


def _seconds_queued(trend: Trend) -> float:
    """How long the queue would take to empty; if nothing has ended, the least it would take."""
    return trend.waiting[-1] * trend.seconds / max(trend.increase("returned"), 1)


def _size_for_demand(trend: Trend) -> int:
    """The mean number in use if all were served, and twice its deviation for random arrivals."""
    if not trend.increase("returned"):
        return 0
    mean_hold = trend.total("hold_time") / trend.increase("returned")
    busy = max(_requests(trend) / trend.seconds * mean_hold, 0)
    return math.ceil(busy + 2 * math.sqrt(busy))


def _limit(trend: Trend) -> tuple[str | None, str]:
    """The option to raise, if the whole pool's demand says by how much, and the limit as text."""
    cap, per_key = trend.config["max_size"], trend.config["max_size_per_key"]
    if (keys := trend.pool["keys"]) and (keys[0]["active"] == per_key or cap is None):
        return None, f"max_size_per_key={per_key} (key {keys[0]['key']})"
    option = "max_workers" if trend.worker_stats else "max_size"
    return option if cap else None, f"{option}={cap}"


def _gave_up(trend: Trend) -> str:
    ways = [
        f"{count} {way}"
        for counter, way in _WAYS_TO_GIVE_UP.items()
        if (count := trend.increase(counter))
    ]
    return f"{trend.increase(*GAVE_UP)} gave up ({', '.join(ways)}), " if ways else ""


def _waiters(trend: Trend) -> str:
    if (tasks := trend.worker_stats) is None:
        return f"up to {max(trend.waiting)} waiting"
    text = f"{tasks['queued']} queued"
    if trend.increase("waiting") >= _FEWEST_UNSERVED:
        text += f" and growing by {amount(trend.rate('waiting'))}/s"
    if trend.increase("returned") and tasks["queued"]:
        text += f" ({duration(_seconds_queued(trend))} of work)"
    return text + (f", {tasks['waiting']} waiting to submit" if tasks["waiting"] else "")


def _demand(trend: Trend) -> str | None:
    if not trend.seconds:
        return None
    things = "tasks" if trend.worker_stats else "loans"
    asked, ended = amount(_requests(trend) / trend.seconds), amount(trend.rate("returned"))
    return f"{asked} {things}/s are asked for and {ended} end"
