"""The settings that an upstream or an application may have of its own."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from warmprefix.record import Cause, Mode, Placement
from warmprefix.settings.names import choose
from warmprefix.settings.presets import PRESETS
from warmprefix.settings.sections import SectionRule

STRICT = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)
MAX_LABEL_CHARS = 128
_WILDCARD = re.compile(r"[*?]|\[[^\[\]]+\]")


def as_list(value: object) -> object:
    """An environment variable has no lists, so text is split at commas and white space."""
    return re.findall(r"[^,\s]+", value) if isinstance(value, str) else value


def _derived_id(typed: str) -> str:
    if not re.fullmatch(r"app-[0-9a-f]{12}", name := typed.strip().lower()):
        raise ValueError("give an id as the dashboard shows it, such as app-53525e8d659c")
    return name


PresetName = Annotated[str, AfterValidator(lambda typed: choose(typed, PRESETS))]
Causes = Annotated[
    tuple[Annotated[str, AfterValidator(lambda typed: choose(typed, get_args(Cause)))], ...],
    BeforeValidator(as_list),
]
DerivedIds = Annotated[
    tuple[Annotated[str, AfterValidator(_derived_id)], ...], BeforeValidator(as_list)
]
Share = Annotated[float, Field(ge=0, le=1)]
OnChange = Literal["log", "reject"]
Lifetime = Literal["auto", "short", "long"]


class PolicyTable(BaseModel):
    """What is left out is inherited. Section rules come ahead of those that are inherited."""

    model_config = STRICT

    mode: Mode | None = None
    preset: PresetName | None = None
    sections: tuple[SectionRule, ...] = ()
    holdout: Share | None = None
    on_change: OnChange | None = None
    allow_changes: Causes | None = None
    lifetime: Lifetime | None = None
    lengthen_markers: bool | None = None
    placement: Placement | None = None


class App(PolicyTable):
    """An `[apps.NAME]` table. NAME is an application's label or a glob. What it leaves out comes
    from less exact tables that match, then from the upstream, then from the top level.
    """

    # Whether `keep_warm` covers this application, whatever its upstream says.
    pings: bool | None = None
    # The derived applications, such as `app-53525e8d659c`, that are given this table's name.
    ids: DerivedIds = ()


def checked_apps(apps: dict[str, App]) -> dict[str, App]:
    owners = {name: name for name in apps}
    for name, table in apps.items():
        if not 0 < len(_WILDCARD.sub("?", name)) <= MAX_LABEL_CHARS or name != name.strip():
            raise ValueError(
                f"a name is 1 to {MAX_LABEL_CHARS} characters, with no space around them"
            )
        if table.ids and _WILDCARD.search(name):
            raise ValueError(f"{name!r} is a glob, so it cannot be the name for its ids")
        for derived in table.ids:
            if (owner := owners.setdefault(derived, name)) != name:
                raise ValueError(f"{derived} belongs to both {owner!r} and {name!r}")
    return apps


def names_by_id(apps: Mapping[str, App]) -> dict[str, str]:
    return {derived: name for name, table in apps.items() for derived in table.ids}


def tables_for(app: str, apps: Mapping[str, App]) -> tuple[str, ...]:
    """The table of its exact name, then the globs that match it. A glob with more plain
    characters comes first, and equal ones keep the file's order.
    """
    found = (name for name in apps if name == app or fnmatchcase(app, name))
    return tuple(sorted(found, key=lambda name: (name != app, -len(_WILDCARD.sub("", name)))))
