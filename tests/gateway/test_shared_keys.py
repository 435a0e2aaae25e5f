"""What reaches an upstream whose key the proxy holds, and who may send it."""

import pytest

from tests.support.proxy import CHAT, PATHS
from tests.support.upstream import StandIn, plain, stream

KEY = "sk-held-0123456789"
ADA, BOB = "ada-token-0123456789", "bob+token/0123456789=="
AS_ADA = {"authorization": f"Bearer {ADA}"}
CREDENTIALS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


@pytest.fixture
async def other():
    async with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def shared(start_proxy, other, monkeypatch):
    """The default upstream has a held key, and `own` has none."""
    monkeypatch.setenv("HELD_KEY", KEY)
    settings = {"api_key_env": "HELD_KEY", "tokens": f"ada={ADA}, bob={BOB},"}
    return lambda **more: start_proxy(**settings, upstreams={"own": {"url": other.url}}, **more)


def credentials(request):
    return {k.lower(): v for k, v in request.headers.items() if k.lower() in CREDENTIALS}


@pytest.mark.parametrize("header", [*CREDENTIALS, "x-warmprefix-token"])
async def test_a_token_names_its_tenant_and_goes_no_further(shared, upstream, header, tmp_path):
    proxy = await shared(capture=str(tmp_path / "capture"))
    sent = dict.fromkeys(CREDENTIALS, "placeholder") | {header: BOB, "x-session-id": BOB}
    answer, record = await proxy.ask(headers=sent, path=f"{CHAT}?key=placeholder&a=%20b")
    await proxy.gateway.stop()
    (request,) = upstream.requests
    assert (answer.status, record.tenant) == (200, "bob")
    assert credentials(request) == {"authorization": f"Bearer {KEY}"}
    assert request.target == f"{CHAT}?a=%20b"
    kept = f"{record} {(tmp_path / 'capture').read_text()} {answer}"
    assert BOB not in f"{kept} {request}"
    assert KEY not in kept


@pytest.mark.parametrize("path", [*PATHS.values(), "/v1/files", f"/own{CHAT}", "/nowhere"])
async def test_a_stranger_gets_401_and_leaves_no_record(shared, upstream, other, path):
    proxy = await shared()
    for key in ("", "Bearer", ADA[:-1], ADA + "0", ADA.upper(), KEY, "ada", "é" * 20):
        answer = await proxy.send(path=path, headers={"authorization": key})
        kind = "authentication_error" if "messages" in path else "invalid_request_error"
        assert (answer.status, answer.json["error"]["type"]) == (401, kind)
    assert upstream.requests == other.requests == proxy.records == []
    assert proxy.gateway.unauthorized_requests == 8


async def test_the_token_is_checked_before_the_body_is_asked_for(shared):
    head = ("Content-Length: 99", "Expect: 100-continue", "x-api-key: \udcff")
    async with (await shared()).raw(f"POST {CHAT} HTTP/1.1", *head) as (reader, _):
        assert b" 401 " in await reader.readline()


@pytest.mark.parametrize(
    ("profile", "path", "header"),
    [
        ("openai", "/v1/responses", "authorization"),
        ("openrouter", "/v1/messages", "authorization"),
        ("vllm", "/v1/messages", "authorization"),
        ("anthropic", "/v1/messages", "x-api-key"),
        ("anthropic", "/v1/files", "x-api-key"),
        ("anthropic", CHAT, "authorization"),
        ("azure", CHAT, "api-key"),
        ("azure", "/v1/messages", "x-api-key"),
        ("generic", "/v1/messages/count_tokens", "x-api-key"),
        ("generic", "/v1/embeddings", "authorization"),
    ],
)
async def test_the_key_goes_where_the_upstream_reads_it(shared, upstream, profile, path, header):
    await (await shared(profile=profile)).send(path=path, headers=AS_ADA | {"connection": header})
    value = f"Bearer {KEY}" if header == "authorization" else KEY
    assert credentials(upstream.requests[0]) == {header: value}


@pytest.mark.parametrize("path", [CHAT, "/v1/files"])
async def test_a_pass_through_upstream_gets_only_the_clients_own_key(shared, other, path):
    sent = {"x-api-key": ADA, "api-key": BOB, "authorization": "Bearer own", "cookie": f"t={ADA}"}
    query = f"key={ADA}&b=1&k=%61{ADA[1:]}"
    await (await shared()).send(path=f"/own{path}?{query}", headers=sent)
    (request,) = other.requests
    assert credentials(request) == {"authorization": "Bearer own"}
    assert (request.target, request.headers.get("cookie")) == (f"{path}?b=1", None)


async def test_a_client_cannot_choose_the_account_or_the_method(shared, upstream):
    proxy = await shared()
    withheld = ("OpenAI-Organization", "openai_project", "Cookie", "X-HTTP-Method-Override")
    await proxy.send(headers=AS_ADA | dict.fromkeys(withheld, "x") | {"anthropic-beta": "b"})
    assert (await proxy.send(None, "/v1/models", AS_ADA, "TRACE")).status == 405
    (request,) = upstream.requests
    assert [name for name in withheld if name in request.headers] == []
    assert request.headers["anthropic-beta"] == "b"


async def test_an_error_that_quotes_the_key_is_masked(shared, upstream):
    key = KEY.encode()
    split = stream(b"bad " + key[:5], 0.02, key[5:] + b" s", status=401, headers={"x-got": KEY})
    upstream.script(split, plain(b"bad " + key + b" s", 401))
    proxy = await shared()
    for _ in range(2):
        answer = await proxy.send(headers=AS_ADA)
        assert answer.body == b"bad " + b"*" * len(key) + b" s"
        assert KEY not in str(answer.headers)


async def test_the_key_does_not_follow_a_redirect(shared, upstream, other):
    upstream.script(plain(b"", 307, {"Location": other.url}))
    assert (await (await shared()).send(headers=AS_ADA)).status == 307
    assert other.connections == 0


async def test_a_client_cannot_choose_the_host(shared, upstream, other):
    proxy, host = await shared(), f"127.0.0.1:{other.port}"
    targets = [f"http://{host}/v1/models", f"http://a@{host}/v1/models", f"//{host}/v1/models"]
    for lead in ("/", "/v1/", "/v1//", "/v1///", "/v1/@", "/@", "@", "/v1/\\\\", "/\\", "/v1/#@"):
        targets.append(f"{lead}{host}/v1/models")
    targets += [f"/v1/http://{host}/", f"/v1/..\\..\\@{host}/", f"/v1/%2f%2f{host}/"]
    steering = [f"X-Forwarded-Host: {host}", f"X-Forwarded-Port: {other.port}"]
    steering += [f"Forwarded: host={host}", f"x-api-key: {ADA}"]
    for start in [*(f"GET {target}" for target in targets), f"CONNECT {host}"]:
        async with proxy.raw(f"{start} HTTP/1.1", *steering) as (reader, _):
            assert (await reader.readline()).split()[1] in (b"200", b"400", b"404"), start
    assert (await proxy.send(headers=AS_ADA | {"Host": host})).status == 200
    assert other.connections == 0
    for request in upstream.requests:
        assert request.target.startswith("/v1/")
        assert request.headers["host"] == f"127.0.0.1:{upstream.port}"
        assert host not in str(request.headers)
