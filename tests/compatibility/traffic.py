"""Made-up conversations. The stored files hold their digests, so what is here must not change."""

from collections.abc import Callable
from dataclasses import dataclass, field

# Each conversation has had this many turns.
STORED_TURNS = 3
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "day": {"type": "string"}}}


def rules(topic):
    lines = [f"Rule {n} of the {topic} desk is to be brief and kind. " * 14 for n in range(8)]
    return "\n".join([f"You work at the {topic} desk.", "", "# Rules", *map(str.strip, lines)])


def dialogue(topic, turn):
    messages = []
    for number in range(1, turn + 1):
        question = f"This is question {number} about {topic}. " * 30
        messages += [{"role": "user", "content": question}, {"role": "assistant", "content": "Yes"}]
    return messages[:-1]


def chat(topic, turn, system=None):
    opening = {"role": "system", "content": system or rules(topic)}
    return {"model": "gpt-4.1", "messages": [opening, *dialogue(topic, turn)]}


def with_tools(turn, names=("trains", "weather")):
    body = chat("travel", 1) | {"stream": True}
    body["tools"] = [
        {"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in names
    ]
    for number in range(1, turn):
        function = {"name": "trains", "arguments": f'{{"city": "Bern", "day": "{number}"}}'}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        body["messages"] += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "It leaves at noon. " * 40},
        ]
    return body


def with_clock(turn):
    return chat("hotel", turn, f"Current time: 2027-01-15 08:0{turn}\n\n{rules('hotel')}")


def responses(turn):
    return {"model": "gpt-4.1", "instructions": rules("bank"), "input": dialogue("bank", turn)}


def claude(turn):
    body = {"model": "claude-sonnet-4-5", "max_tokens": 50, "system": rules("library")}
    return body | {"messages": dialogue("library", turn)}


def after_a_leap():
    body = chat("post", STORED_TURNS + 6)
    for number, reply in enumerate(body["messages"][2 * STORED_TURNS + 2 :: 2]):
        reply["content"] = f"Reply {number} from elsewhere."
    return body


@dataclass
class Conversation:
    body: Callable[[int], dict]
    path: str = "/v1/chat/completions"
    headers: dict = field(default_factory=dict)


CONVERSATIONS = {
    "chat": Conversation(lambda turn: chat("post", turn)),
    "tools": Conversation(with_tools),
    "clock": Conversation(with_clock, headers={"x-warmprefix-mode": "reorder"}),
    "responses": Conversation(responses, "/v1/responses"),
    "claude": Conversation(claude, "/claude/v1/messages", {"anthropic-version": "2023-06-01"}),
    "held out": Conversation(lambda turn: chat("tax", turn), headers={"x-session-id": "task-42"}),
}
# Only this one's reply is stored.
REPEATED = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "Is it open today?"}]}
# Two other ways to go on: after turns that went around the proxy, and from the simulator's id for
# the last stored response.
LEAPS = {
    "chat": after_a_leap(),
    "responses": responses(1) | {"input": "And?", "previous_response_id": "resp_sim00000016"},
}
