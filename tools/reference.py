"""Writes the manual's reference to the file named, as `make docs` does.

A field is described by its flag's help, or else by the comment right above it. A metric is
described by its help, and a field of the admin API in `dashboard/answers.toml`.
"""

import ast
import dataclasses
import inspect
import json
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel

import warmprefix
from warmprefix.cli.options import FLAGS
from warmprefix.providers.rules import CacheRules
from warmprefix.record import Change, Misplaced, Record, Stretch
from warmprefix.settings import Settings
from warmprefix.settings.changes import NEEDS_RESTART
from warmprefix.settings.loader import flag_name
from warmprefix.settings.profiles import ProfileOverride
from warmprefix.settings.spelling import bare_type, table_model
from warmprefix.telemetry.metrics_names import MEANINGS, Meaning

OPENING = """\
# Reference

This page is written from the code by `make docs`, so change a description there.
"""
SETTINGS = """\
A setting comes from its flag, else from the variable `WARMPREFIX_<KEY>`, else from the TOML file
that `--config` or `WARMPREFIX_CONFIG` names. In a variable, commas separate a list's items, a limit
is spelled as in `WARMPREFIX_LIMITS_MAX_BODY_BYTES`, and an empty value counts as unset. A mistake
stops the command with one line and status 2. Sizes are in bytes and times in seconds. "Restart"
marks the settings that a [reload](production.md#reload) does not change.
"""
RECORD = """\
Each analysed request leaves one [record](api.md), however it ends. `serve` prints it as a line of
JSON with `"event": "request"`. An unknown value is `null`, never zero. Later versions may add
fields, so ignore those that you do not know.
"""
API = """\
[The API's page](api.md#the-admin-api) says who may ask, and with which parameters. "In" names the
object, or the list of objects, that holds a field.
"""
METRICS = """\
Every name starts with `warmprefix_`. These are sums of the records since the process started, by
`upstream`, `model` and `app`. Histograms have no `app`. A series appears once a record has a value
for it. Savings can be negative, so each has a `gain` and a `loss` counter, and a `would` counter
is no saving.

Only a successful request earns a label. Past `limits.max_metric_labels`, of which unnamed
applications may take half, the rest count under `other`. A label is cut to 120 characters, and
`unknown` stands for none. Tenants are never a label.
"""
LIVE_METRICS = """\
These describe the process itself and have no labels. One that belongs to a feature appears only
while that feature is on. On Linux the usual `process_*` metrics come with them.
"""


def comments(kind: type) -> dict[str, str]:
    """The comment right above each field of a class and of its bases, where there is one."""
    found = {}
    for base in reversed(kind.__mro__):
        if not base.__module__.startswith("warmprefix."):
            continue
        lines = inspect.getsourcelines(base)[0]
        for field in ast.parse("".join(lines)).body[0].body:
            if isinstance(field, ast.AnnAssign):
                above = (line.strip() for line in reversed(lines[: field.lineno - 1]))
                if comment := [line[2:] for line in takewhile(lambda it: it[:1] == "#", above)]:
                    found[field.target.id] = " ".join(reversed(comment))
    return found


def choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for member in get_args(annotation) for choice in choices(member)]


def meaning(kind: type, name: str, described: dict[str, str]) -> str:
    if not (text := described.get(name)):
        raise ValueError(f"{kind.__name__}.{name} has no description: put a comment above it")
    values = [] if kind is Settings and name in FLAGS else choices(get_type_hints(kind)[name])
    return f"{text} One of {quoted(values)}." if values else text


