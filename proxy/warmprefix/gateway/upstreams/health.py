"""Asks self-hosted replicas for `/health`, so that a request need not find out."""

import asyncio
from itertools import count

import aiohttp

from warmprefix.gateway.auth.access import Access
from warmprefix.gateway.upstreams.replica import Replica
from warmprefix.gateway.upstreams.roster import Roster
from warmprefix.settings.profiles import SELF_HOSTED

# Hosted providers have no such route.
_CHECKED_PROFILES = SELF_HOSTED | {"generic"}
# A replica without the route is asked once in this many rounds, unless it is down.
_ROUNDS_IF_ABSENT = 30
_ANSWER_S = 5.0


async def watch_health(
    roster: Roster, session: aiohttp.ClientSession, access: Access, interval_s: float
) -> None:
    """No credential is sent. A slow replica delays nobody else's check."""
    if not interval_s:
        return
    # This outlasts the next check, so a replica stays out until one passes.
    rest_s = 2 * interval_s + _ANSWER_S
    absent: set[str] = set()
    asking: set[str] = set()

    async def check(replica: Replica) -> None:
        try:
            async with session.get(
                replica.health_url,
                headers={"host": replica.host_header} if replica.host_header else None,
                allow_redirects=False,
                proxy=replica.proxy,
                ssl=access.tls(roster.upstream),
                server_hostname=replica.tls_name,
                timeout=aiohttp.ClientTimeout(connect=_ANSWER_S, sock_read=_ANSWER_S),
            ) as response:
                status = response.status
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            roster.failed(replica, "its health check got no connection", rest_s)
        except (aiohttp.ClientError, OSError):
            # A busy engine can be slow to answer, and is not down for that.
            pass
        else:
            # 501 is how some servers say that they have no such route.
            if status >= 500 and status != 501:
                roster.failed(replica, f"its health check answered {status}", rest_s)
            else:
                roster.answered(replica)
            (absent.add if 300 <= status < 500 or status == 501 else absent.discard)(replica.label)
        finally:
            asking.discard(replica.label)

    async with asyncio.TaskGroup() as checks:
        for round_ in count(1):
            await asyncio.sleep(interval_s)
            if roster.upstream.profile not in _CHECKED_PROFILES:
                continue
            absent.intersection_update(roster.replicas)
            for label, replica in roster.replicas.items():
                is_due = label not in absent or round_ % _ROUNDS_IF_ABSENT == 0
                if label not in asking and (is_due or roster.fleet.members[label].pause_s):
                    asking.add(label)
                    checks.create_task(check(replica))
