"""Puts a diagnosis into the record's words."""

from warmprefix.advice import CAUSE_ADVICE
from warmprefix.cache.finding import Finding
from warmprefix.prompt.elements import Place
from warmprefix.prompt.model import Prompt
from warmprefix.record import Change
from warmprefix.settings import Settings
from warmprefix.stabilise.draft import Draft
from warmprefix.stabilise.move_sections import obstacle_to_moving

_TOOL_CAUSES = ("tool_order", "tool_schema_order", "tools_changed")
_TEXT_CAUSES = ("clock", "volatile_id", "memory_changed", "section_changed")


def _where(prompt: Prompt, finding: Finding) -> str:
    if isinstance(finding.at, str):
        return finding.at
    place: Place | None = "tools" if finding.cause in _TOOL_CAUSES else None
    if (
        finding.is_removal
        and prompt.grammar.system_field
        and finding.at == prompt.history_field_start
    ):
        place = place or "system"
    return prompt.where(finding.at, place)


def change_of(
    finding: Finding, client: Prompt, draft: Draft, lost_tokens: int, *, healed: bool
) -> Change:
    fixed_by = finding.fixed_by
    if draft.rules.binds_thinking:
        if fixed_by and draft.mode != "observe":
            draft.notes.append("nothing was repaired: this model binds thinking to its prefix")
        fixed_by = None
    elif healed:
        fixed_by = fixed_by or draft.mode
    elif fixed_by == "reorder" and finding.cause in _TEXT_CAUSES:
        unedited = Draft(client, draft.mode, draft.rules, may_mark=not draft.rules.markers_opt_in)
        fixed_by = None if obstacle_to_moving(unedited) else fixed_by
    return Change(
        cause=finding.cause,
        where=_where(client, finding),
        line=None if finding.line is None else finding.line + 1,
        lost_tokens=lost_tokens,
        fixed_by=fixed_by,
        healed=healed,
        section=finding.section or None,
        advice=CAUSE_ADVICE[finding.cause],
    )


def refusal_of(change: Change | None, settings: Settings) -> str | None:
    if settings.on_change != "reject" or not change:
        return None
    if change.healed or change.cause in settings.allow_changes:
        return None
    place = change.where if change.line is None else f"{change.where}, line {change.line}"
    return f"this prompt breaks the cache: {change.cause} at {place}. {change.advice}"
