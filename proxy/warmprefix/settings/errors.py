"""Mistakes in the configuration, each told in one line."""

from pydantic import ValidationError

KeyPath = tuple[str | int, ...]

# Pydantic speaks of Python's types; the reader wrote TOML.
_CAUSES = {
    "missing": "this key is required",
    "model_type": "should be a table",
    "dict_type": "should be a table",
    "tuple_type": "should be a list",
    "list_type": "should be a list",
    "frozen_set_type": "should be a list",
    "string_type": "should be text in quotes",
    "int_type": "should be a whole number",
    "int_parsing": "should be a whole number",
    "int_from_float": "should be a whole number",
    "float_type": "should be a number",
    "float_parsing": "should be a number",
    "bool_type": "should be true or false",
    "bool_parsing": "should be true or false",
}


def escaped(text: str) -> str:
    """Spell out whatever could move the cursor, change colours or hide in plain sight."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class ConfigError(Exception):
    """Its message is one printable line that names the key and the cause, and holds no secret."""

    def __init__(self, message: str) -> None:
        super().__init__(escaped(message))


class KeyMistake(Exception):
    """A mistake whose key is known, but not yet the flag, variable or file that it came from."""

    def __init__(self, path: KeyPath, cause: str) -> None:
        super().__init__(cause)
        self.path = path
        self.cause = cause


def first_mistake(error: ValidationError) -> KeyMistake:
    detail = error.errors(include_input=False)[0]
    message = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    path = tuple(part for part in detail["loc"] if part != "[key]")
    return KeyMistake(path, _CAUSES.get(detail["type"], message))


def dotted(path: KeyPath) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return "".join(parts).removeprefix(".")
