"""Resolves a profile and a model's name to cache rules."""

import re
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from warmprefix.providers.catalogue import load_catalogue, plain_name
from warmprefix.providers.rules import CacheRules
from warmprefix.record import DialectName
from warmprefix.settings.profiles import ProfileOverride

# Clients choose model names, so the memo is bounded in both count and length.
MAX_REMEMBERED_MODELS = 1024
MAX_MODEL_CHARS = 256

# These chat templates refuse a user turn straight after a tool result, whoever hosts them.
_STRICT_TURN_ORDER = re.compile(r"(mis|mix|minis|magis|codes|devs|pix|vox)tral|gemma-?[23](?!\d)")
# Azure's versions are dates, apart from those of its v1 API.
_FIRST_WITH_STREAM_OPTIONS = "2024-09-01"


class Profiles:
    """The shipped profiles, with a configuration's overrides laid over them."""

    def __init__(self, overrides: Mapping[str, ProfileOverride] | None = None) -> None:
        self._catalogue = load_catalogue()
        self._overrides = {self._known(name): it for name, it in (overrides or {}).items()}
        self._memo = lru_cache(MAX_REMEMBERED_MODELS)(self._resolve)
        self.of_alias = lru_cache(MAX_REMEMBERED_MODELS)(self._of_alias)

    def rules(
        self, profile: str, model: str, dialect: DialectName = "chat", alias: str = ""
    ) -> CacheRules:
        """Any model name has rules. An unknown profile is a `ValueError`."""
        return self._memo(profile, model[:MAX_MODEL_CHARS], dialect, alias)

    def _of_alias(
        self,
        profile: str,
        dialect: DialectName,
        name: str,
        model: str | None,
        presumed: str,
        version: str,
    ) -> tuple[CacheRules, CacheRules]:
        """The rules in force, and those to render by. `model` is None until a reply has told."""
        rules = self.rules(profile, model or presumed, dialect, name)
        # All that can be relied on: what the provider and the user's own settings say of any model.
        bare = self.rules(profile, "", dialect, name)
        is_dated = version[:1].isdigit()
        if model is None or is_dated:
            rules = replace(rules, takes_cache_key=bare.takes_cache_key)
        if model is None and bare.marker is None:
            rules = replace(rules, markers_opt_in=True)
        if is_dated and version < _FIRST_WITH_STREAM_OPTIONS:
            rules = replace(rules, ask_stream_usage=False)
        # Settings go by the name alone, or they would seem to change when the model becomes known.
        named = name if load_catalogue().family_of(plain_name(name)) else presumed
        rendering = replace(
            self.rules(profile, named, dialect, name),
            system_comes_last=rules.system_comes_last,
            defers_tools=rules.defers_tools,
        )
        return rules, rendering

    def _resolve(self, profile: str, model: str, dialect: DialectName, alias: str) -> CacheRules:
        profile, name = self._known(profile), plain_name(model)
        fields: dict[str, Any] = {"user_after_tool": not _STRICT_TURN_ORDER.search(name)}
        layers = list(self._catalogue.layers(profile, name, dialect))
        if override := self._overrides.get(profile):
            layers.append(override)
            layers += (
                rules
                for glob, rules in override.models.items()
                if any(fnmatchcase(it.lower(), glob.lower()) for it in (model, alias or model))
            )
        for layer in layers:
            fields |= layer.changes()
        return CacheRules(**fields)

    def _known(self, profile: str) -> str:
        name = profile.strip().lower()
        if name not in self._catalogue.profiles:
            names = ", ".join(self._catalogue.profiles)
            raise ValueError(f"unknown profile {profile!r}; the profiles are {names}")
        return name
