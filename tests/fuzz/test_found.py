"""Inputs that the fuzzer found, at their smallest."""

import pytest

from tests.support.offline import Offline
from tests.support.prompts import RULES, chat, history, message

MEMORY = message("user", "Relevant memory:\n- Item 1")


@pytest.mark.parametrize("mode", ["observe", "repair", "reorder"])
async def test_a_branch_from_a_request_whose_successor_has_a_longer_opening(mode):
    proxy = Offline(mode=mode)
    question, reply, follow_up = history(2)
    await proxy.send(chat(f"{RULES}\nstep: 1", [question]))
    await proxy.send(chat(f"{RULES}\nstep: 2", [MEMORY, question, reply, follow_up]))
    branch = [MEMORY | {"content": "Relevant memory:\n- Item 2"}, question, reply, MEMORY]
    sent = await proxy.send(chat(f"{RULES}\nstep: 3", branch))
    assert sent.record.unanalysed is None


async def test_a_message_that_moves_whole_loses_none_of_its_fields():
    proxy = Offline(mode="reorder", sections=[{"opening": "Relevant memory:", "tier": "memory"}])
    sent = await proxy.send(chat(RULES, [MEMORY | {"name": "archivist"}, *history(2)]))
    assert b"archivist" in sent.raw
