"""Section rules for prompt layouts that are known in advance."""

from warmprefix.settings.sections import NonceRule, SectionRule

PRESETS: dict[str, tuple[SectionRule, ...]] = {
    "mantle": (
        SectionRule(heading="## Rules", tier="deploy"),
        SectionRule(heading="## Text Response Rules", tier="episode"),
        SectionRule(heading="## Voice Response Rules", tier="episode"),
        # Their text is as stable as their neighbours', but only a turn's first call has them.
        SectionRule(heading="## Tool-Call Acknowledgement", tier="episode", move=True),
        SectionRule(heading="## Acknowledgement Examples", tier="episode", move=True),
        SectionRule(heading="## Framework Lifecycle Tools", tier="episode"),
        SectionRule(heading="## Out-of-scope handling", tier="episode"),
        SectionRule(line=r"^Current date and time: ", tier="clock"),
        SectionRule(heading="### Project Memory", tier="memory"),
        SectionRule(heading="## Active Skill", tier="turn"),
        SectionRule(heading="## Routing", tier="turn"),
        SectionRule(heading="## Interrupted tasks", tier="turn"),
        SectionRule(heading="## Paused ordered blocks", tier="turn"),
        SectionRule(heading="## Pending tool confirmation", tier="turn"),
    ),
    "worksmith": (
        SectionRule(tag="SKILLS-LOADED", tier="episode", move=False),
        SectionRule(opening="Relevant memory for this turn:", tier="memory", frozen=True),
    ),
}

KNOWN_NONCES = (
    NonceRule(name="claude_code_billing", line=r"^x-anthropic-billing-header:.*?\bcch=(\w+)"),
    NonceRule(
        name="claude_code_build",
        line=r"^x-anthropic-billing-header:.*?\bcc_version=\d+\.\d+\.\d+\.(\w+)",
    ),
)
