"""The aiohttp shell: listeners, the upstream pool and the relay. `handler.py` is the way in."""

from warmprefix.gateway.server import Gateway

__all__ = ["Gateway"]
