"""The one way in, for `serve` and `check` alike."""

import asyncio
import secrets
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from typing import Any, TypeVar

import structlog
from msgspec.structs import replace

from warmprefix.cache.keys import Write
from warmprefix.cache.predict.balance import Balances
from warmprefix.cache.recognise.application import app_label
from warmprefix.pipeline import aliases, remember
from warmprefix.pipeline.call import Call
from warmprefix.pipeline.pins import Pins
from warmprefix.pipeline.plan import Plan
from warmprefix.pipeline.policy import Policies, Policy
from warmprefix.pipeline.predict import predict, predict_unaided
from warmprefix.pipeline.read import Request, read
from warmprefix.pipeline.recall import Values, recall
from warmprefix.pipeline.recognise import presume, recognise
from warmprefix.pipeline.rewrite import revised, rewrite, wanted
from warmprefix.pipeline.stabilise import stabilise
from warmprefix.pipeline.stages import Stages
from warmprefix.pipeline.tenants import Tenants
from warmprefix.pipeline.verdict import judge
from warmprefix.prompt.blocks import Unreadable
from warmprefix.prompt.memo import Memo
from warmprefix.prompt.splice import SpliceError
from warmprefix.settings import Settings, Upstream
from warmprefix.stabilise.guard import Harm
from warmprefix.store import listening
from warmprefix.store.state import State

log = structlog.get_logger()
T = TypeVar("T")
StageRun = Generator[list[bytes], Values, Stages]

# A larger body is analysed by a thread, which takes turns with the streams.
_MAX_INLINE_BYTES = 512 * 1024
# So is the rest of one that took this much CPU to read, as one of thousands of small parts does.
_MAX_INLINE_S = 0.02


def run_stages(call: Call, policy: Policy, tenants: Tenants, may_edit: bool) -> StageRun:
    """Each `yield` is a read of the store."""

    def read_under(policy: Policy) -> Request:
        mode = policy.mode if may_edit and policy.mode != "off" else "observe"
        return read(call, policy, mode, tenants.workspace(call.tenant, policy, call.dialect))

    def read_as_its_app(app: str | None = None) -> Request:
        """Only the prompt tells a derived application. The memo makes a second reading short."""
        request = read_under(policy)
        own = policy.of_app(app or request.app) if policy.of_app else policy
        return request if own is policy else read_under(own)

    request = read_as_its_app()
    workspace = request.workspace
    values = yield request.wanted
    names: list[Write] = []
    if request.enquiry:
        app, names = workspace.applications.settle(request.enquiry, values, call.now)
        if app != request.app:
            # Another process has named it, which costs this one a read, once.
            request = read_as_its_app()
            values = yield request.wanted
    if (alias := request.alias) and (stored := values.get(alias.key, b"").decode()):
        aliases.hear(alias, stored, workspace)
        if stored != alias.model:
            # All that any model would want of the store has been fetched.
            request = read_under(request.policy)
    recalled = recall(request, values)
    if policy.of_app and request.is_bare and recalled.candidates:
        request = read_as_its_app(recalled.candidates[0].turn.app)

    # Checkpoints are kept by the edited body's prefixes, so it is edited ahead of that read.
    presumed = presume(request, recalled)
    edited = rewrite(request, presumed)
    values = yield wanted(request, recalled, edited)
    recognised = recognise(request, recalled, values)

    edited = revised(request, presumed, recognised, edited)
    stabilised = stabilise(request, recalled, recognised, edited, values)

    predicted = predict(request, recognised, stabilised, recalled.ratio)
    unaided = predict_unaided(request, recognised, stabilised, predicted)
    balances = Balances.of(request.keys.balances, edited.edited.edits, values, recalled.stops)
    verdict = judge(request, recalled, recognised, stabilised)
    lessons = [*remember.for_application(request, recalled, recognised, stabilised), *names]
    return Stages(request, recognised, stabilised, predicted, unaided, balances, verdict, lessons)


def _resume(run: StageRun, values: Any) -> list[bytes] | Stages:
    try:
        return run.send(values)
    except StopIteration as end:
        stages: Stages = end.value
        return stages


def _noted(stages: Stages, note: str, guard: str | None = None) -> Stages:
    notes = (*stages.verdict.notes, note)
    return replace(stages, verdict=replace(stages.verdict, notes=notes, guard=guard))


class Pipeline:
    def __init__(self, settings: Settings, state: State) -> None:
        self._state = state
        self._threads = ThreadPoolExecutor(2, "analysis")
        secret = settings.secret.get_secret_value() if settings.secret else secrets.token_hex(32)
        memo = Memo(settings.limits.max_memo_bytes)
        self._tenants = Tenants(secret.encode(errors="surrogatepass"), memo)
        self.policies = Policies(settings)

    def swap(self, settings: Settings) -> None:
        """Later requests get their policy from these. The secret and the limits stay."""
        self.policies = Policies(settings)
        # These are kept by policy, and would hold on to every earlier one.
        self._tenants.workspace.cache_clear()

    def tenant_of(self, credential: str, upstream: Upstream | None = None) -> str:
        if upstream and upstream.single_tenant:
            # No header can hold a zero byte, so this is nobody's credential.
            credential = "\0" + upstream.name
        return self._tenants.name(credential)

    def pins(self, tenant: str, upstream: Upstream) -> Pins:
        return Pins(self._state, self._tenants.keys(tenant), upstream.name)

    async def prepare(self, call: Call) -> Plan:
        """Never raises: whatever goes wrong, the plan is to forward the original."""
        try:
            policy = call.policy or self.policies.of(
                call.upstream, call.mode, app_label(call.headers)
            )
            if policy.mode == "off":
                return Plan(call, self._state, unanalysed="off")
            try:
                stages = await self._run(call, policy)
            except SpliceError as error:
                stages = await self._run(call, policy, may_edit=False)
                stages = _noted(stages, f"nothing was edited: {error}")
            except Harm as harm:
                log.error("an edit would have changed a request", id=call.id, part=str(harm))
                note = f"nothing was edited: it would have changed the {harm}"
                stages = _noted(
                    await self._run(call, policy, may_edit=False), note, guard=str(harm)
                )
            return Plan(call, self._state, stages)
        except Unreadable as error:
            return Plan(call, self._state, unanalysed=str(error))
        except RecursionError:
            return Plan(call, self._state, unanalysed="too_deep")
        except Exception:
            log.exception("analysis failed, so the request was forwarded as it came", id=call.id)
            return Plan(call, self._state, unanalysed="internal_error")

    async def _run(self, call: Call, policy: Policy, may_edit: bool = True) -> Stages:
        """Gives the stages what they ask of the store. Both reads share one deadline."""
        run, values, waited_s = run_stages(call, policy, self._tenants, may_edit), None, 0.0
        is_large = len(call.body) > _MAX_INLINE_BYTES
        while True:
            began = time.thread_time()
            step = await self._aside(_resume, run, values) if is_large else _resume(run, values)
            if isinstance(step, Stages):
                break
            is_large = is_large or time.thread_time() - began > _MAX_INLINE_S
            started = listening.now()
            found = await self._state.get(step, waited_s)
            waited_s += listening.now() - started
            values = dict(zip(compress(step, found), filter(None, found), strict=True))
        if is_large:
            # The prompt keeps what this decodes, and `sent` will need it while streams wait.
            await self._aside(remember.for_successor, step)
        return _noted(step, "shared state was unavailable") if self._state.problem else step

    async def _aside(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)
