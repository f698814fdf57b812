"""The user's own words for features, causes and time. They change no result."""

import re
from typing import Any

from pmprog.errors import InputError

_UNITS = ("days", "weeks", "months", "years")


def checked_words(name: str, text: Any) -> str:
    """On one line."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{name} must be some text; got {text!r}.")
    return " ".join(text.split())


def unit_in(meaning: str) -> str | None:
    """The unit of time that a text reveals, as do `age`, `Day` and `Time (cycles)`."""
    if bracketed := re.search(r"\(([a-z]{2,}s)\)$", meaning):
        return bracketed[1]
    words = set(re.split(r"[^a-z]+", meaning.lower()))
    known = [unit for unit in _UNITS if {unit, unit[:-1]} & words]
    return known[0] if known else "years" if "age" in words else None


def labelled_time(label: str, unlabelled: str, in_years: bool) -> str:
    """`label`, with the unit of the text that it replaces if it names none."""
    own, known = unit_in(label), unit_in(unlabelled)
    if in_years and own in _UNITS[:-1]:
        raise InputError(f"time_label={label!r} speaks of {own}, but TIME is read into years.")
    return f"{label} ({known})" if known and not own else label
