"""Settings from WARMPREFIX_* variables."""

import re
from collections.abc import Callable, Iterator, Mapping

from pydantic import BaseModel

from warmprefix.settings.errors import ConfigError
from warmprefix.settings.model import Settings
from warmprefix.settings.names import find, nearest
from warmprefix.settings.spelling import table_model

PREFIX = "WARMPREFIX_"
CONFIG_KEY = ("config",)
# Stricter than for keys in a file, since a user's own variables may share the prefix.
MISSPELLING_SIMILARITY = 0.75

# Kubernetes describes every Service in variables named after it. One called warmprefix or
# warmprefix-admin lands in our prefix, and even sets WARMPREFIX_PORT, to tcp://ADDRESS:PORT.
_SERVICE_LINK_NAME = re.compile(r"_SERVICE_(HOST|PORT)(_|$)|_PORT_\d+_(TCP|UDP|SCTP)(_|$)")
_SERVICE_LINK_SCHEMES = ("tcp://", "udp://", "sctp://")


def variable_name(path: tuple[str, ...]) -> str:
    return PREFIX + "_".join(path).upper()


def read_environment(environ: Mapping[str, str]) -> tuple[dict[tuple[str, ...], str], list[str]]:
    """Values by key path, and the variables that are no setting. An empty one counts as unset."""
    values, unknown = {}, []
    for variable, padded in sorted(environ.items(), reverse=True):
        name, value = variable.upper(), padded.strip()
        if not name.startswith(PREFIX) or not value or _is_service_link(name, value):
            continue
        if known := find(name.removeprefix(PREFIX), _PATHS):
            values[_PATHS[known]] = value
        else:
            unknown.append(variable)
    return values, unknown


def report_unknown(variable: str, warn: Callable[[str], None]) -> None:
    """Raises ConfigError if it looks like a misspelt setting."""
    if meant := nearest(variable.upper().removeprefix(PREFIX), _PATHS, MISSPELLING_SIMILARITY):
        raise ConfigError(f"{variable}: unknown setting; did you mean {PREFIX}{meant}?")
    warn(f"{variable} is not a setting, and is ignored")


def _is_service_link(name: str, value: str) -> bool:
    if name.endswith("_PORT") and value.startswith(_SERVICE_LINK_SCHEMES):
        return True
    return _SERVICE_LINK_NAME.search(name) is not None


def _paths(model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        if table := table_model(field.annotation):
            yield from ((name, *rest) for rest in _paths(table))
        else:
            yield (name,)


# By a variable's name without the prefix.
_PATHS = {"_".join(path).upper(): path for path in (CONFIG_KEY, *_paths(Settings))}
