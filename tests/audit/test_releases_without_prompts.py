"""Tracers leave prompts out unless they are asked, and still name the release."""

from tests.audit.logs import audited, saved
from tests.logs import tracer_lines
from tests.support.prompts import RULES, chat, history


def test_counts_alone_say_in_which_release_a_loss_began(tmp_path):
    lines = []
    for turn in range(6):
        release, read = ("2.0", 0) if turn > 2 else ("1.0", 4096)
        exchange = tracer_lines.Exchange(chat(RULES, history(1)), turn, 4100 + turn, read)
        own = {"release": release, "input": None, "trace_id": "one"}
        lines.append(tracer_lines.langfuse(exchange) | own)
    audit = audited(saved(tmp_path / "log.json", lines))

    assert audit["logs"]["with_prompt"] == 0
    found = [(it["cause"], it["began_in"]) for it in audit["causes"]["items"]]
    assert ("prompt_changed", "2.0") in found
