"""Compares a request with its predecessor, or else with its application, and learns from it."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec

from warmprefix.cache.compare import shared_weight
from warmprefix.cache.diagnose import recent_system_prompts as recents
from warmprefix.cache.diagnose.differences import differences, further_in_system
from warmprefix.cache.diagnose.finding import TEXT_CAUSES, Finding
from warmprefix.cache.diagnose.learned_sections import LearnedSections
from warmprefix.cache.diagnose.setting_changes import settings_finding
from warmprefix.cache.diagnose.volatility import volatile_sections
from warmprefix.cache.predict.breakpoints import rules_in_force
from warmprefix.cache.recognise.predecessor import Predecessor
from warmprefix.pipeline.aliases import is_laid_out_alike
from warmprefix.pipeline.read import Request
from warmprefix.pipeline.recall import Recalled
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.segment import total_weight
from warmprefix.prompt.sketch import Sketch, sketch_of, unpack_sketch
from warmprefix.record import Cause, Mode


class Difference(msgspec.Struct, frozen=True, gc=False):
    finding: Finding
    # The request that it differs from.
    request: str | None
    earlier: Sketch
    # How much of that request lay behind the difference.
    lost_weight: int
    # The elements before this one are the very messages that it had.
    kept_until: int


class Comparison(msgspec.Struct, frozen=True, gc=False):
    # The application's, with what this request has taught.
    learned: LearnedSections
    # When the request that shared this one's opening was sent, if one was just seen to.
    opening_shared_at: float | None = None
    # In the prompt's order, and one of each cause.
    differences: tuple[Difference, ...] = ()
    # Of a new conversation: the application's, with this one's added.
    recent: recents.RecentSystemPrompts | None = None


def with_predecessor(
    request: Request, recalled: Recalled, mode: Mode, predecessor: Predecessor, *, may_mark: bool
) -> Comparison:
    prompt, turn = request.prompt, predecessor.turn
    old = None if predecessor.is_exact else predecessor.client
    if old is None:
        return Comparison(recalled.learned)
    if (alias := request.alias) and not (
        old.model != prompt.model
        or is_laid_out_alike(request.call, request.policy, alias, turn.taken_for or alias.name)
    ):
        return Comparison(recalled.learned)
    new, rules = sketch_of(prompt), rules_in_force(request.model_rules, prompt)
    if may_mark:
        # Our markers go ahead of text that passes, so the provider's own hides no history.
        rules = replace(rules, implicit_breakpoint=False)
    if not (found := [*differences(predecessor, new, prompt, rules)]):
        return Comparison(recalled.learned)
    learned, findings = recalled.learned.copy(), [finding for finding, _, _ in found]
    shared_at = turn.time if _learn_opening(learned, new, findings[0]) else None
    within_turn = not any(each.role == "user" for each in new.segments[predecessor.position :])
    requests = recalled.count(request.keys.requests) if mode == "reorder" else None
    findings = _learn_sections(request, learned, old, new, findings, requests, within_turn)
    kept_until = predecessor.kept_until(prompt)
    each = (
        Difference(finding, turn.request, earlier, lost, kept_until)
        for finding, (_, earlier, lost) in zip(findings, found, strict=True)
    )
    return Comparison(learned, shared_at, _one_of_each_cause(each))


def _one_of_each_cause(found: Iterable[Difference]) -> tuple[Difference, ...]:
    firsts: dict[Cause, Difference] = {}
    for difference in found:
        firsts.setdefault(difference.finding.cause, difference)
    return (*firsts.values(),)


def with_application(request: Request, recalled: Recalled, mode: Mode) -> Comparison:
    """One-shot requests have no predecessor, yet a clock on top ruins them too."""
    call, prompt, earlier = request.call, request.prompt, recalled.recent
    digest, whole, finding = recents.head_digest(prompt), recents.long_prompt_digest(prompt), None
    if earlier is None:
        first = recents.RecentSystemPrompts(call.id, call.now, b"", b"", [digest], whole=whole)
        return Comparison(recalled.learned, recent=first)
    if digest != earlier.recent[0]:
        old, new = unpack_sketch(earlier.client), sketch_of(prompt)
        finding = recents.drift_of(earlier, old, new, prompt, digest)
    recent = earlier.after(call.id, call.now, digest, whole, finding.cause if finding else "")
    if finding is None:
        split = _split_by_setting(prompt, earlier) if whole and whole == earlier.whole else ()
        return Comparison(recalled.learned, None, split, recent)
    learned, found = recalled.learned.copy(), list[Difference]()
    shared_at = earlier.time if _learn_opening(learned, new, finding) else None
    findings = [finding, *further_in_system(old, new, finding)]
    # Unless something differs every time, this may be a release.
    if steady := {it.cause for it in findings if recents.differs_every_time(earlier, it)}:
        requests = recalled.count(request.keys.requests) if mode == "reorder" else None
        rules = rules_in_force(request.model_rules, prompt)
        for each in _learn_sections(request, learned, old, new, findings, requests, None):
            if lost := recents.weight_lost(old, new, each, prompt, rules):
                found.append(Difference(each, earlier.request, old, lost, prompt.preamble_end))
        found = found if any(it.finding.cause in steady for it in found) else []
    return Comparison(learned, shared_at, _one_of_each_cause(found), recent)


def _split_by_setting(
    prompt: Prompt, earlier: recents.RecentSystemPrompts
) -> tuple[Difference, ...]:
    """The same long prompt has come again, perhaps with another schema or key."""
    head, new = unpack_sketch(earlier.client), sketch_of(prompt)
    if head.model != new.model or (finding := settings_finding(head, new, prompt)) is None:
        return ()
    old = msgspec.structs.replace(new, settings=head.settings)
    lost = old.weight - shared_weight(old, new, prompt.grammar)
    return (Difference(finding, earlier.request, old, lost, prompt.preamble_end),)


def _learn_opening(learned: LearnedSections, new: Sketch, finding: Finding) -> bool:
    """Notes how much of a system text stays the same ahead of a change, if any does."""
    index, line = finding.at, finding.line
    if finding.cause not in TEXT_CAUSES or finding.fixed_by or not isinstance(index, int):
        return False
    if index >= new.head_end or not line or not (outline := new.outlines.get(index)):
        return False
    # The whole section may change next time, so the opening stops ahead of it.
    volatile = (s for s in outline.around(line) if s.is_memory or s.is_generated)
    lines = min((section.start for section in volatile), default=line)
    learned.observe_opening(index - new.tools_end, outline, lines)
    return True


def _learn_sections(
    request: Request,
    learned: LearnedSections,
    old: Sketch,
    new: Sketch,
    findings: list[Finding],
    requests: int | None,
    within_turn: bool | None,
) -> list[Finding]:
    """Adds to the findings which sections would have to move.

    `requests` is the application's count, which only `reorder` keeps, and only `reorder` learns.
    `within_turn` is None between two conversations.
    """
    # A shuffle or a nonce may hide a change further down.
    is_in_text = any(each.cause in TEXT_CAUSES for each in findings)
    if (requests is None and not is_in_text) or all(each.is_sound for each in findings):
        return findings
    is_same = within_turn is not None
    units, is_enough, is_partial = volatile_sections(old, new, same_conversation=is_same)
    if is_partial:
        findings = [replace(each, is_partial=True) for each in findings]
    if requests is not None:
        history = 0 if within_turn is None else total_weight(new.history)
        whole_blocks = request.model_rules.matching == "breakpoint"
        learned.observe_all(units, requests, history, within_turn, whole_blocks=whole_blocks)
    volatile, outlined = tuple(unit.key for unit in units), {*new.outlines, *old.outlines}
    return [
        replace(each, fixed_by=each.fixed_by or "reorder", volatile=volatile)
        if is_enough and each.cause in TEXT_CAUSES and each.at in outlined
        else each
        for each in findings
    ]
