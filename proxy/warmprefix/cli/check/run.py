"""One check: read, plan, count and print."""

from collections.abc import Iterator

from warmprefix.cli.check.gate import Gate
from warmprefix.cli.check.report import MODES, Report
from warmprefix.cli.terminal import Terminal
from warmprefix.dry_run.runner import Answered, DryRun, Lane
from warmprefix.dry_run.tally import Tally, has_failed
from warmprefix.logs import Entry, LogFiles, OtherEndpoint, Problem, in_time_order
from warmprefix.measures import stakes
from warmprefix.settings import Settings
from warmprefix.telemetry.log import record_line
from warmprefix.words import counted

# Past this many the file is of some other kind, and more names would only bury the result.
MAX_NAMED_PROBLEMS = 100
_UNANALYSED = {
    "unknown_shape": "its messages or tools are not in the shape of any known API",
    "invalid_json": "its body is not valid JSON",
    "too_deep": "nested too deeply",
    "too_many_segments": "too many messages",
}


class Run:
    """Prints a report, or the chosen mode's records, or leaves all printing to the gate."""

    def __init__(
        self, settings: Settings, files: LogFiles, terminal: Terminal, gate: Gate, limit: int
    ) -> None:
        report = Report(terminal, limit) if gate.output == "text" else None
        own = Lane(settings.mode, follows_apps=any(it.mode for it in settings.apps.values()))
        self._shown = own._replace(takes_cached_counts=gate.output == "json")
        self._gate = gate
        self._files = files
        self._terminal = terminal
        self._report = report
        measured = [*map(Lane, MODES)] if report else [] if gate.min_reuse is None else [own]
        self._dry_run = DryRun(settings, list(dict.fromkeys([self._shown, *measured])))
        self._last_problem: Problem | None = None
        self.tally = Tally()
        # The requests that the gate is to measure.
        self.sound: list[Entry] = []

    async def run(self) -> None:
        async for answered in self._dry_run.answers(in_time_order(self._entries())):
            self._take(answered)
            self._terminal.progress(self.tally.requests)
            if self._terminal.is_closed and not self._gate.flag:
                return
        self._warn_of_gaps()
        if self._report and self.tally.requests:
            self._report.summarise(self.tally, self._dry_run.untimed)

    def _entries(self) -> Iterator[Entry]:
        for item in self._files:
            if isinstance(item, Problem):
                self._name(item)
            elif isinstance(item, OtherEndpoint):
                self.tally.other_endpoints += 1
            elif item.gap:
                self.tally.gaps[item.gap] += 1
            else:
                yield item
        self.tally.unfinished = len(self._files.unfinished)
        self.tally.unknown_files = len(self._files.skipped)

    def _take(self, request: Answered) -> None:
        plan, record = request.plans[self._shown], request.record(self._shown)
        if plan.stages is None:
            reason = _UNANALYSED.get(record.unanalysed or "", f"not analysed ({record.unanalysed})")
            self._name(Problem(request.entry.origin, reason))
            return
        self.tally.add(request, plan.stages)
        for change, tokens in stakes(record):
            self.tally.add_change(change, tokens)
        if self._gate.is_by_application and not has_failed(request.entry):
            self.sound.append(request.entry)
        if self._report:
            self._report.add(request.entry, record)
        elif self._gate.output == "json":
            self._terminal.print(record_line(record))

    def _name(self, problem: Problem) -> None:
        # One line can hold many values that are all wrong in the same way.
        on_its_line = problem._replace(origin=problem.origin._replace(item=1))
        if on_its_line == self._last_problem:
            return
        self._last_problem = on_its_line
        self.tally.bad += 1
        if self.tally.bad <= MAX_NAMED_PROBLEMS:
            self._terminal.warn(f"{problem.origin}: {problem.reason}")

    def _warn_of_gaps(self) -> None:
        tally, warn = self.tally, self._terminal.warn
        if tally.bad > MAX_NAMED_PROBLEMS:
            warn(f"and {counted(tally.bad - MAX_NAMED_PROBLEMS, 'more bad line')}")
        for name in self._files.unfinished:
            warn(f"{name} ends in a half-written line, which was not read")
        if tally.gaps:
            warn(
                f"not checked: {', '.join(tally.named_gaps)}; `warmprefix audit` reads their counts"
            )
        if skipped := self._files.skipped:
            warn(
                f"skipped {counted(len(skipped), 'file')} in no known format, such as {skipped[0]}"
            )
        if repeats := self._files.repeats:
            warn(f"skipped {counted(repeats, 'request')} that had been read already")
        if tally.other_endpoints:
            warn(f"skipped {counted(tally.other_endpoints, 'request')} to other endpoints")
        if late := self._dry_run.out_of_order:
            warn(f"{counted(late, 'request')} stood far out of order; sort the file, oldest first")
