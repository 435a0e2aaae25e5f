"""A Redis's keys as the commands that would make them, for any version of Redis.

A line is one command. A word that is not plain text is `~` and then base64. Lifetimes are left
out, since they run on Redis's clock and not on the test's.
"""

import re
from base64 import b64decode, b64encode
from itertools import chain


def dump(client):
    commands = (_command(client, key) for key in sorted(client.keys()))
    return b"".join(b" ".join(map(_word, command)) + b"\n" for command in commands if command)


def load(client, dumped):
    with client.pipeline(transaction=False) as pipeline:
        for line in dumped.splitlines():
            name, *words = line.split()
            values = (b64decode(word[1:]) if word.startswith(b"~") else word for word in words)
            pipeline.execute_command(name.decode(), *values)
        pipeline.execute()


def _word(value):
    return value if re.fullmatch(rb"[!-}]+", value) else b"~" + b64encode(value)


def _command(client, key):
    # The proxy's probes of Redis expire within a second.
    if 0 <= client.pttl(key) <= 1000:
        return None
    match client.type(key):
        case b"none":
            return None
        case b"string":
            return b"SET", key, client.get(key)
        case b"hash":
            return b"HSET", key, *chain(*sorted(client.hgetall(key).items()))
        case b"zset":
            members = client.zrange(key, 0, -1, withscores=True)
            return b"ZADD", key, *chain(*((b"%r" % score, member) for member, score in members))
        case other:
            raise ValueError(f"{key} is a {other}, which cannot be dumped yet")
