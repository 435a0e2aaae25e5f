"""What the channel has been told, in strict counters that replicas and restarts share."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from warmprefix.store.ledger.buckets import DAY, MINUTE
from warmprefix.store.state import CountingState

_POST_EVERY_MINUTES = 5
# So that an application which keeps breaking and mending does not fill the channel.
_QUIET_AFTER_RECOVERY_S = 30 * MINUTE
_TURN_KEPT_S, _STANDING_KEPT_S = 15 * MINUTE, 365 * DAY
_PARTS_OF_REUSE = 10_000
_RETRY_EVERY_S = 1


class Unconfirmed(Exception):
    """The store did not answer, so nothing can be said to have been told or not."""


class Standing(NamedTuple):
    # The usual reuse before a fall that has been told and has not ended.
    fell_from: float | None
    may_fall_at: int


class Told:
    """An application's counter is positive while it has fallen, and then holds the reuse that it
    fell from. Otherwise it is minus the time of its last recovery.
    """

    def __init__(self, state: CountingState) -> None:
        self._state = state

    async def take_turn_to_look(self, minute: int) -> bool:
        """At most one replica has a minute. If two tie, the next minute finds the same news."""
        return await self._count(b"look %d" % minute, 1) == 1

    async def take_turn_to_post(self, minute: int) -> bool:
        """For the replica that has this minute. No other posts within five minutes of it."""
        if await self._has_post_near(minute):
            return False
        await self._count(b"post %d" % minute, 1)
        # Again, since the replica of a neighbouring minute may have done the same meanwhile.
        return not await self._has_post_near(minute)

    async def standing(self, app: str) -> Standing:
        total = await self._count(_key(app), 0, _STANDING_KEPT_S)
        if total > 0:
            return Standing(total / _PARTS_OF_REUSE, 0)
        return Standing(None, _QUIET_AFTER_RECOVERY_S - total)

    async def note_fall(self, app: str, usual: float) -> None:
        await self._set(_key(app), round(usual * _PARTS_OF_REUSE))

    async def note_recovery(self, app: str, time: int) -> None:
        await self._set(_key(app), -time)

    async def hand_over(self, derived: str, name: str, time: int) -> None:
        """A fall that was told under an id ends under the name that it has been given since."""
        if (usual := (await self.standing(derived)).fell_from) is not None:
            await self.note_fall(name, usual)
            # This also quiets a replica that has yet to learn the name.
            await self.note_recovery(derived, time)

    async def _has_post_near(self, minute: int) -> bool:
        near = range(minute - _POST_EVERY_MINUTES + 1, minute + _POST_EVERY_MINUTES)
        return any([await self._count(b"post %d" % it, 0) for it in near if it != minute])

    async def _set(self, key: bytes, value: int) -> None:
        """It waits for the store, since a message that is not noted would be sent again."""
        while True:
            with suppress(Unconfirmed):
                total = await self._count(key, 0, _STANDING_KEPT_S)
                await self._count(key, value - total, _STANDING_KEPT_S)
                return
            await asyncio.sleep(_RETRY_EVERY_S)

    async def _count(self, key: bytes, amount: int, ttl: float = _TURN_KEPT_S) -> int:
        total = await self._state.count(b"alerts " + key, amount, ttl)
        if total is None:
            raise Unconfirmed
        return total


def _key(app: str) -> bytes:
    return b"app " + app.encode()
