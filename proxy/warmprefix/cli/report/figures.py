"""Figures as text. One that is not known says so."""

UNKNOWN = "unknown"


def number(value: int | None) -> str:
    return UNKNOWN if value is None else f"{value:,}"


def percent(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.1%}"


def milliseconds(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f} ms"


def minute(iso: str) -> str:
    return iso[:16].replace("T", " ")


def dollars(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    size = abs(value)
    places = 2 if size >= 0.1 or size == 0 else 4 if size >= 0.001 else 6
    return f"{'-' if value < 0 else ''}${size:,.{places}f}"
