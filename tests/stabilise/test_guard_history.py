"""The guard finds the history without parsing it, and no spelling of a body may mislead it."""

import json

import pytest

from tests.support.offline import Offline
from tests.support.prompts import RULES, chat, history
from warmprefix.prompt.model import Prompt

SPELLINGS = {
    "plain": json.dumps,
    "indented": lambda body: json.dumps(body, indent=2),
    "joined unevenly": lambda body: json.dumps(body).replace('}, {"role"', '},\n{"role"', 1),
    "with a copy ahead": lambda body: json.dumps({"copy": body["messages"]} | body),
}


async def third_turn(spelling):
    proxy = Offline(mode="reorder")
    for turn in (1, 2, 3):
        body = chat(f"Current time: 2026-11-03 14:0{turn}\n\n{RULES}", history(turn))
        sent = await proxy.send(SPELLINGS[spelling](body).encode())
    return sent


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_a_sound_edit_passes(spelling):
    record = (await third_turn(spelling)).record
    assert "move_sections" in record.edits and record.guard is None


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    "slip",
    [
        lambda body: body | {"messages": body["messages"][:-1]},
        lambda body: body | {"messages": body["messages"] * 2},
        lambda body: body | {"messages": [body["messages"]]},
        lambda body: body | {"messages": [{"role": "user", "content": "Hi"}, *body["messages"]]},
        lambda body: {"other": body["messages"]} | body | {"messages": []},
    ],
)
async def test_a_history_that_is_spliced_wrongly_is_caught(monkeypatch, slip, spelling):
    render = Prompt.render

    def faulty(prompt):
        return SPELLINGS[spelling](slip(json.loads(render(prompt)))).encode()

    monkeypatch.setattr(Prompt, "render", faulty)
    assert (await third_turn(spelling)).record.guard == "body"
