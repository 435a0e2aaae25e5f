"""Layers the sources: a flag, else the environment, else the TOML file."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from warmprefix.settings.environment import (
    CONFIG_KEY,
    read_environment,
    report_unknown,
    variable_name,
)
from warmprefix.settings.errors import ConfigError, KeyMistake, KeyPath, dotted, first_mistake
from warmprefix.settings.model import Settings
from warmprefix.settings.spelling import respell
from warmprefix.settings.toml_file import read_toml


def flag_name(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def config_file(given: str | Path | None, environ: Mapping[str, str] = os.environ) -> str | None:
    variables, _ = read_environment(environ)
    return str(given) if given else variables.get(CONFIG_KEY)


def load_settings(
    flags: Mapping[str, object] | None = None,
    *,
    config: str | Path | None = None,
    environ: Mapping[str, str] = os.environ,
    warn: Callable[[str], None] = warnings.warn,
) -> Settings:
    """Raise ConfigError for any mistake. `flags` holds only the options that were given."""
    config = config_file(config, environ)
    variables, unknown = read_environment(environ)
    variables.pop(CONFIG_KEY, None)
    # Where each overriding value came from, so that a mistake is told in the user's own terms.
    sources: dict[KeyPath, str] = {}
    try:
        values = respell(Settings, read_toml(Path(os.path.expanduser(config)))) if config else {}
        if config and not values:
            warn(f"{config} holds no settings")
        secrets = {*_variables_named_in(values), *_variables_named_in(flags or {})}
        secrets.update(text for path, text in variables.items() if path[-1].endswith("_env"))
        for variable in unknown:
            if variable not in secrets:
                report_unknown(variable, warn)
        for path, text in variables.items():
            _put(values, path, text)
            sources[path] = variable_name(path)
        for name, value in (flags or {}).items():
            values[name] = value
            sources[name,] = flag_name(name)
        return _validate(respell(Settings, values))
    except KeyMistake as mistake:
        raise ConfigError(_locate(mistake.path, sources, config) + mistake.cause) from None


def _variables_named_in(table: Mapping[str, object]) -> Iterator[str]:
    """Those that hold a key or a token, and may well start with WARMPREFIX_."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _variables_named_in(value)
        elif key.endswith("_env") and isinstance(value, str):
            yield value


def _put(table: dict[str, Any], path: tuple[str, ...], text: str) -> None:
    for depth, name in enumerate(path[:-1], start=1):
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            raise KeyMistake(path[:depth], "should be a table")
    table[path[-1]] = text


def _validate(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise first_mistake(error) from None


def _locate(path: KeyPath, sources: Mapping[KeyPath, str], config: str | Path | None) -> str:
    for start, source in sources.items():
        if path[: len(start)] == start:
            return f"{source}: "
    if not path:
        return ""
    return f"{config}: {dotted(path)}: " if config else f"{dotted(path)}: "