def quoted(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def shown(name: str, default: object) -> str:
    if isinstance(default, tuple):
        return quoted(item for item in default if isinstance(item, str))
    if not isinstance(default, str | int | float):
        return ""
    if name.endswith("_bytes") and default and default % 2**20 == 0:
        return f"{default // 2**20} MiB"
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (head, ["---"] * len(head), *rows)
    escaped = ([cell.replace("|", r"\|") for cell in row] for row in lines)
    return "".join(f"| {' | '.join(row)} |\n" for row in escaped)


def own_descriptions(model: type[BaseModel]) -> dict[str, str]:
    flags = FLAGS if model is Settings else {}
    return comments(model) | {name: flag.help.partition("  [")[0] for name, flag in flags.items()}


def flag(name: str) -> str:
    if name not in FLAGS:
        return ""
    return quoted([f"{flag_name(name)} {FLAGS[name].metavar}".strip()])


def settings() -> Iterator[str]:
    yield "## Settings\n"
    yield SETTINGS
    described = own_descriptions(Settings)
    rows = (
        (
            f"`{name}`",
            flag(name),
            shown(name, field.default),
            meaning(Settings, name, described) + " Restart." * (name in NEEDS_RESTART),
        )
        for name, field in Settings.model_fields.items()
    )
    yield table(("Key", "Flag", "Default", "Meaning"), rows)
    for name, field in Settings.model_fields.items():
        kind = bare_type(field.annotation)
        models = [model for member in (kind, *get_args(kind)) if (model := table_model(member))]
        header = {dict: f"[{name}.NAME]", tuple: f"[[{name}]]"}.get(get_origin(kind), f"[{name}]")
        for model in models:
            yield f"### `{header}`\n"
            yield from rules() if model is ProfileOverride else settings_table(model)


def settings_table(model: type[BaseModel]) -> Iterator[str]:
    described = own_descriptions(model)
    repeated = [it for it in model.model_fields if it in Settings.model_fields.keys() - described]
    # The heading has already named the table.
    docstring = " ".join((inspect.getdoc(model) or "").split())
    if opening := re.sub(r"^(An?|The) `\S+` table\. ?", "", docstring):
        yield f"{opening}\n"
    if repeated:
        yield f"It takes these keys with the meanings given above: {quoted(repeated)}.\n"
    rows = [
        (f"`{name}`", shown(name, field.default), meaning(model, name, described))
        for name, field in model.model_fields.items()
        if name not in repeated
    ]
    if rows:
        yield table(("Key", "Default", "Meaning"), rows)


def rules() -> Iterator[str]:
    yield "A provider's cache rules. Each [profile](providers.md) departs from these defaults.\n"
    described = comments(CacheRules)
    rows = (
        (
            f"`{rule.name}`",
            shown(rule.name, rule.default),
            meaning(CacheRules, rule.name, described),
        )
        for rule in dataclasses.fields(CacheRules)
    )
    yield table(("Key", "Default", "Meaning"), rows)


def record() -> Iterator[str]:
    yield "## Record fields\n"
    yield RECORD
    parts = {Change: "change", Misplaced: "misplaced", Stretch: "layout"}
    for kind in (Record, *parts):
        if kind in parts:
            yield f"### `{parts[kind]}`\n"
            yield f"{inspect.getdoc(kind)}\n"
        described = comments(kind)
        rows = ((f"`{name}`", meaning(kind, name, described)) for name in kind.__struct_fields__)
        yield table(("Field", "Meaning"), rows)


def api_fields() -> dict[str, dict[str, str]]:
    return tomllib.loads((Path(warmprefix.__file__).parent / "dashboard/answers.toml").read_text())


def api() -> Iterator[str]:
    yield "## API fields\n"
    yield API
    for route, objects in groupby(api_fields().items(), lambda it: it[0].partition(".")[0]):
        yield f"### `/api/{route}`\n"
        rows = (
            (quoted(place.split(".", 1)[1:]), quoted(names.split(", ")), text)
            for place, fields in objects
            for names, text in fields.items()
        )
        yield table(("In", "Field", "Meaning"), rows)


def names_a_metric(node: ast.AST) -> bool:
    is_track = isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "track"
    # A wrapper of `track` only passes a name on.
    return is_track and not isinstance(node.args[0], ast.Name)


def live_metrics() -> Iterator[tuple[str, Meaning]]:
    """From the calls of `Metrics.track`, since no one process makes them all."""
    for path in Path(warmprefix.__file__).parent.rglob("*.py"):
        source = path.read_text()
        for call in ast.walk(ast.parse(source)) if "track(" in source else ():
            if names_a_metric(call):
                name, text = map(ast.literal_eval, call.args[:2])
                kinds = call.args[3:] + [it.value for it in call.keywords if it.arg == "kind"]
                kind = ast.literal_eval(kinds[0]) if kinds else "gauge"
                name = name.removesuffix("_total") + "_total" if kind == "counter" else name
                yield name, Meaning(text, kind=kind)


def metrics() -> Iterator[str]:
    yield "## Metrics\n"
    for opening, meanings in (METRICS, MEANINGS.items()), (LIVE_METRICS, sorted(live_metrics())):
        yield opening
        yield table(("Name", "Type", "Meaning"), (metric(*item) for item in meanings))


def metric(name: str, it: Meaning) -> Sequence[str]:
    if not it.help:
        raise ValueError(f"the metric {name} has no description")
    return f"`{name}`", it.kind, it.help + (f" By {quoted(it.labels)}." if it.labels else "")


def page() -> str:
    return "\n".join((OPENING, *settings(), *record(), *api(), *metrics()))


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page())
