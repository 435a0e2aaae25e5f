"""The secret that keys every digest, kept so that a restart keeps tenants and sessions."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import structlog

log = structlog.get_logger()


def load_secret(folder: Path) -> str:
    """The folder's secret, made on first use. If it cannot be kept, one for this process."""
    path, fresh = folder / "secret", secrets.token_hex(32)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            _create(path, fresh)
        if kept := path.read_text("utf-8-sig").strip():
            return kept
        why = "it is empty"
    except (OSError, UnicodeError) as error:
        why = str(error)
    log.warning("tenants and sessions will change at a restart", file=str(path), why=why)
    return fresh


def _create(path: Path, secret: str) -> None:
    """The file appears whole or not at all, and never replaces another process's."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secret)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
