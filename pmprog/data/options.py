"""The options of a read, as one object that is saved with a fit."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pmprog.data.cells import cell_text
from pmprog.data.codes import Code, codes_for, plain_codes
from pmprog.data.names import has_column
from pmprog.data.wording import checked_words
from pmprog.errors import InputError

STARTS = ("baseline_age", "birth_date", "origin")
UNITS = (None, "years", "months", "weeks", "days")


class OptionError(InputError):
    """Bad input that one of the named `options` would settle."""

    def __init__(self, message: str, *options: str) -> None:
        super().__init__(message)
        self.options = options


@dataclass(frozen=True)
class Reading:
    """`read_visits` documents the fields. A date in parts is held as `"YEAR,MONTH,DAY"`."""

    id: str = "ID"
    time: str = "TIME"
    missing: Any = None
    baseline_age: str | None = None
    birth_date: str | None = None
    origin: str | None = None
    time_unit: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    tall: Any = None
    wide: bool = False
    subjects: str | None = None
    where: Any = None
    time_label: str | None = None
    age_at_visit: bool = False
    """Whether the table showed that `baseline_age` names the age at each visit."""

    def __post_init__(self) -> None:
        if len(given := [f"{key}=" for key in STARTS if getattr(self, key) is not None]) > 1:
            raise InputError(f"{' and '.join(given)} each say where time starts. Give only one.")
        pair = isinstance(self.tall, list | tuple) and len(self.tall) == 2
        for key, is_valid, wanted in (
            ("time_unit", self.time_unit in UNITS, "'years', 'months', 'weeks' or 'days'"),
            ("decimal", self.decimal in (None, ".", ","), "'.' or ','"),
            ("tall", self.tall is None or pair, "the columns of a test's name and its value"),
            ("wide", self.wide in (True, False), "True or False"),
            ("where", isinstance(self.where, Mapping | None), "a dict of values by column"),
        ):
            if not is_valid:
                raise InputError(f"{key}= is {wanted}, not {getattr(self, key)!r}.")
        plain = {
            "missing": plain_codes(self.missing) or None,
            "tall": self.tall and list(self.tall),
            "where": {name: _texts(values) for name, values in (self.where or {}).items()} or None,
        }
        if self.time_label is not None:
            plain["time_label"] = checked_words("time_label", self.time_label)
        for key in ("time", *STARTS):
            if isinstance(parts := getattr(self, key), list | tuple):
                plain[key] = ",".join(map(str, parts))
        for key, value in plain.items():
            object.__setattr__(self, key, value)

    @property
    def start_column(self) -> str | None:
        """The column that says where each subject's time starts."""
        origin = None if self.origin == "first_visit" else self.origin
        return self.baseline_age or self.birth_date or origin

    @property
    def start_columns(self) -> list[str]:
        """That name, and the parts that it has if it is a date in parts."""
        return [self.start_column, *self.start_column.split(",")] if self.start_column else []

    @property
    def start(self) -> str | None:
        """In words, where time starts. None if the times are used as they are."""
        if self.baseline_age or self.birth_date:
            return "birth"
        if self.origin:
            return self.start_column or "the first visit"
        return self.time_unit and "the file's time 0"

    def codes(self, name: str) -> list[Code]:
        """A column's missing codes. One for all columns, such as 9, spares real months and days."""
        dates = [date.split(",") for date in (self.time, self.start_column or "") if "," in date]
        if isinstance(self.missing, list) and any(has_column(parts, name) for parts in dates):
            return [code for code in self.missing if code not in range(1, 32)]
        return codes_for(self.missing, name)

    def with_axis_of(self, other: Reading) -> Reading:
        keys = (*STARTS, "time_unit", "age_at_visit")
        return replace(self, **{key: getattr(other, key) for key in keys})

    def after(self, before: Reading, columns: list[str]) -> Reading:
        """The options of two reads in a row as those of one, with the time axis of this one."""
        both = before.to_json() | self.to_json()
        old, new = before.missing, self.missing
        if isinstance(old, list) and isinstance(new, list):
            both["missing"] = list(dict.fromkeys(old + new))
        elif old and new and old != new:
            codes = {name: codes_for(old, name) + codes_for(new, name) for name in columns}
            both["missing"] = {name: [*dict.fromkeys(x)] for name, x in codes.items() if x}
        return Reading(**{k: v for k, v in both.items() if k not in STARTS}).with_axis_of(self)

    def to_json(self) -> dict[str, Any]:
        """The options that are set, which `Reading(**options)` takes again."""
        return {k: v for k, v in asdict(self).items() if v is not None and v is not False}


def _texts(values: Any) -> list[str]:
    """One value of `where=` or several, as text. None stands for an empty cell."""
    several = isinstance(values, list | tuple | set | range | np.ndarray)
    return ["" if x is None else cell_text(x) for x in (values if several else [values])]
