"""Sends a batch of writes and then reads, in one round trip to each server."""

from typing import Literal, NamedTuple

import msgspec
from redis.asyncio import RedisCluster

from warmprefix.store.redis_link import Client

# The client library spends far more on a command than Redis does, so one server gets one for all.
_WRITE_ALL = """
for i, write in ipairs(cmsgpack.unpack(ARGV[1])) do
  local kind, value, life = write[1], ARGV[i + 1], write[2]
  if kind == 'put' then redis.call('SET', KEYS[i], value, 'PX', life)
  elseif kind == 'put_if_absent' then redis.call('SET', KEYS[i], value, 'PX', life, 'NX')
  else redis.call('INCRBY', KEYS[i], value) redis.call('PEXPIRE', KEYS[i], life, 'NX') end
end
"""


class Change(NamedTuple):
    kind: Literal["put", "put_if_absent", "add"]
    name: bytes
    value: bytes
    life_ms: int


async def exchange(client: Client, changes: list[Change], names: list[bytes]) -> list[bytes | None]:
    """The values of `names`, once the changes are made."""
    if isinstance(client, RedisCluster):
        return await _key_by_key(client, changes, names)
    pipeline = client.pipeline(transaction=False)
    if changes:
        kinds, keys, values, lives = zip(*changes, strict=True)
        how = msgspec.msgpack.encode(list(zip(kinds, lives, strict=True)))
        pipeline.execute_command("EVAL", _WRITE_ALL, len(keys), *keys, how, *values)
    if names:
        pipeline.execute_command("MGET", *names)
    replies = await pipeline.execute()
    return replies[-1] if names else []


async def _key_by_key(
    client: RedisCluster, changes: list[Change], names: list[bytes]
) -> list[bytes | None]:
    pipeline = client.pipeline()
    for kind, name, value, life_ms in changes:
        if kind == "add":
            pipeline.execute_command("INCRBY", name, value)
            pipeline.execute_command("PEXPIRE", name, life_ms, "NX")
        else:
            condition = ("NX",) if kind == "put_if_absent" else ()
            pipeline.execute_command("SET", name, value, "PX", life_ms, *condition)
    for name in names:
        pipeline.execute_command("GET", name)
    replies = await pipeline.execute()
    return replies[len(replies) - len(names) :]
