"""The report's lines for one finding, and for one change that was healed."""

from collections.abc import Iterator

from warmprefix.cli.report.figures import dollars, minute, number
from warmprefix.reports.figures import Document
from warmprefix.words import counted

_LEADS = {"client": "{}:", "possible_client": "If this is {}:", "setting": "{}:"}


def finding_lines(item: Document) -> Iterator[str]:
    yield from loss_lines(item, "" if item["live"] else " (stopped)")
    first, last = minute(item["first_seen"]), minute(item["last_seen"])
    since = counted(item["requests_since"], "request")
    yield f"    first seen {first}, last seen {last} UTC, with {since} since"
    if item["began_in"]:
        yield f"    began in release {item['began_in']}"
    if item["excerpt"]:
        yield f"    the line: {item['excerpt']}"
    if item["examples"]:
        sender = f", from {item['client']}" if item["client"] else ""
        yield f"    for example {item['examples'][0]['id']}{sender}"
    if item["live"]:
        yield f"    {item['advice'] or ''}"
        for remedy in item["remedies"]:
            yield f"    {_LEADS[remedy['kind']].format(remedy['name'])} {remedy['text']}"
            yield from (f"        {line}".rstrip() for line in (remedy["code"] or "").splitlines())


def loss_lines(item: Document, remark: str = "") -> Iterator[str]:
    yield f"  {place_of(item)}{remark}"
    yield f"    lost {_size(item['lost_usd'], item['lost_tokens'], item['requests'])}"


def healed_lines(item: Document) -> Iterator[str]:
    yield f"  {place_of(item)}"
    yield f"    kept {_size(item['saved_usd'], item['kept_tokens'], item['requests'])}"


def place_of(item: Document) -> str:
    parts = (
        (" in {}", item["app"]),
        (" at {}", item["where"]),
        (", line {}", item["line"]),
        (", under {}", item["section"]),
    )
    return f"{item['cause']}" + "".join(form.format(it) for form, it in parts if it is not None)


def _size(usd: float | None, tokens: int | None, requests: int) -> str:
    money = "" if usd is None else f"{dollars(usd)} and "
    return f"{money}{number(tokens)} tokens in {counted(requests, 'request')}"
