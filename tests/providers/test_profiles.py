"""Which rules a profile and a model's name resolve to."""

import tomllib
from dataclasses import fields

import pytest
from pydantic import ValidationError

from warmprefix.providers.catalogue import load_catalogue
from warmprefix.providers.profiles import Profiles
from warmprefix.providers.rules import CacheRules
from warmprefix.settings.profiles import PROFILE_NAMES, ProfileOverride, RuleOverride, guess_profile

rules = Profiles({}).rules


def overridden(text):
    tables = tomllib.loads(text)["profiles"]
    return Profiles({name: ProfileOverride(**table) for name, table in tables.items()}).rules


def test_names_data_and_overrides_agree():
    catalogue = load_catalogue()
    assert tuple(catalogue.profiles) == PROFILE_NAMES
    assert set(RuleOverride.model_fields) == {field.name for field in fields(CacheRules)}
    for profile in catalogue.profiles.values():
        assert {*profile.families, profile.rules_of} - {None} <= set(catalogue.families)


@pytest.mark.parametrize("model", ["", "x" * 10_000, "\ud800", "gpt-", "claude-" + "9" * 99])
def test_any_name_has_rules(model):
    assert all(rules(profile, model).step_tokens >= 1 for profile in PROFILE_NAMES)


@pytest.mark.parametrize(
    ("url", "profile"),
    [
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("HTTPS://EU.API.OpenAI.com.:443/v1/", "openai"),
        ("https://mine.openai.azure.com/openai/v1", "azure"),
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "qwen"),
        ("https://notopenrouter.ai/v1", "generic"),
        ("https://api.openai.com.example.org/api.openai.com", "generic"),
        ("http://127.0.0.1:8000/v1", "generic"),
        ("http://[broken", "generic"),
    ],
)
def test_the_host_names_the_profile(url, profile):
    assert guess_profile(url) == profile


@pytest.mark.parametrize(
    ("model", "minimum", "binds"),
    [
        ("claude-3-5-haiku-latest", 2048, False),
        ("claude-3-7-sonnet-20250219", 1024, False),
        ("claude-opus-4-20250514", 1024, False),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", 1024, False),
        ("claude-haiku-4-5@20251001", 4096, False),
        ("Anthropic/Claude-Opus-4.6:thinking", 4096, False),
        ("anthropic/claude-4.5-opus-20251124", 4096, False),
        ("claude-opus-4-7", 2048, False),
        ("claude-opus-4-8", 1024, False),
        ("claude-sonnet-5", 1024, False),
        ("claude-opus-5", 512, False),
        ("claude-fable-5", 512, False),
        ("claude-mythos-preview", 2048, False),
        ("claude-fable-5-1", 512, True),
        ("claude-haiku-5.5", 512, True),
        ("claude-sonnet-6", 512, True),
        ("~anthropic/claude-opus-latest", 512, True),
    ],
)
@pytest.mark.parametrize("profile", ["anthropic", "openrouter"])
def test_claude_by_version(profile, model, minimum, binds):
    found = rules(profile, model)
    assert (found.matching, found.marker) == ("breakpoint", "cache_control")
    assert (found.minimum_tokens, found.binds_thinking) == (minimum, binds)


@pytest.mark.parametrize("profile", ["openai", "azure"])
def test_gpt_by_version(profile):
    older = ("gpt-4o-2024-08-06", "gpt-4-32k", "gpt-35-turbo", "gpt-5-2025-08-07", "gpt-5.5")
    for model in (*older, "o4-mini", "ft:gpt-4.1-mini:acme::a1"):
        found = rules(profile, model)
        assert (found.matching, found.takes_cache_key, found.marker) == ("block", True, None), model
    for model in ("gpt-5.6-sol", "GPT-5-6", "gpt-5.10", "gpt-6-sol", "gpt-10"):
        found = rules(profile, model)
        assert found.matching == "breakpoint" and found.implicit_breakpoint, model
        assert not found.takes_cache_key
    for model in ("my-deployment", "gpt-oss-120b", ""):
        assert not rules(profile, model).takes_cache_key


def test_openrouter_keeps_its_own_affinity_whatever_the_family():
    for model in ("openai/gpt-4o", "x-ai/grok-4.3", "mistralai/mistral-large", "new/model"):
        found = rules("openrouter", model)
        assert found.session_header == "x-session-id"
        assert not (found.takes_cache_key or found.ask_stream_usage or found.routes_models)
    assert rules("openrouter", "deepseek/deepseek-v4-flash:free").matching == "stored_unit"
    assert rules("openrouter", "openrouter/auto").routes_models


def test_qwen_markers_are_opt_in():
    found = rules("qwen", "qwen3.8-max")
    assert (found.matching, found.marker, found.markers_opt_in) == ("block", "cache_control", True)


def test_a_family_counts_only_where_its_maker_serves_it():
    assert rules("anthropic", "glm-5").marker is None
    assert rules("vllm", "deepseek-v4") == rules("vllm", "claude-opus-5") == rules("vllm", "any")
    assert rules("generic", "deepseek-r1-distill-llama-8b").matching == "block"


def test_generic_predicts_by_family_but_allows_no_edit():
    assert rules("generic", "databricks-claude-3-7-sonnet").matching == "breakpoint"
    for model in ("claude-opus-5", "gpt-4o", "gpt-6", "any"):
        found = rules("generic", model)
        assert found.markers_opt_in and found.ask_stream_usage and not found.takes_cache_key


@pytest.mark.parametrize("profile", ["openrouter", "ollama", "generic"])
def test_strict_templates_are_known_on_any_host(profile):
    for model in ("mistralai/Devstral-Small", "ministral-3b", "gemma3:4b", "google/gemma-2-9b-it"):
        assert not rules(profile, model).user_after_tool
    assert rules(profile, "gemma-4-31b").user_after_tool


def test_overrides_apply_by_profile_then_by_model():
    found = overridden("""
        [profiles.Azure]
        step_tokens = 256
        [profiles.Azure.models."my-deployment*"]
        step_tokens = 1
        matching = "Breakpoint"
        [profiles.openrouter]
        session_header = "none"
    """)
    assert found("azure", "gpt-6").step_tokens == 256
    mine = found("azure", "My-Deployment-2")
    assert (mine.step_tokens, mine.matching, mine.minimum_tokens) == (1, "breakpoint", 1024)
    assert found("openrouter", "any").session_header is None
    assert found("openai", "gpt-4o") == rules("openai", "gpt-4o")


@pytest.mark.parametrize(
    "table",
    [
        {"step_tokens": 0},
        {"step_token": 64},
        {"lifetime_s": float("nan")},
        {"matching": "fuzzy"},
        {"session_header": "x-a: b"},
        {"models": {"*": {"read_price": -1}}},
    ],
)
def test_a_bad_override_is_refused(table):
    with pytest.raises(ValidationError, match=next(iter(table))):
        ProfileOverride(**table)


def test_an_unknown_profile_is_named():
    with pytest.raises(ValueError, match="unknown profile 'vlm'"):
        Profiles({"vlm": ProfileOverride()})
