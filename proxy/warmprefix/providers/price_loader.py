"""Loads the public prices without importing genai-prices here.

That import holds the interpreter for long stretches, which would stall streams, and its memory
never comes back. So a child process exports the prices once, and they are cached by version.
"""

import subprocess
import sys
import zlib
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import msgspec
import platformdirs
import structlog

from warmprefix.providers.price_list import PriceList

log = structlog.get_logger()

# The export takes a second or two, and a starved container may need many times that.
EXPORT_TIMEOUT_S = 60

_decode = msgspec.msgpack.Decoder(PriceList).decode


@cache
def start_loading() -> Future[PriceList]:
    """The process's one list. If it cannot be had it is empty, and the log says why."""
    future: Future[PriceList] = Future()
    # A running future cannot be cancelled by one of those who wait for it.
    future.set_running_or_notify_cancel()
    Thread(target=_load_into, args=(future,), name="prices", daemon=True).start()
    return future


def load(folder: Path) -> PriceList:
    path = folder / _cache_name()
    with suppress(OSError, ValueError, zlib.error):
        return _decode(zlib.decompress(path.read_bytes()))
    packed = subprocess.run(
        [sys.executable, "-P", "-m", "warmprefix.providers.price_export"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
        timeout=EXPORT_TIMEOUT_S,
        # Ctrl-C is for the proxy, which may yet have records to price.
        start_new_session=True,
    ).stdout
    prices = _decode(packed)
    # Without a writable cache, every start exports again.
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, path.name)
            # zlib's checksum keeps a damaged file from becoming a wrong price.
            draft.write_bytes(zlib.compress(packed))
            draft.replace(path)
    return prices


def _load_into(future: Future[PriceList]) -> None:
    try:
        future.set_result(load(platformdirs.user_cache_path("warmprefix")))
    except Exception as error:
        future.set_result(PriceList())
        said = getattr(error, "stderr", None) or b""
        reason = said.decode(errors="replace").strip().rpartition("\n")[2] or repr(error)
        log.warning("public prices could not be loaded", reason=reason)


def _cache_name() -> str:
    """It changes with the prices, and with the code that lays them out."""
    package = files("warmprefix.providers")
    code = b"".join((package / name).read_bytes() for name in ("price_export.py", "price_list.py"))
    return f"prices-{version('genai-prices')}-{zlib.crc32(code):08x}.bin"
