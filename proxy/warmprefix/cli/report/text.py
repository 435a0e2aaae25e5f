"""The report for a person to read."""

from collections.abc import Iterator

from warmprefix.cli.report.figures import UNKNOWN, dollars, milliseconds, minute, number, percent
from warmprefix.cli.report.findings import finding_lines, healed_lines
from warmprefix.cli.report.holdout import holdout_lines
from warmprefix.cli.report.releases import release_lines
from warmprefix.cli.report.won_back import won_back_lines
from warmprefix.reports.figures import Document
from warmprefix.settings.errors import escaped
from warmprefix.words import counted

_MAX_LISTED = 5
_UNNAMED = "an unnamed app"


def text(report: Document) -> str:
    return "".join(f"{escaped(line)}\n" for line in _lines(report))


def _lines(report: Document) -> Iterator[str]:
    window = f"from {minute(report['since'])} to {minute(report['until'])} UTC"
    if report["ledger"]["empty"]:
        yield "The ledger holds no requests yet."
        return
    if not (report["requests"] or report["pings"]):
        yield f"No requests match {window}. Try --since all."
        return
    yield f"{requests_and_pings(report)} {window}"
    yield ""
    yield from (f"  {name:<13}{figures}" for name, figures in _overview(report))
    causes, unreported = report["causes"], report["unreported"]["upstreams"]
    warnings = [item for item in report["calibration"]["items"] if item["warning"]]
    for title, items, describe in (
        ("Applications", report["spend"]["apps"], _app),
        ("Releases", report["releases"]["items"], release_lines),
        ("Failures", report["failures"], _failure),
        ("Fix this first", causes["items"], finding_lines),
        ("Healed by the proxy", causes["healed"], healed_lines),
        ("No cached count", unreported, _unreported),
        ("No price", report["coverage"]["unpriced"], _unpriced),
        ("Calibration warnings", warnings, _warning),
    ):
        if items:
            yield from ("", title)
        for item in items[:_MAX_LISTED]:
            yield from describe(item)
        if len(items) > _MAX_LISTED:
            yield "  More are in --json and on the dashboard."
    yield from won_back_lines(report["won_back"])
    yield from holdout_lines(report["holdout"])


def requests_and_pings(report: Document) -> str:
    pings = f" and {counted(report['pings'], 'ping')}" if report["pings"] else ""
    return counted(report["requests"], "request") + pings


def brief_lines(report: Document) -> Iterator[str]:
    """The money, reuse and failures of a summary that has no period before it."""
    yield f"  Cost   {dollars(report['cost_usd'])}{scope_of(report, 'cost')}"
    yield f"  Saved  {_saved(report)}"
    yield f"  Lost   {dollars(report['lost_usd'])}{scope_of(report, 'savings')}"
    yield f"  Reuse  {_reuse(report)}"
    for title, items, describe in (
        ("Failures", report["failures"], _failure),
        ("No cached count", report["unreported"]["upstreams"], _unreported),
        ("No price", report["coverage"]["unpriced"], _unpriced),
    ):
        if items:
            yield title
        for item in items[:_MAX_LISTED]:
            yield from describe(item)


def _overview(report: Document) -> Iterator[tuple[str, str]]:
    before = (report["spend"]["previous"] or {}).get("cost_usd")
    earlier = "" if before is None else f", after {dollars(before)} in the period before"
    yield "Cost", dollars(report["cost_usd"]) + earlier + scope_of(report, "cost")
    if rise := report["spend"]["rise"]:
        when = f"from about {minute(rise['since'])}" if rise["since"] else "from the start"
        yield "Rise", f"{rise['app'] or _UNNAMED} added {dollars(rise['usd'])}, {when}"
    yield "Saved", _saved(report)
    stopped = report["causes"]["stopped_usd"]
    over = f", of which {dollars(stopped)} by causes that have stopped" if stopped else ""
    yield "Lost", dollars(report["lost_usd"]) + over + scope_of(report, "savings")
    errors = report["errors"]
    yield "Failed", f"{errors:,}, or {percent(errors / report['requests'])}" if errors else "none"
    yield "Reuse", _reuse(report)
    yield "Gap", f"{percent(report['prediction_error'])} between predicted and reported"
    tokens = (
        f"{name.replace('_', ' ')} {number(report[f'{name}_tokens'])}"
        for name in ("input", "cached", "cache_write", "output")
    )
    yield "Tokens", ", ".join(tokens)
    waits = report["first_token"]
    means = (f"{name} {milliseconds(waits[name]['mean_ms'])}" for name in ("hit", "miss"))
    yield "First token", ", ".join(means)


def _saved(report: Document) -> str:
    by_proxy, scope = report["proxy_saved_usd"], scope_of(report, "savings")
    means_used = "edits and pings, net" if report["pings"] else "edits"
    owed = "" if by_proxy is None else f", of which {dollars(by_proxy)} by the proxy's {means_used}"
    return dollars(report["saved_usd"]) + owed + scope


def _reuse(report: Document) -> str:
    reuse = report["reuse"]
    shares = (f"{name} {percent(reuse[name])}" for name in ("reported", "predicted", "shared"))
    return ", ".join(shares) + scope_of(report, "reuse")


def scope_of(report: Document, figure: str) -> str:
    replies, covered = report["coverage"]["replies"], report["coverage"][figure]
    if covered["requests"] in (0, replies):
        return ""
    of_input = f"{percent(covered['share'])} of the input"
    return f" (known for {covered['requests']:,} of {replies:,} replies, {of_input})"


def _app(item: Document) -> Iterator[str]:
    before = (item["previous"] or {}).get("cost_usd")
    earlier = "" if before is None else f" (before: {dollars(before)})"
    failed = f", {item['errors']:,} failed" if item["errors"] else ""
    yield (
        f"  {item['app'] or _UNNAMED}: cost {dollars(item['cost_usd'])}{earlier},"
        f" lost {dollars(item['lost_usd'])}, reuse {percent(item['reuse'])}{failed}"
    ) + scope_of(item, "savings")


def _failure(item: Document) -> Iterator[str]:
    kind = " ".join(str(it) for it in (item["status"], item["error"]) if it) or "no reply"
    apps = f", in {', '.join(item['apps'])}" if item["apps"] else ""
    yield f"  {kind}: {counted(item['requests'], 'request')}{apps}"


def _unpriced(item: Document) -> Iterator[str]:
    yield f"  {', '.join(item['models']) or UNKNOWN}: {counted(item['requests'], 'request')}"
    yield f"    {item['advice'] or item['reason']}"


def _unreported(item: Document) -> Iterator[str]:
    yield f"  {item['upstream']}: {counted(item['requests'], 'request')}, {percent(item['share'])}"
    yield f"    {item['advice']}"


def _warning(item: Document) -> Iterator[str]:
    yield f"  {item['model'] or UNKNOWN} at {item['provider'] or item['upstream']}"
    yield f"    {item['warning']}"
    yield f"    {item['advice']}"
