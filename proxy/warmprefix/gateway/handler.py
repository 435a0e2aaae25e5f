"""The life of a request: admit, read, plan, send, relay, record.

Planning (recognise, stabilise, predict) is the pipeline's. Every path ends in a record.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import structlog
from aiohttp import web

from warmprefix.cache.recognise.application import app_label
from warmprefix.dialects import DIALECTS
from warmprefix.dialects.paths import named_model
from warmprefix.gateway.auth import aws
from warmprefix.gateway.auth.access import Access
from warmprefix.gateway.exchange import Exchange
from warmprefix.gateway.faults import CLIENT_LEFT, Fault
from warmprefix.gateway.http import headers, intake
from warmprefix.gateway.keep_warm import KeepWarm
from warmprefix.gateway.recorder import Recorder
from warmprefix.gateway.relay import Relay, break_off
from warmprefix.gateway.response_cache import Found, Keeper, ResponseCache
from warmprefix.gateway.routes import Route, dialect_of, find_route
from warmprefix.gateway.tap import Tap
from warmprefix.gateway.upstreams.answer import Answer
from warmprefix.gateway.upstreams.caller import Caller
from warmprefix.gateway.watchdog import Watchdog
from warmprefix.pipeline import Call, Pipeline, Plan
from warmprefix.pipeline.bursts import Bursts
from warmprefix.pipeline.call import model_of
from warmprefix.pipeline.pins import response_in_path
from warmprefix.pipeline.policy import Policy
from warmprefix.providers.prices import Prices
from warmprefix.settings import Settings
from warmprefix.store.state import State
from warmprefix.telemetry.spans import Spans

log = structlog.get_logger()


@dataclass
class Handler:
    settings: Settings
    pipeline: Pipeline
    state: State
    prices: Prices
    recorder: Recorder
    access: Access
    caller: Caller
    watchdog: Watchdog
    clock: Callable[[], float]
    spans: Spans | None
    keep_warm: KeepWarm | None

    def __post_init__(self) -> None:
        self._routes, self._limits = self.settings.routes, self.settings.limits
        is_caching = self.settings.response_cache
        self._responses = ResponseCache(self.settings, self.state) if is_caching else None

    def swap(self, settings: Settings) -> None:
        self.pipeline.swap(settings)
        self._routes, self.prices = settings.routes, self.prices.with_table(settings.prices)
        self.caller.swap(self._routes.values())
        if self.keep_warm:
            self.keep_warm.warmer.swap(settings, self.prices, self.pipeline.policies)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        exchange = Exchange(request, self.clock, self.prices, self.watchdog.bodies)
        try:
            return await self._serve(exchange)
        except Fault as fault:
            return self._fail(exchange, fault)
        except (asyncio.CancelledError, ConnectionError):
            # The upstream's connection errors are faults by now, so this one is the client's.
            if interruption := exchange.absorb_interruption():
                return self._fail(exchange, interruption)
            exchange.error = CLIENT_LEFT
            break_off(request)
            raise asyncio.CancelledError from None
        except Exception:
            log.exception("a request failed inside the proxy", id=exchange.id)
            message = f"an internal error; see the proxy's log for {exchange.id}."
            return self._fail(exchange, Fault(500, "proxy_error", message))
        finally:
            self.watchdog.release(exchange)
            self.recorder.add(exchange)
            if exchange.dispatch is not None:
                exchange.dispatch.close()

    async def _serve(self, exchange: Exchange) -> web.StreamResponse:
        route, policies = self._admit(exchange), self.pipeline.policies
        if (endpoint := route.endpoint) is None:
            return await self._relay(exchange, await self._send_untouched(exchange, route))
        body = await intake.read_body(exchange, self._limits.max_body_bytes)
        plain = await intake.decoded(exchange, body, self._limits.max_body_bytes)
        if field := endpoint.telling_field:
            if f'"{field}"'.encode() not in (plain or b""):
                route = exchange.route = route._replace(endpoint=None)
                upstream = await self._send_untouched(exchange, route, body)
                del body, plain
                return await self._relay(exchange, upstream)
            self._begin_span(exchange)
        asked = headers.mode_of(exchange.headers)
        asked, app = "off" if endpoint.is_compaction else asked, app_label(exchange.headers)
        policy = policies.of(
            route.upstream, asked or route.upstream.mode, app, is_asked=bool(asked)
        )
        call = exchange.call(route, endpoint, plain or b"", policy)
        keeper = None
        if self._responses is not None:
            found = await self._responses.look_up(call, route, exchange.headers)
            if isinstance(found, Found):
                exchange.plan = Plan(call, self.state)
                return self._responses.replay(found, exchange, exchange.plan)
            keeper = found
        if body and not call.body:
            plan = exchange.plan = Plan(call, self.state, unanalysed="undecodable")
        elif endpoint.is_compaction:
            plan = exchange.plan = Plan(call, self.state, unanalysed="compaction")
            plan.record.model = plan.record.model or model_of(call.body)
        else:
            plan = await self._plan(exchange, call, policy)
        upstream = await self._send(exchange, route, plan, body)
        del body, plain, call
        if not upstream.has_arrived:
            plan.drop_text(keeps_original=self.settings.capture is not None)
        return await self._relay(exchange, upstream, keeper)

    async def _relay(
        self, exchange: Exchange, upstream: Answer, keeper: Keeper | None = None
    ) -> web.StreamResponse:
        if exchange.plan is None or not exchange.plan.call.body:
            exchange.hold_body(0)
        try:
            exchange.status = upstream.status
            relay = Relay(exchange, upstream, self.state, keeper)
            return await relay.run(keep_alive=not self.watchdog.draining)
        finally:
            upstream.release()

    def _admit(self, exchange: Exchange) -> Route:
        request = exchange.request
        # First, so that a stranger learns no route and leaves no record or span.
        tokens = self.access.authenticate(exchange)
        route = self.access.authorise(exchange, find_route(request, self._routes), tokens)
        exchange.route = route
        if route.endpoint and not route.endpoint.telling_field:
            self._begin_span(exchange)
        if not tokens:
            credential = headers.credential_of(request.headers, route.query)
            exchange.tenant = self.pipeline.tenant_of(credential, route.upstream)
        if "websocket" in request.headers.get("upgrade", "").lower():
            raise Fault(426, "websocket_unsupported", "WebSockets are not relayed; use HTTP.")
        headers.refuse_repeated_credentials(request.headers)
        aws.refuse_clients_signature(request, route.upstream)
        self.watchdog.admit(exchange)
        return route

    def _begin_span(self, exchange: Exchange) -> None:
        if self.spans:
            exchange.trace_headers = self.spans.begin(exchange.id, exchange.headers)

    async def _plan(self, exchange: Exchange, call: Call, policy: Policy) -> Plan:
        if self.keep_warm and (policy.keeps_warm or policy.of_app):
            self.keep_warm.offer(exchange, call, policy)
        plan = exchange.plan = await self.pipeline.prepare(call)
        if policy.burst_wait_s:
            plan = exchange.plan = await Bursts(self.state, policy.burst_wait_s).queue(
                plan, lambda: self.pipeline.prepare(replace(call, now=self.clock()))
            )
        if plan.refusal is not None:
            raise Fault(400, "rejected", plan.refusal)
        if self.keep_warm and plan.resumes:
            self.keep_warm.warmer.shelf.drop(plan.resumes)
        return plan

    async def _send(self, exchange: Exchange, route: Route, plan: Plan, original: bytes) -> Answer:
        if route.upstream.has_replicas:
            await self._dispatch(exchange, route, plan.continued_response)
        plan.sent()
        upstream = await self._send_planned(exchange, route, plan, original)
        if plan.body is not None and upstream.status in DIALECTS[plan.call.dialect].refusals:
            upstream.release()
            plan.fall_back()
            upstream = await self._send_planned(exchange, route, plan, original)
        exchange.tap = Tap(plan, upstream.status, upstream.headers, self._limits)
        exchange.tap.reply.served_model = named_model(upstream.headers)
        return upstream

    async def _send_planned(
        self, exchange: Exchange, route: Route, plan: Plan, original: bytes
    ) -> Answer:
        sent = headers.as_planned(exchange.headers, plan)
        sent.update(exchange.trace_headers)
        body = original if plan.body is None else plan.body
        upstream = await self.caller.send(exchange, route, sent, body)
        if self.keep_warm and plan.may_be_pinged and upstream.status < 300:
            self.keep_warm.hold(exchange, route, plan, sent)
        return upstream

    async def _dispatch(self, exchange: Exchange, route: Route, response_id: str | None) -> None:
        """Choose the first replica to try, and predict for it."""
        pins = self.pipeline.pins(exchange.tenant, route.upstream)
        pinned = await pins.maker_of(response_id) if response_id else None
        if pinned is None and exchange.plan is not None:
            pinned = exchange.plan.waited_for()
        if route.dialect and DIALECTS[route.dialect].stores_responses:
            exchange.pins = pins
        await self.caller.dispatch(exchange, route, pinned)

    async def _send_untouched(
        self, exchange: Exchange, route: Route, read: bytes | None = None
    ) -> Answer:
        """`read` is the body, if that has been taken from the client already."""
        request = exchange.request
        sent = headers.for_upstream(exchange.headers)
        if request.content_length is not None:
            sent["content-length"] = str(request.content_length)
        if route.upstream.has_replicas:
            await self._dispatch(exchange, route, response_in_path(route.path))
        if read is not None:
            return await self.caller.send(exchange, route, sent, read)
        intake.invite_body(request)
        body = partial(intake.stream_body, exchange) if request.body_exists else None
        return await self.caller.send(exchange, route, sent, body)

    def _fail(self, exchange: Exchange, fault: Fault) -> web.StreamResponse:
        request, route = exchange.request, exchange.route
        exchange.error = fault.code
        if exchange.response is not None:
            break_off(request)
            return exchange.response
        exchange.status = fault.status
        response = fault.response(dialect_of(request, route), request.rel_url.raw_path)
        response.headers["x-warmprefix-request-id"] = exchange.id
        if exchange.plan is not None:
            headers.announce(response.headers, exchange.plan.record)
        if self.watchdog.draining or not request.content.is_eof():
            response.force_close()
        return response
