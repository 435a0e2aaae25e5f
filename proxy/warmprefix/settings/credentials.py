"""Where held keys and tenants' tokens are kept. Only `serve` reads them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from warmprefix.settings.names import MAX_SHOWN_CHARS
from warmprefix.settings.policy import STRICT

TENANT_NAME = re.compile(r"\w[\w.@-]{0,63}")
_MAX_FILE_BYTES = 64 * 1024


class CredentialError(OSError):
    """Its message is one line that names the setting and the cause, and holds no secret."""


def _variable(typed: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", typed.strip(), re.ASCII):
        raise ValueError("give the name of an environment variable, not its value")
    return typed.strip()


def _path(typed: str) -> str:
    if not typed.isprintable():
        raise ValueError("give the path of a file, not its contents")
    return typed


def _tenant_name(typed: str) -> str:
    if not TENANT_NAME.fullmatch(typed):
        raise ValueError("a tenant's name is up to 64 letters, digits, - . @ and _")
    return typed


Variable = Annotated[str, AfterValidator(_variable)]
FilePath = Annotated[str, Field(min_length=1), AfterValidator(_path)]
TenantName = Annotated[str, AfterValidator(_tenant_name)]


@dataclass(frozen=True)
class Source:
    """A variable or a file. `setting` is its key without the _env or _file."""

    setting: str
    env: str | None = None
    file: str | None = None

    def __str__(self) -> str:
        # What looks like neither a variable nor a path may be the secret, in the wrong place.
        if self.file is None:
            shown = self.env if self.env and self.env.isupper() else "the variable"
            return f"{self.setting}_env: {shown}"
        is_path = "/" in self.file or len(self.file) <= MAX_SHOWN_CHARS
        return f"{self.setting}_file: {self.file if is_path else 'the file'}"

    def read(self) -> str:
        text = os.environ.get(self.env or "") if self.file is None else self._text_of(self.file)
        if text is None:
            raise CredentialError(f"{self} is not set")
        return checked(text, str(self))

    def _text_of(self, file: str) -> str:
        try:
            with Path(os.path.expanduser(file)).open("rb") as opened:
                data = opened.read(_MAX_FILE_BYTES + 1)
        except OSError as error:
            raise CredentialError(f"{self} cannot be read: {error.strerror}") from None
        if len(data) > _MAX_FILE_BYTES:
            raise CredentialError(f"{self} is too large to be a key")
        is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return data.decode("utf-16" if is_wide else "utf-8", errors="replace")


def checked(text: str, where: str) -> str:
    """The credential without its padding, if it can go in a header."""
    value = text.lstrip("\ufeff").strip()
    if not value:
        raise CredentialError(f"{where} is empty")
    if not re.fullmatch(r"[!-~]+", value):
        raise CredentialError(f"{where} should hold one word of visible ASCII")
    return value


class Tenant(BaseModel):
    """A `[tenants.NAME]` table."""

    model_config = STRICT

    # The variable that holds its token. Give either this or `token_file`.
    token_env: Variable | None = None
    # The file that holds its token.
    token_file: FilePath | None = None

    @model_validator(mode="after")
    def _has_a_token(self) -> Self:
        if bool(self.token_env) == bool(self.token_file):
            raise ValueError("give exactly one of token_env and token_file")
        return self


def refuse_two_keys(env: str | None, file: str | None, aws_sign: bool) -> None:
    if env and file:
        raise ValueError("give only one of api_key_env and api_key_file")
    if aws_sign and (env or file):
        raise ValueError("give either aws_sign or an API key, not both")
