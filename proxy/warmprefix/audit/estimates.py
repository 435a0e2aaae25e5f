"""What each of the proxy's features would have saved, and which are worth turning on."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, get_args

from warmprefix.reports.figures import Document, usd

# The others are on top of `repair`, which is the default.
Feature = Literal["repair", "reorder", "longer_lifetime", "keep_warm"]
# A smaller gain is not worth running a proxy for, or adding a flag to one.
LEAST_SHARE = 0.02
# Pings cost well under this share of a bill, and each reserves a whole write.
_BUDGET_SHARE, _LEAST_BUDGET_USD = 0.2, 5
_USUAL_URLS = {
    "anthropic": "https://api.anthropic.com/v1",
    "openai": "https://api.openai.com/v1",
}


@dataclass(slots=True)
class Estimates:
    saved_usd: dict[Feature, float] = field(default_factory=dict)
    # How many requests each could be judged on.
    requests: Counter[Feature] = field(default_factory=Counter)
    # What the requests cost by day, as logged or else as predicted.
    daily_usd: dict[str, float] = field(default_factory=dict)
    profile_usd: dict[str, float] = field(default_factory=dict)

    def add_cost(self, time: str, profile: str, cost_usd: float) -> None:
        day = time[:10]
        self.daily_usd[day] = self.daily_usd.get(day, 0) + cost_usd
        self.profile_usd[profile] = self.profile_usd.get(profile, 0) + cost_usd

    def add(self, feature: Feature, saved_usd: float | None) -> None:
        if saved_usd is not None:
            self.saved_usd[feature] = self.saved_usd.get(feature, 0) + saved_usd
            self.requests[feature] += 1

    def document(self) -> Document:
        cost = sum(self.daily_usd.values())
        worthwhile = [it for it, saved in self.saved_usd.items() if saved > LEAST_SHARE * cost]
        # Both win back the same expiry, and the lifetime holds no prompt or key.
        saved = self.saved_usd.get
        if saved("keep_warm", 0) - max(saved("longer_lifetime", 0), 0) <= LEAST_SHARE * cost:
            worthwhile = [it for it in worthwhile if it != "keep_warm"]
        return {
            "cost_usd": usd(cost) if self.daily_usd else None,
            **{
                it: {"saved_usd": usd(self.saved_usd.get(it)), "requests": self.requests[it]}
                for it in get_args(Feature)
            },
            "command": self._command(worthwhile) if worthwhile else None,
        }

    def _command(self, features: list[Feature]) -> str:
        """It quotes nothing of the log."""
        profile = max(self.profile_usd, key=self.profile_usd.__getitem__)
        budget = max(_LEAST_BUDGET_USD, round(_BUDGET_SHARE * max(self.daily_usd.values())))
        flags: dict[Feature, str] = {
            "reorder": "--mode reorder",
            "longer_lifetime": "--lengthen-markers",
            "keep_warm": f"--keep-warm {budget}",
        }
        words = ["warmprefix serve"]
        if profile != "openrouter":
            words.append(f"--upstream {_USUAL_URLS.get(profile, 'YOUR_BASE_URL')}")
        return " ".join(words + [flag for feature, flag in flags.items() if feature in features])
