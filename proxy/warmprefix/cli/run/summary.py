"""What `run` says once the command has ended."""

import shlex
import textwrap
import time
from collections.abc import Iterator

from warmprefix.cli.report.findings import healed_lines, loss_lines
from warmprefix.cli.report.text import brief_lines, requests_and_pings
from warmprefix.cli.run.destinations import Destinations
from warmprefix.reports.causes import causes
from warmprefix.reports.figures import Document
from warmprefix.reports.parameters import selection_of
from warmprefix.reports.summary import summary
from warmprefix.store.ledger import Ledger
from warmprefix.store.ledger.protocol import Paging

_MAX_CAUSES = 3
_WIDTH = 100
_REASONS = (
    "It made no model call, or its tests replay recorded ones.",
    "Its code or its own settings name a base URL, as Codex's do.",
    "It calls Azure, Bedrock, Vertex, Gemini or OpenRouter through a client of their own.",
    "It runs in a container, or under tox or sudo, which drop the variables.",
    "It left the work to a process that was already running, or that outlived it.",
)


async def closing_lines(ledger: Ledger, destinations: Destinations) -> list[str]:
    """`ledger` holds this run's records alone."""
    now = time.time()
    selection = await selection_of({"since": "all"}, ledger, now)
    report = await summary(ledger, selection, now)
    if not report["requests"]:
        return [*_nothing_came(destinations)]
    report["causes"] = await causes(ledger, selection, Paging(_MAX_CAUSES))
    return [*_figures(report), *_further(report, destinations)]


def _figures(report: Document) -> Iterator[str]:
    yield f"warmprefix: {requests_and_pings(report)}"
    yield from brief_lines(report)
    losses = [it for it in report["causes"]["items"] if it["lost_tokens"] or it["lost_usd"]]
    if losses:
        yield "Fix this first"
    for item in losses:
        yield from loss_lines(item)
        yield from textwrap.wrap(
            item["advice"] or "", _WIDTH, initial_indent="    ", subsequent_indent="    "
        )
    if report["causes"]["healed"]:
        yield "Healed by the proxy"
    for item in report["causes"]["healed"][:_MAX_CAUSES]:
        yield from healed_lines(item)


def _further(report: Document, destinations: Destinations) -> Iterator[str]:
    settings = destinations.settings
    if destinations.chained:
        yield "A variable pointed at another warmprefix, which has its own record of its requests."
    words = ["warmprefix", "report", "--since", report["since"][:16]]
    if settings.redis:
        words += ["--redis", "URL"]
    elif settings.data_dir:
        words += ["--data-dir", str(settings.data_folder)]
    yield f"More: {shlex.join(words)}"
    if settings.capture:
        check = shlex.join(["warmprefix", "check", settings.capture])
        yield f"The capture holds prompts in plain text. To find their lines: {check}"


def _nothing_came(destinations: Destinations) -> Iterator[str]:
    settings = destinations.settings
    yield "warmprefix: warning: no request came through the proxy. The likely reasons:"
    if settings.tokens or settings.tenants:
        yield "  It sent none of the tokens that your settings ask of clients."
    yield from (f"  {reason}" for reason in _REASONS)
    given = ", ".join(destinations.upstreams) or "no base URL"
    yield from textwrap.wrap(f"The command was given {given}.", _WIDTH)
