"""The stages of one request, as plain code. The pipeline reads the store between them."""

from collections.abc import Mapping

from warmprefix.cache import affinity
from warmprefix.cache.anchors import Anchors
from warmprefix.cache.application import kind_of_app, printable
from warmprefix.cache.breakpoints import find_breakpoints, rules_in_force
from warmprefix.cache.chain import Chain, Point
from warmprefix.cache.checkpoints import Known, choose_points, unpack_checkpoint
from warmprefix.cache.identifiers import client_identity
from warmprefix.cache.keys import Count, Kind
from warmprefix.cache.recognise import Predecessor, Recognition, candidates, recognise
from warmprefix.cache.scale import Scale, unpack_scale
from warmprefix.pipeline.call import Call
from warmprefix.pipeline.decision import Conversation, Decision
from warmprefix.pipeline.tenants import Workspace
from warmprefix.prompt.model import read_prompt
from warmprefix.providers.profiles import Profiles
from warmprefix.record import Mode
from warmprefix.settings import Settings
from warmprefix.stabilise.draft import Draft
from warmprefix.stabilise.edits import ENVELOPE_EDITS, PROMPT_EDITS, apply_edits

Values = Mapping[bytes, bytes]


class Analysis:
    """Call `first_keys`, `second_keys` and `conclude`, each with what the one before asked for."""

    def __init__(
        self, call: Call, mode: Mode, workspace: Workspace, settings: Settings, profiles: Profiles
    ) -> None:
        self._call, self._mode, self._workspace = call, mode, workspace
        self._keys = keys = workspace.keys
        self._prompt = prompt = read_prompt(call.body, workspace.analyser)
        self._rules = rules_in_force(profiles.rules(call.upstream.profile, prompt.model), prompt)
        self._identity = client_identity(
            prompt, call.headers, self._rules.session_header, settings.session_headers
        )
        kind = kind_of_app(prompt)
        self._app = printable(call.headers.get("x-warmprefix-app", "").strip()) or kind
        self._anchors = Anchors(prompt, keys, self._identity.scope, kind)
        self._probes = self._anchors.probes()

        model = keys.digest(call.upstream.name, prompt.model)
        self._scale_key = keys.of(Kind.SCALE, model)
        self._refused_key = keys.of(Kind.REFUSED_EDITS, model)
        minute, app = int(call.now // 60), keys.digest(self._app, call.upstream.name, prompt.model)
        self._load_keys = [keys.of(Kind.COUNTER, b"%b%d" % (app, m)) for m in (minute, minute - 1)]

    def first_keys(self) -> list[bytes]:
        """The history's anchors and the application's state."""
        probes = (probe.key for probe in self._probes)
        return [*probes, self._scale_key, self._refused_key, *self._load_keys]

    def second_keys(self, values: Values) -> list[bytes]:
        """The snapshots of likely predecessors, and the checkpoints of the likely body."""
        self._first = values
        self._disabled = frozenset(values.get(self._refused_key, b"").decode().split())
        self._candidates = candidates(self._probes, values)
        likeliest = self._candidates[0] if self._candidates else None
        self._draft = self._stabilise(likeliest)
        self._chain = Chain(self._draft.prompt, self._workspace.upstream_seed)
        self._digests = {point.digest for point in self._points(likeliest)}
        self._digests.update(point[0] for found in self._candidates for point in found.turn.points)
        return [
            *(self._keys.of(Kind.SNAPSHOT, found.turn.slot) for found in self._candidates),
            *(self._keys.of(Kind.CHECKPOINT, digest) for digest in self._digests),
        ]

    def conclude(self, values: Values) -> Decision:
        keys, draft = self._keys, self._draft
        known = {
            digest: unpack_checkpoint(value)
            for digest in self._digests
            if (value := values.get(keys.of(Kind.CHECKPOINT, digest)))
        }
        recognition = self._recognise(values, known)
        conversation = self._conversation(recognition)
        draft.cache_key = conversation.cache_key
        scale = self._first.get(self._scale_key)
        return Decision(
            call=self._call,
            workspace=self._workspace,
            app=self._app,
            client=self._prompt,
            draft=draft,
            body=self._render(),
            chain=self._chain,
            points=self._points(recognition.predecessor),
            anchors=self._anchors,
            recognition=recognition,
            conversation=conversation,
            known=known,
            scale=unpack_scale(scale) if scale else Scale(),
            scale_key=self._scale_key,
            refused_key=self._refused_key,
            counts=[Count(self._load_keys[0], 1, 120)],
        )

    def _recognise(self, values: Values, known: Known) -> Recognition:
        found = self._candidates
        snapshots = [values.get(self._keys.of(Kind.SNAPSHOT, each.turn.slot)) for each in found]
        ends = [known.get(each.turn.points[0][0]) for each in found]
        replies = [end.reply_digest if end else None for end in ends]
        return recognise(self._prompt, self._anchors, found, snapshots, replies)

    def _stabilise(self, predecessor: Predecessor | None) -> Draft:
        draft = Draft(self._prompt.copy(), self._mode, self._rules, self._disabled)
        apply_edits(draft, PROMPT_EDITS)
        return draft

    def _render(self) -> bytes | None:
        apply_edits(self._draft, ENVELOPE_EDITS)
        return self._draft.prompt.render() if self._draft.edits else None

    def _points(self, predecessor: Predecessor | None) -> list[Point]:
        chain = self._chain
        inherited = [chain.find(*point) for point in predecessor.turn.points] if predecessor else []
        required = [
            *filter(None, inherited),
            *find_breakpoints(chain, self._rules),
            *self._draft.stable_ends(chain),
        ]
        return choose_points(chain, required, thorough=not (inherited and inherited[0]))

    def _conversation(self, recognition: Recognition) -> Conversation:
        own = self._identity.session
        if predecessor := recognition.predecessor:
            turn = predecessor.turn
            name, session, cache_key = turn.conversation, turn.session, turn.cache_key
        else:
            name = self._keys.digest(self._anchors.tip.hex(), recognition.twin.hex()).hex()
            load = max(int(self._first.get(key, 0)) for key in self._load_keys)
            shard = affinity.shard_of(own or name, load, self._rules)
            session = own or affinity.new_session(name, self._chain, shard, self._rules)
            cache_key = affinity.new_cache_key(self._app, shard, self._keys)
        return Conversation(name, affinity.header_safe(own or session, self._keys), cache_key)
