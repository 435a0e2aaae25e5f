"""Diagnosis and reordering on recorded agent conversations."""

from tests.support import recordings, replays
from tests.support.offline import Offline


async def test_under_one_key_they_stay_apart_raise_no_alarm_and_are_not_edited():
    proxy, seen = Offline(mode="reorder", profile="llamacpp"), {}
    for trajectory, body in recordings.interleaved(recordings.load("trajectories")):
        record = (await proxy.send(body, dialect="chat", after=1)).record
        assert (record.change, record.edits) == (None, []), trajectory["id"]
        seen.setdefault(trajectory["id"], set()).add((record.conversation, record.session))
    assert {len(names) for names in seen.values()} == {1}


async def test_injected_faults_are_named():
    results = await replays.name_faults(seed=0)
    wrong = [result for result in results if result[1] != result[2]]
    assert len(results) > 600
    assert len(wrong) <= 0.01 * len(results), wrong


async def test_reorder_wins_back_what_a_clock_on_top_takes():
    without = await replays.shared_by_family("observe", clock=False)
    recovered = await replays.shared_by_family("reorder", clock=True)
    for family in ("miniswe", "tau", "tau2", "pi"):
        assert recovered[family] >= 0.95 * without[family], family
