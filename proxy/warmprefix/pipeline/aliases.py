"""Names that stand for a model, as an Azure deployment's does. Replies say for which.

The prompt keeps the alias as its model, so that learning what it stands for changes no digest.
"""

from typing import NamedTuple

from warmprefix.cache.keys import APPLICATION_TTL_S, Kind, Write
from warmprefix.cache.recognise.application import printable
from warmprefix.cache.recognise.identifiers import has_short_lived_token
from warmprefix.dialects import DIALECTS
from warmprefix.dialects.paths import SERVED_MODEL_HEADERS
from warmprefix.pipeline.call import Call
from warmprefix.pipeline.policy import Policy
from warmprefix.pipeline.tenants import Workspace
from warmprefix.providers.profiles import MAX_MODEL_CHARS, MAX_REMEMBERED_MODELS
from warmprefix.providers.reply import Reply
from warmprefix.providers.rules import CacheRules


class Alias(NamedTuple):
    name: str
    key: bytes
    # None until a reply has told.
    model: str | None
    # What it is taken for meanwhile.
    presumed: str

    @property
    def taken_for(self) -> str:
        return self.model or self.presumed


def has_alias(call: Call) -> bool:
    is_presumed = bool(call.endpoint and call.endpoint.presumed_model)
    return is_presumed or call.upstream.profile in SERVED_MODEL_HEADERS


def alias_of(call: Call, name: str, policy: Policy, workspace: Workspace) -> Alias | None:
    """With the model that this process last heard of. The store's first read may correct it."""
    if not (name and has_alias(call)):
        return None
    # As with the cache key, a renewed token must not start afresh.
    is_passing = not policy.names_tenants and has_short_lived_token(call.headers)
    keys = workspace.routing_keys if is_passing else workspace.keys
    name, endpoint = name[:MAX_MODEL_CHARS], call.endpoint
    place = endpoint.place.values() if endpoint else ()
    key = keys.named(Kind.ALIAS, call.upstream.name, name, *place)
    presumed = (endpoint and endpoint.presumed_model) or name
    return Alias(name, key, workspace.aliases.get(key), presumed)


def hear(alias: Alias, model: str, workspace: Workspace) -> Write:
    if len(workspace.aliases) >= MAX_REMEMBERED_MODELS:
        workspace.aliases.clear()
    workspace.aliases[alias.key] = model
    return Write(alias.key, model.encode(), APPLICATION_TTL_S)


def served_model(call: Call, name: str | None, reply: Reply) -> str | None:
    is_echo = reply.model == name and DIALECTS[call.dialect].echoes_alias
    model = reply.served_model or (None if is_echo else reply.model)
    return printable(model) if model and has_alias(call) else None


def rules_for(call: Call, policy: Policy, alias: Alias) -> tuple[CacheRules, CacheRules]:
    """Those in force, and those by which the prompt is rendered."""
    version = (call.endpoint and call.endpoint.api_version) or ""
    names = alias.name, alias.model, alias.presumed
    return policy.profiles.of_alias(call.upstream.profile, call.dialect, *names, version[:10])


def is_laid_out_alike(call: Call, policy: Policy, alias: Alias, earlier_model: str) -> bool:
    """Whether a prompt has the same elements as when the alias was taken for another model."""
    now, then = (
        policy.profiles.rules(call.upstream.profile, model, call.dialect, alias.name)
        for model in (alias.taken_for, earlier_model)
    )
    return (now.system_comes_last, now.defers_tools) == (then.system_comes_last, then.defers_tools)
