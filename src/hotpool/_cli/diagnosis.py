"""The rules behind the state that `top` shows for a pool, such as overloaded or leaking."""

from collections import Counter
from collections.abc import Iterator

from hotpool._cli.churn import find_churn
from hotpool._cli.findings import Finding, State
from hotpool._cli.shortage import explain_shortage, is_short
from hotpool._cli.trend import Trend
from hotpool._cli.units import duration

_CHECKS = ("activate", "validate_on_create", "validate_on_borrow")
_OVERDUE = 10  # times the p99 hold


def diagnose(trend: Trend) -> list[Finding]:
    """What is wrong and the evidence, worst first; or a healthy state with no evidence."""
    short = is_short(trend)
    findings = [*_back_end(trend, short), *_leaks(trend, short)]
    states = {state for state, _ in findings}
    if trend.pool["paused"]:
        findings.append((State.PAUSED, "borrowers are held back until resume()"))
    elif short and not states & {State.DOWN, State.LEAKING, State.SLOW}:
        findings.append(explain_shortage(trend))
    if State.DOWN not in states:
        findings += find_churn(trend)
    used = trend.now["created"] or trend.now["creating"] or trend.now["idle"] or trend.loans
    healthy = State.OK if used else State.UNUSED
    return sorted(findings, key=lambda finding: finding[0].rank) or [(healthy, "")]


def _back_end(trend: Trend, short: bool) -> Iterator[Finding]:
    now, error = trend.now, trend.pool["last_create_error"]
    failures, rejected = trend.increase("create_failures"), trend.destroyed_by(*_CHECKS)
    recent = f"in {duration(trend.seconds)}"
    # The error stays until a create succeeds, which a pool with enough objects may never try.
    if error and (failures or not now["idle"] + now["active"]):
        yield State.DOWN, f"create raised {error}"
    elif failures:
        yield State.FLAKY, f"{failures} creates failed {recent}, though the latest worked"
    elif rejected and trend.increase("created") and not trend.increase("borrowed"):
        yield State.DOWN, f"{rejected} objects failed activate or validate {recent}; none was lent"
    elif now["creating"] and trend.before["creating"] and not trend.increase("created"):
        usual = now["create_time"]["p99"]
        if trend.seconds > max(usual, 0.5):
            yield State.DOWN, f"create hangs: {now['creating']} under way, none ended {recent}"
    elif short and now["creating"] > now["active"] and trend.increase("created"):
        took = duration(trend.percentile("create_time", 0.5))
        yield State.SLOW, f"borrowers wait for create, which takes {took}"


def _leaks(trend: Trend, short: bool) -> Iterator[Finding]:
    usual = max(trend.now["hold_time"]["p99"], trend.percentile("hold_time", 0.99) or 0)
    limit = trend.config["leak_after"] or max(_OVERDUE * usual, 1 if short else 10)
    overdue = [loan for loan in trend.loans if loan["unused_time"] > limit]
    if abandoned := trend.destroyed_by("abandoned"):
        yield State.LEAKING, f"{abandoned} loans were taken back as abandoned; the log says whose"
    if not overdue:
        return
    site, _ = Counter(loan["borrow_site"] for loan in overdue).most_common(1)[0]
    where = f"; look at {short_site(site)}" if site else "; track_borrows=True would show where"
    evidence = f"{len(overdue)} of {len(trend.loans)} loans out for over {duration(limit)}{where}"
    to_blame = short and 2 * len(overdue) >= len(trend.loans)
    yield State.LEAKING if to_blame else State.LONG_LOAN, evidence


def short_site(site: str) -> str:
    """The file's folder and name are enough to find it."""
    return "/".join(site.split("/")[-2:])
