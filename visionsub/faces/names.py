"""Validation and normalization of people's names."""

import unicodedata

from visionsub.errors import InputError, ParameterError


def check_name(name: object) -> str:
    """Return `name` without surrounding whitespace, or raise if it is not usable as a name."""
    if not isinstance(name, str):
        raise ParameterError(f"name has type {type(name).__name__}; pass the name as a string")
    if not name.strip():
        raise ParameterError(f"name={name!r} is empty; it needs a visible character")
    if any(unicodedata.category(character) == "Cs" for character in name):
        raise InputError(f"name={name!r} is not valid Unicode; encode it in UTF-8")
    return name.strip()


def make_name_key(name: str) -> str:
    """Return the key that identifies `name`: trimmed and NFC, as macOS decomposes accents."""
    return unicodedata.normalize("NFC", check_name(name))
