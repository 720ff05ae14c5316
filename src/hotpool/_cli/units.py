"""Numbers in few characters."""


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for size, unit, least in ((3600, "h", 2), (60, "m", 2), (1, "s", 0.9995), (1e-3, "ms", 0.1)):
        if seconds >= size * least:
            return amount(seconds / size) + unit
    return "<0.1ms"


def amount(value: float | None) -> str:
    if value is None:
        return "-"
    for size, unit in ((1e6, "M"), (1e3, "k")):
        if value >= size:
            return amount(value / size) + unit
    return f"{value:.0f}" if value >= 9.95 or not value else f"{value:.1f}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"
