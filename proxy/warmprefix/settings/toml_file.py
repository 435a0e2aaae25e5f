"""Reads a TOML file however an editor or a shell saved it."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from warmprefix.settings.errors import ConfigError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    try:
        # It goes by the byte order mark or by where the zero bytes fall, which suits any text
        # that opens in ASCII.
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    try:
        return tomllib.loads(re.sub(r"\r+\n?", "\n", text))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}{_key_at_fault(text, error)}") from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{path}: a value is too long or nested too deeply") from None


def _key_at_fault(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Name the key on the faulty line, but not its value, which may be a secret."""
    lines = re.split(r"\r+\n?|\n", text.rstrip())
    position = re.search(r"at line (\d+)", str(error))
    line = lines[min(int(position[1]), len(lines)) - 1 if position else -1]
    key = re.match(r"\s*([\w.-]+)\s*=", line)
    if key is None:
        return ""
    if "\N{NO-BREAK SPACE}" in line:
        return f", in {key[1]}; the line has a no-break space, so type its spaces again"
    hint = "; text goes in straight quotes" if str(error).startswith("Invalid value") else ""
    return f", in {key[1]}{hint}"
