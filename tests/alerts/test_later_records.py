"""During an upgrade, a shared ledger holds records with words that this version lacks."""

from tests.alerts.channel import listening
from tests.alerts.test_watcher import BROKEN, WARM, Scene


async def test_a_fall_is_told_whatever_a_later_version_wrote(tmp_path):
    async with listening() as channel, (scene := Scene(tmp_path, channel)).running:
        await scene.restart()
        await scene.play(12, WARM)
        assert await scene.play(9, BROKEN | {"mode": "a later mode"}) == 1
    assert 'in "support", release "v2"' in channel.texts[0]
