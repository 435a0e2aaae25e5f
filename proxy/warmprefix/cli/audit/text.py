"""An audit's answer, on one screen."""

from collections.abc import Iterator
from textwrap import wrap

from warmprefix.audit.estimates import LEAST_SHARE
from warmprefix.cli.report.figures import UNKNOWN, dollars, number, percent
from warmprefix.cli.report.findings import place_of
from warmprefix.cli.report.text import scope_of
from warmprefix.reports.figures import Document
from warmprefix.words import counted

_WIDTH, _INDENT, _MAX_LOSSES = 100, 13, 4
_FEATURES = {
    "repair": "repair, the default mode",
    "reorder": "--mode reorder, which moves text and can change answers",
    "longer_lifetime": "the longer lifetime for a client's own markers (--lengthen-markers)",
    "keep_warm": "keep-warm pings, net of their cost (--keep-warm)",
}
_GAPS = {
    "absent": "no prompt",
    "truncated": "a truncated prompt",
    "redacted": "a redacted prompt",
    "partial": "only part of the prompt",
}


def lines(audit: Document) -> Iterator[str]:
    logs = audit["logs"]
    files = f"{counted(sum(logs['formats'].values()), 'file')} ({', '.join(logs['formats'])})"
    days = dict.fromkeys(logs[end][:10] for end in ("first", "last") if logs[end])
    when = f", {' to '.join(days)}" if days else ""
    yield from wrap(f"{counted(audit['requests'], 'request')} in {files}{when}", _WIDTH)
    yield ""
    yield from _totals(audit)
    yield from _losses(audit["causes"])
    yield from _estimates(audit)
    yield ""
    yield from wrap(" ".join(_limits(audit)), _WIDTH, break_on_hyphens=False)


def _row(figure: str, text: str) -> list[str]:
    first, rest = f"{figure:>{_INDENT - 2}}  ", " " * _INDENT
    return wrap(text, _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _totals(audit: Document) -> Iterator[str]:
    cost, lost, reuse = audit["cost_usd"], audit["lost_usd"], audit["reuse"]["reported"]
    if audit["input_tokens"] is None:
        yield from _row(dollars(audit["estimates"]["cost_usd"]), "for the prompts, as estimated")
        return
    yield from _row(dollars(cost), "spent" + scope_of(audit, "cost"))
    read = f"of {number(audit['input_tokens'])} input tokens" if reuse is not None else "share"
    yield from _row(percent(reuse), f"{read} read from cache" + scope_of(audit, "reuse"))
    if audit["logs"]["unlinked"] == audit["requests"]:
        lost = None
    share = f", or {lost / cost:.0%} of the spend" if lost and cost else ""
    scope = "" if lost is None else scope_of(audit, "savings")
    yield from _row(dollars(lost), f"lost to cache misses{share}{scope}")


def _losses(causes: Document) -> Iterator[str]:
    items = [it for it in causes["items"] if it["lost_tokens"]]
    items.sort(key=lambda it: (-(it["lost_usd"] or 0), -it["lost_tokens"]))
    if items:
        yield from ("", "What was lost, and its fix")
    for item in items[:_MAX_LOSSES]:
        size = f"{number(item['lost_tokens'])} tokens in {counted(item['requests'], 'request')}"
        since = f", from release {item['began_in']} on" if item["began_in"] else ""
        yield from _row(dollars(item["lost_usd"]), f"{place_of(item)}{since}: {size}")
        yield from _row("", item["advice"] or "")
    if rest := items[_MAX_LOSSES:]:
        known = [it["lost_usd"] for it in rest if it["lost_usd"] is not None]
        figure = dollars(sum(known) if known else None)
        yield from _row(figure, f"{counted(len(rest), 'smaller finding')}; see --serve or --json")


def _estimates(audit: Document) -> Iterator[str]:
    estimates = audit["estimates"]
    known = {name: it for name in _FEATURES if (it := estimates[name])["saved_usd"] is not None}
    if not known:
        return
    yield from ("", "What the proxy would have saved (estimates)")
    if "repair" not in known:
        yield from _row(UNKNOWN, "repair and reorder, which need the prompts")
    for name, estimate in known.items():
        more = " more with" if "repair" in known and name != "repair" else " with"
        part = estimate["requests"] < audit["requests"] - audit["errors"]
        scope = f", on {counted(estimate['requests'], 'request')}" if part else ""
        yield from _row(dollars(estimate["saved_usd"]), f"{more} {_FEATURES[name]}{scope}".strip())
    yield ""
    if estimates["command"]:
        yield f"To get it: {estimates['command']}"
    elif _hidden_usd(audit) > LEAST_SHARE * (audit["cost_usd"] or 0):
        yield "Only the prompts can show whether a change can be mended: warmprefix run -- COMMAND"
    elif _has_blind_spot(audit):
        yield "These logs show little to win, but they cannot show every miss."
    else:
        yield "There is little for the proxy to win."


def _has_blind_spot(audit: Document) -> bool:
    """What was not read, or has no price, may hold the loss."""
    logs, replies = audit["logs"], audit["requests"] - audit["errors"]
    is_unread = logs["gaps"] or logs["bad_lines"] or logs["unknown_files"]
    is_unpriced = audit["estimates"]["repair"]["requests"] < replies
    return bool(is_unread or is_unpriced or logs["untimed"] == audit["requests"])


def _hidden_usd(audit: Document) -> float:
    """What was lost to changes in prompts that the logs do not hold."""
    items = audit["causes"]["items"]
    return sum(it["lost_usd"] or 0 for it in items if it["cause"] == "prompt_changed")


def _limits(audit: Document) -> Iterator[str]:
    logs, estimates = audit["logs"], audit["estimates"]
    yield "Dollars are at list prices, and a subscription is not billed that way."
    command = estimates["command"] or ""
    if "--keep-warm" in command:
        yield "A subscription is never pinged."
    if "--keep-warm" in command and (estimates["longer_lifetime"]["saved_usd"] or 0) > 0:
        yield "Pings and the longer lifetime win back the same losses, so do not add them up."
    if gaps := [f"{_GAPS[gap]} for {counted(n, 'request')}" for gap, n in logs["gaps"].items()]:
        yield f"The logs have {', '.join(gaps)}, so only counts and times were judged there."
    if logs["unlinked"]:
        unlinked = counted(logs["unlinked"], "request")
        yield f"Nothing ties {unlinked} to an earlier one, so misses there cannot be seen."
    if logs["untimed"]:
        yield f"Expiry cannot be seen in {counted(logs['untimed'], 'request')} without a time."
    if logs["out_of_order"]:
        yield f"{counted(logs['out_of_order'], 'request')} stood far out of order; sort the file."
    for item in audit["coverage"]["unpriced"][:1]:
        models = f" ({', '.join(item['models'])})" if item["models"] else ""
        yield f"There is no cost for {counted(item['requests'], 'request')}{models}."
        yield "The log has no counts for them." if item["reason"] == "no_usage" else item["advice"]
    unread = {"bad line": logs["bad_lines"], "unknown file": logs["unknown_files"]}
    if skipped := [counted(count, what) for what, count in unread.items() if count]:
        yield f"Left out: {' and '.join(skipped)}."
