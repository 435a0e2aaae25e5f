"""Which conversations a holdout leaves unedited."""

from tests.support.offline import Offline
from tests.support.proxy import STREAMED
from tests.support.upstream import CHAT_EVENTS, USAGE_EVENT, stream

RULES = "".join(f"Rule {number}: answer briefly and name your source.\n" for number in range(150))


def request(customer, turn):
    messages = [{"role": "system", "content": f"Current time: 14:{turn:02}\n\n{RULES}"}]
    for earlier in range(turn + 1):
        messages.append({"role": "user", "content": f"Question {earlier} of customer {customer}"})
        messages.append({"role": "assistant", "content": f"Answer {earlier} for {customer}"})
    return {"model": "gpt-4o", "stream": True, "messages": messages[:-1]}


async def arms(proxy, customers, turn=0):
    return [(await proxy.send(request(each, turn))).record.arm for each in range(customers)]


async def test_the_share_is_drawn_alike_by_every_replica_with_the_secret():
    drawn = await arms(Offline(holdout=0.2), 400)

    assert 55 <= drawn.count("holdout") <= 105
    assert drawn.count("holdout") + drawn.count("treated") == 400
    assert drawn == await arms(Offline(holdout=0.2), 400)
    assert drawn != await arms(Offline(holdout=0.2, secret="another"), 400)


async def test_a_held_out_conversation_stays_unedited_but_for_the_usage_ask():
    proxy, seen = Offline(holdout=0.5, mode="reorder"), {}
    for turn in range(4):
        for customer in range(12):
            body = request(customer, turn)
            sent = await proxy.send(body)
            record = sent.record
            assert seen.setdefault(customer, (record.arm, record.trial)) == (
                record.arm,
                record.conversation,
            )
            if record.arm == "holdout":
                assert sent.body == body | {"stream_options": {"include_usage": True}}
                assert (record.mode, record.edits) == ("observe", ["stream_usage"])
            elif turn > 1:
                assert "move_sections" in record.edits

    assert {arm for arm, _ in seen.values()} == {"holdout", "treated"}


async def test_a_conversation_keeps_its_arm_when_the_share_changes():
    before = Offline(holdout=0.5)
    drawn = await arms(before, 20)

    assert await arms(Offline(before.state, holdout=0.01), 20, turn=1) == drawn


async def test_conversations_that_began_earlier_and_observed_ones_are_in_no_arm():
    before = Offline()
    assert await arms(before, 5) == [None] * 5
    assert await arms(Offline(before.state, holdout=1), 5, turn=1) == [None] * 5
    assert await arms(Offline(holdout=0.5, mode="observe"), 5) == [None] * 5


async def test_a_named_session_is_drawn_whole_even_without_shared_state():
    drawn = set()
    for session in range(12):
        headers = {"x-session-id": f"task-{session}"}
        sent = [await Offline(holdout=0.5).send(request(n, n), headers=headers) for n in range(3)]
        [(_, arm)] = {(each.record.trial, each.record.arm) for each in sent}
        drawn.add(arm)

    assert drawn == {"holdout", "treated"}


async def test_the_client_is_told_its_arm_and_sees_no_extra_chunk(start_proxy, upstream):
    upstream.default = stream(*CHAT_EVENTS)
    proxy = await start_proxy(mode="repair", profile="openai", holdout=1)

    answer, record = await proxy.ask(STREAMED)

    assert answer.headers["x-warmprefix-arm"] == record.arm == "holdout"
    assert answer.headers["x-warmprefix-conversation"] == record.conversation
    assert record.cached_tokens == 8
    assert USAGE_EVENT not in answer.body
