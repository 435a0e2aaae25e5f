"""`warmprefix audit`: what the cache's misses cost in logs that exist already."""

import asyncio
import json
import logging
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from warmprefix.audit.reading import Audit
from warmprefix.cli.audit.progress import progress_bar
from warmprefix.cli.audit.text import lines
from warmprefix.cli.options import pass_settings
from warmprefix.cli.terminal import Terminal
from warmprefix.logs import Entry, LogFiles, OtherEndpoint, Problem, usual_places
from warmprefix.providers.price_list import PriceList
from warmprefix.providers.prices import Prices
from warmprefix.reports.causes import causes
from warmprefix.reports.figures import Document
from warmprefix.reports.parameters import MAX_LIMIT, ParameterError, moment, selection_of
from warmprefix.reports.summary import summary
from warmprefix.settings import Settings
from warmprefix.store.ledger import Ledger, LedgerError
from warmprefix.store.ledger.protocol import Paging
from warmprefix.store.ledger.sqlite import FILE_NAME, SqliteLedger
from warmprefix.telemetry.log import configure_logging
from warmprefix.words import counted

# The answer has to fit a screen. All are counted.
_MAX_NAMED, _MAX_NAMED_FILES = 10, 3
_KEPT_DAYS = 100 * 365


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH...]")
@click.option(
    "--since",
    default="all",
    show_default=True,
    metavar="WHEN",
    help="An age such as 30d, or a date.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
@click.option(
    "--serve", "serves", is_flag=True, help="Then show it on the dashboard, until Ctrl-C."
)
@pass_settings(
    "preset",
    profile="Cache rules, else the log's own.",
    admin_port="Port of the dashboard.  [default: a free one]",
)
def audit(
    settings: Settings, paths: tuple[str, ...], since: str, as_json: bool, serves: bool
) -> None:
    """Say what cache misses cost in your logs, and what would win it back.

    PATH is a file or a folder of logs, in any known format. With none, the sessions of Claude Code,
    Codex and pi are read. Nothing is sent or changed.
    """
    configure_logging()
    logging.getLogger().setLevel(logging.ERROR)
    # Reading gives the event loop no turn, and the temporary ledger must be removed all the same.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    terminal, now = Terminal(), time.time()
    try:
        start = 0 if since.strip().lower() == "all" else moment("since", since.strip(), now)
        files = LogFiles(paths or _usual_paths(terminal), settings.limits.max_body_bytes)
        with TemporaryDirectory(prefix="warmprefix-audit-") as folder:
            run = _Run(settings, files, terminal, start, now)
            asyncio.run(run.run(Path(folder) / FILE_NAME, as_json=as_json, serves=serves))
    except ParameterError as error:
        raise click.UsageError(f"--{error}") from None
    except LedgerError as error:
        raise click.UsageError(f"the temporary ledger failed: {error}") from None
    except OSError as error:
        named = f"{error.filename}: " if error.filename else ""
        raise click.UsageError(f"{named}{error.strerror or error}") from None


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _usual_paths(terminal: Terminal) -> list[str]:
    found = []
    for agent, folders in usual_places().items():
        for folder in folders:
            absent = "" if folder.is_dir() else ", which is not there"
            terminal.warn(f"looking for {agent} in {folder}{absent}")
            found += [] if absent else [str(folder)]
    if not found:
        raise click.UsageError("no coding agent's sessions were found; name a file or a folder")
    return found


class _Run:
    def __init__(
        self, settings: Settings, files: LogFiles, terminal: Terminal, since: float, now: float
    ) -> None:
        self._settings, self._files, self._terminal = settings, files, terminal
        self._since, self._now = since, now
        self._problems: list[Problem] = []
        self._bad = self._other_endpoints = 0

    async def run(self, path: Path, *, as_json: bool, serves: bool) -> None:
        ledger, prices = SqliteLedger(path, _KEPT_DAYS), Prices(self._settings.prices, PriceList())
        audit = Audit(self._settings, prices, ledger, self._since, self._now)
        await ledger.start()
        try:
            with progress_bar(self._files, audit):
                await audit.run(self._entries())
            self._name_what_was_not_read()
            document = await self._document(ledger, audit)
            for line in json.dumps(document, indent=2).splitlines() if as_json else lines(document):
                self._terminal.print(line)
            if serves:
                # The web server takes a fifth of a second to import.
                from warmprefix.cli.audit.serving import serve_dashboard

                await serve_dashboard(self._settings, ledger, audit.latest, self._terminal)
        finally:
            await ledger.stop()

    def _entries(self) -> Iterator[Entry]:
        for found in self._files:
            if isinstance(found, Entry):
                yield found
            elif isinstance(found, OtherEndpoint):
                self._other_endpoints += 1
            else:
                self._bad += 1
                if self._bad <= _MAX_NAMED:
                    self._problems.append(found)

    def _name_what_was_not_read(self) -> None:
        warn, skipped = self._terminal.warn, self._files.skipped
        for problem in self._problems:
            warn(f"{problem.origin}: {problem.reason}")
        if self._bad > _MAX_NAMED:
            warn(f"and {counted(self._bad - _MAX_NAMED, 'more bad line')}")
        if skipped:
            more = ", and more" * (len(skipped) > _MAX_NAMED_FILES)
            names = ", ".join(skipped[:_MAX_NAMED_FILES])
            warn(f"{counted(len(skipped), 'file')} in no known format: {names}{more}")

    async def _document(self, ledger: Ledger, audit: Audit) -> Document:
        if ledger.state != "ok" or ledger.dropped:
            raise LedgerError(ledger.state, ledger.message or "it lost records")
        if not audit.judged:
            raise click.UsageError("no usable request was found")
        if (earlier := audit.seen.before_window) == audit.judged:
            raise click.UsageError(f"the logs' {counted(earlier, 'request')} came before --since")
        files, selection = self._files, await selection_of({}, ledger, audit.latest, "all")
        return await summary(ledger, selection, audit.latest) | {
            "base_url": None,
            "simulated": False,
            "causes": await causes(ledger, selection, Paging(MAX_LIMIT)),
            "estimates": audit.estimates.document(),
            "logs": {
                "formats": dict(files.formats),
                "unknown_files": len(files.skipped),
                "bad_lines": self._bad,
                "repeats": files.repeats,
                "other_endpoints": self._other_endpoints,
                **vars(audit.seen),
            },
        }
