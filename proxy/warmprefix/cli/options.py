"""Command-line options, made from the settings that carry a `Flag`."""

import functools
from collections.abc import Callable
from typing import Any, get_origin

import click

from warmprefix.settings import ConfigError, Settings
from warmprefix.settings.loader import flag_name
from warmprefix.settings.model import Flag
from warmprefix.settings.source import SettingsSource

FLAGS = {
    name: mark
    for name, field in Settings.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, Flag)
}

_Command = Callable[..., None]


def pass_settings(*names: str, **reworded: str) -> Callable[[_Command], _Command]:
    """Give a command --config and these settings' flags, and call it with the loaded Settings.

    A keyword is a setting too, with the help that fits this command.
    """
    names += tuple(reworded)

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def run(config: str | None, **arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in names}
            command(_load(flags, config), **arguments)

        config = click.option("--config", metavar="FILE", help="A TOML file of settings.")
        decorated: _Command = config(run)
        for name in reversed(names):
            decorated = _option(name, reworded.get(name))(decorated)
        return decorated

    return decorate


def _option(name: str, own_help: str | None) -> Callable[[_Command], _Command]:
    field, flag = Settings.model_fields[name], FLAGS[name]
    if field.annotation is bool:
        return click.option(flag_name(name), is_flag=True, default=None, help=own_help or flag.help)
    repeats = get_origin(field.annotation) is tuple
    default = ", ".join(field.default) if repeats else field.default
    text = f"{flag.help}  [default: {default}]" if default not in (None, "") else flag.help
    return click.option(
        flag_name(name), metavar=flag.metavar, help=own_help or text, multiple=repeats
    )


def _load(flags: dict[str, Any], config: str | None) -> Settings:
    """Their `SettingsSource` is left in the context's `obj`, where `serve` finds it to reload."""
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    try:
        source = click.get_current_context().obj = SettingsSource(given, config)
        return source.load(_warn)
    except ConfigError as error:
        raise click.UsageError(str(error)) from None


def _warn(message: str) -> None:
    click.echo(f"warmprefix: warning: {message}", err=True)
