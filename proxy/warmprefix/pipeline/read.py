"""Read: what a request says, and under which keys its past is kept."""

from functools import lru_cache

import msgspec

from warmprefix.cache.keys import Keys, Kind
from warmprefix.cache.predict.balance import BalanceKeys
from warmprefix.cache.predict.breakpoints import leaves_history_unmarked
from warmprefix.cache.predict.habit import HabitKeys
from warmprefix.cache.predict.payoff import PayoffKeys
from warmprefix.cache.recognise.affinity import has_long_tools
from warmprefix.cache.recognise.anchors import Anchors, Probe
from warmprefix.cache.recognise.application import Enquiry, app_label, kind_of_app, tool_names
from warmprefix.cache.recognise.identifiers import (
    ClientIdentity,
    client_identity,
    has_short_lived_token,
)
from warmprefix.cache.rendering import as_rendered
from warmprefix.pipeline.aliases import Alias, alias_of, rules_for
from warmprefix.pipeline.call import Call
from warmprefix.pipeline.policy import Policy
from warmprefix.pipeline.tenants import Workspace
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.reading import read_prompt
from warmprefix.providers.rules import CacheRules
from warmprefix.record import Mode


class ApplicationKeys:
    """Where what is known of an application, and of its model, is kept."""

    def __init__(
        self,
        keys: Keys,
        of_app: bytes,
        of_model: bytes,
        of_both: bytes,
        of_key: bytes,
        minute: int,
        marks: bool,
    ) -> None:
        self.learned = keys.of(Kind.APPLICATION, of_app)
        self.recent = keys.of(Kind.RECENT_SYSTEM_PROMPTS, of_app)
        self.requests = keys.of(Kind.COUNTER, of_app)
        # The requests in this minute and the last that share a cache key with this one.
        self.loads = [keys.of(Kind.COUNTER, b"%b%d" % (of_key, minute - ago)) for ago in (0, 1)]
        self.ratio = keys.of(Kind.TOKEN_RATIO, of_model)
        self.refused = keys.of(Kind.REFUSED_EDITS, of_model)
        self.warned = keys.of(Kind.WARNED, of_both)
        self.habit = HabitKeys(keys, of_both)
        self.payoff = PayoffKeys(keys, of_both, of_model) if marks else None
        self.balances = BalanceKeys(keys, of_both)
        self.wanted = [self.learned, self.recent, self.requests, self.ratio, self.refused]
        self.wanted += [self.balances.stops, self.habit.habit, *self.loads]
        self.wanted += self.payoff.all if self.payoff else ()


_application_keys = lru_cache(1024)(ApplicationKeys)


class Request(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    call: Call
    policy: Policy
    # The policy's, unless the edits have just had to be given up.
    mode: Mode
    workspace: Workspace
    prompt: Prompt
    model_rules: CacheRules
    alias: Alias | None
    could_mark: bool
    defeats_sticky_routing: bool
    identity: ClientIdentity
    # The client's own name for its application, if any, and the name in force.
    label: str | None
    app: str
    enquiry: Enquiry | None
    keys: ApplicationKeys
    anchors: Anchors
    probes: list[Probe]

    @property
    def wanted(self) -> list[bytes]:
        """For the first read: the history's anchors and the application's state."""
        wanted = [probe.key for probe in self.probes] + self.keys.wanted
        if self.enquiry:
            wanted += self.enquiry.wanted
        if self.alias:
            wanted.append(self.alias.key)
        if key := self.continued_key:
            wanted.append(key)
        return [*wanted, self.keys.warned] if self.defeats_sticky_routing else wanted

    @property
    def model(self) -> str | None:
        """None behind an alias, until a reply has named it."""
        return self.alias.model if self.alias else self.prompt.model

    @property
    def is_bare(self) -> bool:
        """It leaves its head to the provider, so only its predecessor says whose it is."""
        return self.prompt.continues_upstream and not (self.label or self.prompt.head_end)

    @property
    def has_passing_tenant(self) -> bool:
        return not self.policy.names_tenants and has_short_lived_token(self.call.headers)

    @property
    def continued_key(self) -> bytes | None:
        """Says whether its application names stored responses. None where that cannot matter."""
        if self.mode != "reorder" or not self.prompt.grammar.held_fields or self.anchors.replies:
            return None
        is_stored = self.prompt.value("store") is not False
        return self.workspace.keys.named(Kind.CONTINUES_UPSTREAM, self.app) if is_stored else None


def read(call: Call, policy: Policy, mode: Mode, workspace: Workspace) -> Request:
    """Raises `Unreadable`."""
    whole, profile = read_prompt(call.body, workspace.analyser), policy.upstream.profile
    whole.model = call.model or whole.model
    if alias := alias_of(call, whole.model, policy, workspace):
        rules, rendering = rules_for(call, policy, alias)
    else:
        rules = rendering = policy.profiles.rules(profile, whole.model, call.dialect)
    prompt = as_rendered(whole, rendering, call.headers)
    if call.endpoint:
        # Each project and location has a cache of its own.
        prompt.settings |= {
            name: workspace.keys.digest(value) for name, value in call.endpoint.place.items()
        }
    could_mark = (
        mode != "observe"
        and call.takes_our_markers(rules)
        and leaves_history_unmarked(prompt, rules)
    )
    routing = prompt.value("provider") if profile == "openrouter" else None
    identity = client_identity(prompt, call.headers, rules.session_header, policy.session_headers)
    tools = tool_names(whole)
    kind, label = kind_of_app(whole, tools), app_label(call.headers)
    keys, model = workspace.keys, (call.upstream.name, prompt.model)
    app, enquiry = (
        (label, None) if label else workspace.applications.name(whole, kind, keys, call.now)
    )
    tools = tool_names(prompt) if prompt.deferred else tools
    root = label or (tools.hex() if has_long_tools(prompt) else kind)
    anchors = Anchors(prompt, keys, identity.scope, kind)
    digests = keys.digest(app, call.dialect), keys.digest(*model), keys.digest(app, *model)
    # Its model, or else its application, may turn out to be another after the first read.
    may_yet_mark = could_mark or bool(alias or (policy.of_app and prompt.continues_upstream))
    return Request(
        call=call,
        policy=policy,
        mode=mode,
        workspace=workspace,
        prompt=prompt,
        model_rules=rules,
        alias=alias,
        could_mark=could_mark,
        defeats_sticky_routing=isinstance(routing, dict) and bool(routing.get("order")),
        identity=identity,
        label=label,
        app=app,
        enquiry=enquiry,
        keys=_application_keys(
            keys, *digests, keys.digest(root, *model), call.now // 60, may_yet_mark
        ),
        anchors=anchors,
        probes=anchors.probes(),
    )
