import io
import json
import os
import subprocess
import sys
import threading

import pytest
from structlog.testing import capture_logs

from warmprefix.record import Change, Record
from warmprefix.telemetry.log import RecordLog

HOSTILE = "é\n\x1b[2J\u2028\u202e\ud83d status=200"


def record(**fields):
    known = {"id": "1", "time": "T", "upstream": "u", "dialect": "chat", "tenant": "t"}
    return Record(**known | fields, mode="repair")


def logged(stream, *records):
    log = RecordLog(stream)
    for each in records:
        log.emit(each)
    log.close()
    return stream.getvalue().splitlines()


def test_a_record_is_one_json_line_with_every_field():
    (line,) = logged(io.StringIO(), record(cached_tokens=0, change=Change("clock", "system[0]")))
    fields = json.loads(line)
    assert list(fields) == ["event", *Record.__struct_fields__]
    assert (fields["event"], fields["change"]["cause"]) == ("request", "clock")
    assert (fields["cached_tokens"], fields["input_tokens"]) == (0, None)


@pytest.mark.parametrize("text", [HOSTILE, "模型\u2028"], ids=ascii)
def test_odd_text_and_huge_counts_survive(text):
    (line,) = logged(io.StringIO(), record(model=text, input_tokens=10**30))
    assert (json.loads(line)["model"], json.loads(line)["input_tokens"]) == (text, 10**30)


def test_a_terminal_gets_a_readable_line_with_client_text_escaped():
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    change = Change("clock", "system[0]", line=3)
    (line,) = logged(Terminal(), record(model=HOSTILE, cached_tokens=0, change=change))
    assert line == f"T chat model={HOSTILE!r} cached=0 change=clock@system[0]:3 id=1"
    assert line.isprintable()


def test_a_readable_line_marks_replays_routes_and_waits():
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    held = record(model=None, routing="prefix", served_by="a:1", burst="follower", burst_wait_ms=9)
    assert logged(Terminal(), record(model=None, replayed=True), held) == [
        "T chat replayed=yes id=1",
        "T chat routing=prefix served_by=a:1 burst=follower burst_wait_ms=9 id=1",
    ]


def test_a_blocked_pipe_blocks_nobody_and_its_losses_are_counted():
    read_end, write_end = os.pipe()
    lines = []
    with open(read_end) as reader, capture_logs() as messages:
        draining = threading.Thread(target=lambda: lines.extend(reader))
        with open(write_end, "w") as writer:
            log = RecordLog(writer, max_queued=50)
            for number in range(5000):
                log.emit(record(id=str(number)))
            draining.start()
            log.close()
        draining.join()
    ids = [int(json.loads(line)["id"]) for line in lines]
    assert ids == sorted(ids)
    assert 0 < log.dropped == 5000 - len(ids) == messages[-1]["dropped"]


def test_a_backlog_is_written_whole_but_never_held_as_one_text():
    unblocked, writes = threading.Event(), []

    class Blocked(io.StringIO):
        def write(self, text):
            unblocked.wait()
            writes.append(text.splitlines())

    log = RecordLog(Blocked())
    for number in range(5000):
        log.emit(record(id=str(number)))
    unblocked.set()
    log.close()
    assert [int(json.loads(line)["id"]) for lines in writes for line in lines] == [*range(5000)]
    assert max(map(len, writes)) < 500


def test_a_closed_pipe_is_survived():
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "w") as writer:
        log = RecordLog(writer)
        log.emit(record())
        log.close()
    assert log.dropped == 1


def test_other_messages_go_to_standard_error_without_locals():
    program = """
import logging, structlog
from warmprefix.telemetry.log import configure_logging
configure_logging()
def fail(key):
    raise RuntimeError("broken")
try:
    fail("sk-" + "secret")
except RuntimeError:
    structlog.get_logger().exception("ours", id="1")
    logging.getLogger("library").exception("theirs")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    messages = [json.loads(line) for line in done.stderr.splitlines()]
    assert [message["event"] for message in messages] == ["ours", "theirs"]
    assert all("RuntimeError: broken" in message["exception"] for message in messages)
    assert (done.stdout, "sk-secret" in done.stderr) == ("", False)
