"""The reference describes the fields that the admin API really has, and no others."""

from aiohttp import web

from tests.ledger.samples import record, won_back
from tools.reference import api_fields
from warmprefix.dashboard.routes import mount
from warmprefix.record import Change
from warmprefix.settings import Settings
from warmprefix.store.ledger.buckets import DAY


def traffic():
    """Enough for every described object to appear."""
    counts = {"input_tokens": 2000, "cached_tokens": 0, "conversation": "c"}
    clock = {"change": Change("clock", "messages[0]"), "shortfall": "prompt_changed"}
    return [
        record(age=3 * DAY),
        record(age=1.5 * DAY, cost_usd=0.1),
        record(age=3600, release="v1", **counts),
        record(release="v2", shortfall_tokens=2000, pause_s=400, lifetime_s=300, **counts | clock),
        record(pause_s=400, lifetime_s=300, shared_tokens=2000, **counts),
        record(status=429, error="rate_limit"),
        *won_back(),
    ]


def objects_at(value, path):
    if isinstance(value, list):
        return [found for item in value for found in objects_at(item, path)]
    if not path or value is None:
        return [value] if value else []
    return objects_at(value[path[0]], path[1:])


async def test_the_described_fields_are_those_of_real_answers(admin):
    await admin.fill(*traffic())
    outcome = {"conversation": "c", "success": True}
    async with admin.client.post(f"{admin.url}/api/outcomes", json=outcome) as reply:
        answers = {"outcomes": await reply.json()}
    mount(app := web.Application(), Settings(), admin.service.ledger, base_url=str)
    routes = {it.canonical for it in app.router.resources()}
    for route in {it.removeprefix("/api/") for it in routes if it.startswith("/api/")}:
        if route != "outcomes":
            answers[route.replace("{id}", "ID")] = await admin.get(route.format(id="c"), id="c")

    described = {
        place: {name for names in fields for name in names.split(", ")}
        for place, fields in api_fields().items()
    }
    assert described == {
        place: {name for found in objects_at(answers, place.split(".")) for name in found}
        for place in {*answers, *described}
    }
