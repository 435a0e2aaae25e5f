"""The official SDKs, pointed at the proxy in its default mode."""

import json

import anthropic
import openai
import pytest

from tests.support.upstream import (
    CHAT_EVENTS,
    CHAT_REPLY,
    DONE,
    USAGE_EVENT,
    chat_event,
    event,
    plain,
    stream,
)

ASK = [{"role": "user", "content": "Weather in Oslo?"}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
ARGUMENTS = '{"city": "Oslo"}'
every_way = pytest.mark.parametrize(
    ("streamed", "tool"),
    [(False, False), (True, False), (False, True), (True, True)],
    ids=["plain", "streamed", "tool", "streamed-tool"],
)


@pytest.fixture
async def openai_sdk(start_proxy):
    proxy = await start_proxy(mode="repair", profile="openai")
    async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="k", max_retries=0) as sdk:
        yield sdk, proxy


@pytest.fixture
async def anthropic_sdk(start_proxy):
    proxy = await start_proxy(mode="repair", profile="anthropic")
    async with anthropic.AsyncAnthropic(base_url=proxy.url, api_key="k", max_retries=0) as sdk:
        yield sdk, proxy


def typed(kind, **fields):
    return event({"type": kind, **fields}, kind)


async def check_record(proxy, dialect, streamed, tool):
    record = await proxy.record()
    assert (record.dialect, record.stream, record.error) == (dialect, streamed, None)
    assert (record.input_tokens, record.cached_tokens, record.output_tokens) == (20, 8, 2)
    assert record.tool_calls == int(tool)
    assert (record.first_delta_ms is not None) == (streamed and not tool)


def chat_script(streamed, tool):
    if not tool:
        return stream(*CHAT_EVENTS) if streamed else plain()
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
    message = {"role": "assistant", "tool_calls": [{"index": 0, **call}]}
    if streamed:
        return stream(chat_event(message), chat_event({}, "tool_calls"), USAGE_EVENT, DONE)
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
    return plain({**CHAT_REPLY, "choices": [choice]})


@every_way
async def test_chat_completions(openai_sdk, upstream, streamed, tool):
    sdk, proxy = openai_sdk
    upstream.script(chat_script(streamed, tool))
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    reply = await sdk.chat.completions.create(
        model="gpt-4o", messages=ASK, tools=tools, stream=streamed
    )
    # Indexing the first choice is what a usage chunk breaks.
    parts = [c.choices[0].delta async for c in reply] if streamed else [reply.choices[0].message]
    if tool:
        assert parts[0].tool_calls[0].function.arguments == ARGUMENTS
    else:
        assert "".join(part.content or "" for part in parts) == "Hello"
    assert upstream.requests[0].headers["authorization"] == "Bearer k"
    await check_record(proxy, "chat", streamed, tool)


def responses_script(streamed, tool):
    text = {"type": "output_text", "text": "Hello", "annotations": []}
    place = {"output_index": 0, "item_id": "i"}
    if tool:
        item = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": ARGUMENTS}
        opened = {**item, "arguments": ""}
        deltas = [typed("response.function_call_arguments.delta", delta=ARGUMENTS, **place)]
    else:
        item = {"type": "message", "role": "assistant", "content": [text]}
        opened = {**item, "content": [{**text, "text": ""}]}
        deltas = [typed("response.output_text.delta", delta="Hello", content_index=0, **place)]
    usage = {"input_tokens": 20, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 8}}
    begun = {"id": "resp_1", "object": "response", "status": "in_progress", "output": []}
    whole = {**begun, "status": "completed", "output": [item], "usage": usage}
    if not streamed:
        return plain(whole)
    return stream(
        typed("response.created", response=begun),
        typed("response.output_item.added", output_index=0, item=opened),
        *deltas,
        typed("response.output_item.done", output_index=0, item=item),
        typed("response.completed", response=whole),
    )


@every_way
async def test_responses(openai_sdk, upstream, streamed, tool):
    sdk, proxy = openai_sdk
    upstream.script(responses_script(streamed, tool))
    tools = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
    request = {"model": "gpt-4o", "input": ASK, "tools": tools}
    if streamed:
        async with sdk.responses.stream(**request) as events:
            reply = await events.get_final_response()
    else:
        reply = await sdk.responses.create(**request)
    assert reply.output[0].arguments == ARGUMENTS if tool else reply.output_text == "Hello"
    await check_record(proxy, "responses", streamed, tool)


def messages_script(streamed, tool):
    if tool:
        block = {"type": "tool_use", "id": "c", "name": "weather", "input": json.loads(ARGUMENTS)}
        opened = {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": ARGUMENTS}
    else:
        block, opened = {"type": "text", "text": "Hello"}, {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "Hello"}
    usage = {"input_tokens": 12, "cache_read_input_tokens": 8, "output_tokens": 2}
    begun = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "usage": usage}
    stop = {"stop_reason": "tool_use" if tool else "end_turn"}
    if not streamed:
        return plain({**begun, **stop, "content": [block]})
    return stream(
        typed("message_start", message=begun),
        typed("content_block_start", index=0, content_block=opened),
        typed("content_block_delta", index=0, delta=delta),
        typed("content_block_stop", index=0),
        typed("message_delta", delta=stop, usage=usage),
        typed("message_stop"),
    )


@every_way
async def test_messages(anthropic_sdk, upstream, streamed, tool):
    sdk, proxy = anthropic_sdk
    upstream.script(messages_script(streamed, tool))
    tools = [{"name": "weather", "input_schema": SCHEMA}]
    request = {"model": "claude-sonnet-4-6", "max_tokens": 16, "messages": ASK, "tools": tools}
    if streamed:
        async with sdk.messages.stream(**request) as events:
            reply = await events.get_final_message()
    else:
        reply = await sdk.messages.create(**request)
    block = reply.content[0]
    assert block.input == {"city": "Oslo"} if tool else block.text == "Hello"
    ((name, credential),) = sdk.auth_headers.items()
    assert upstream.requests[0].headers[name] == credential
    await check_record(proxy, "messages", streamed, tool)


async def test_the_sdks_read_the_proxys_own_errors(openai_sdk, anthropic_sdk):
    request = {"model": "m", "messages": ASK, "extra_headers": {"x-warmprefix-mode": "on"}}
    with pytest.raises(openai.BadRequestError) as refused:
        await openai_sdk[0].chat.completions.create(**request)
    assert refused.value.code == "invalid_mode"
    with pytest.raises(anthropic.BadRequestError, match="x-warmprefix-mode is"):
        await anthropic_sdk[0].messages.create(max_tokens=1, **request)
