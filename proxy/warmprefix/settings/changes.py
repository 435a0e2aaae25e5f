"""Which of a running proxy's settings can change, and which wait for a restart."""

from collections.abc import Iterator

from pydantic import BaseModel

from warmprefix.settings.model import Settings

# Sockets, stores and credentials are set up from these once. All others are reloaded.
# A named upstream's keys are among them.
NEEDS_RESTART = frozenset(
    {"host", "port", "admin_host", "admin_port", "tls_cert", "tls_key", "limits"}
    | {"upstream", "url", "urls", "routing", "discover", "ca_file"}
    | {"api_key_env", "api_key_file", "aws_sign", "aws_region", "aws_service"}
    | {"secret", "admin_token", "tokens", "tenants", "single_tenant"}
    | {"data_dir", "redis", "redis_password", "redis_prefix", "retention_days"}
    | {"capture", "session_headers", "response_cache"}
)


def taken_on(running: Settings, wanted: Settings) -> Settings:
    """What is in force once a running proxy has been given the wanted settings."""
    upstreams = dict(running.upstreams)
    for name, old in running.upstreams.items():
        if new := wanted.upstreams.get(name):
            is_moved = (new.url, new.urls) != (old.url, old.urls)
            upstreams[name] = new.model_copy(update=_kept(old, is_moved))
    kept = _kept(running, wanted.upstream != running.upstream)
    return wanted.but(**kept, upstreams=upstreams)


def _kept(old: BaseModel, is_moved: bool) -> dict[str, object]:
    # A new address waits for a restart, and so must the profile that was written for it.
    names = NEEDS_RESTART | {"profile"} if is_moved else NEEDS_RESTART
    return {name: getattr(old, name) for name in type(old).model_fields if name in names}


def differences(old: object, new: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    """The dotted names of the settings that differ. A value may be a secret, so none is given."""
    if isinstance(old, BaseModel) and isinstance(new, BaseModel):
        for name in type(old).model_fields:
            yield from differences(getattr(old, name), getattr(new, name), (*path, name))
    elif isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), (*path, name))
    elif old != new:
        yield ".".join(path)
