"""Using a column as numbers, and naming a row in a message."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmprog.data import cells
from pmprog.data.anchors import stored_anchor
from pmprog.data.levels import as_levels
from pmprog.data.names import find_column
from pmprog.data.places import known_labels, name_rows, row_labels
from pmprog.errors import InputError

_RECODE = "It holds labels. For a feature, list them from best to worst: Feature(levels=[...])."

type Limits = tuple[float | None, float | None]


def describe_row(visits: pd.DataFrame, position: int) -> str:
    """Text such as `subject 'P1' at time 71.5 (line 12)`, by which the user can find a row.

    A table with no `ID` and `TIME` gives only the line or the index label.
    """
    if "ID" not in visits.columns or "TIME" not in visits.columns:
        return name_rows(row_labels(visits), position)
    time = visits["TIME"].iloc[position]
    when = f"{time:.10g}" if isinstance(time, float) else time
    if anchor := stored_anchor(visits.iloc[[position]]):
        when = anchor.written(time)
    labels = known_labels(visits)
    where = "" if labels is None else f" ({name_rows(labels, position)})"
    return f"subject '{visits['ID'].iloc[position]}' at time {when}{where}"


def refuse_untimed(visits: pd.DataFrame, name: str, *, measured: bool = False) -> None:
    """Refuse a column that lost values with the rows that had no time.

    A trait is carried from such a row to the subject's visits, but a `measured` value cannot be.
    """
    notes, name = visits.attrs.get("pmprog", {}), find_column(visits, name)
    rows = notes.get("untimed_values", {}).get(name)
    if rows or (measured and name in notes.get("untimed_traits", ())):
        raise InputError(
            f"Column {name!r} has a value on {rows or 'a row'} with no time. Fill in the time or "
            "delete the row."
        )


def is_mostly_numeric(column: pd.Series) -> bool:
    """Whether at least half of the filled cells are numbers, or bounds such as `<0.5`."""
    if column.dtype.kind in "biuf":
        return True
    text = cells.as_text(column).dropna()
    numbers = cells.matches(text, "|".join(cells.WRITTEN.values()))
    return bool(len(text) and numbers.mean() >= 0.5)


def _only_words(column: pd.Series) -> bool:
    """Whether it has several different cells, such as `yes` and `no`, and no digit in any."""
    text = cells.as_text(column).dropna()
    return text.nunique() > 1 and not cells.matches(text, ".*[0-9].*").any()


def numeric_column(
    visits: pd.DataFrame, name: str, *, limits: Limits = (None, None), levels: Sequence[str] = ()
) -> np.ndarray:
    """A column as floats, with NaN where it is empty. Text and infinite values are refused.

    `limits` are the lower and upper detection limits. A bound such as `<0.5` or `>1700` that lies
    at or past its limit is returned as that limit. One of `levels` is returned as its position.
    """
    name = find_column(visits, name)
    column = visits[name]
    if levels:
        text = as_levels(column, levels)
        values = text.map({level: i for i, level in enumerate(levels)}).to_numpy(float)
        if not (wrong := np.isnan(values) & text.notna().to_numpy()).any():
            return values
        row = int(wrong.argmax())
        raise InputError(
            f"Column {name!r} has {text.iloc[row]!r} for {describe_row(visits, row)}, "
            f"which is not among its levels {list(levels)}. Add it, or list it in missing=."
        )
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
        wrong = np.isinf(values)
    else:
        text = cells.as_text(column)
        values = text_values(text, limits)
        wrong = ~np.isfinite(values) & (text.notna() & ~text.isin(cells.EMPTY)).to_numpy()
    if wrong.any():
        position = int(np.argmax(wrong))
        cell = cells.as_text(column.iloc[[position]])
        others = f", the first of {wrong.sum():,} such cells" if wrong.sum() > 1 else ""
        raise InputError(
            f"Column {name!r} has {cell.iloc[0]!r} for {describe_row(visits, position)}{others}. "
            + (_RECODE if _only_words(column) else advice(cell, limits))
        )
    return values


def split_bounds(text: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The number in each cell such as `<0.5`, and in each such as `>1700`. NaN elsewhere."""
    number = cells.to_floats(
        text.str.replace(f"^{cells.BOUND}", "", regex=True).str.replace(",", ".")
    )
    below, above = cells.matches(text, "[<≤].*"), cells.matches(text, "[>≥].*")
    return np.where(below, number, np.nan), np.where(above, number, np.nan)


def text_values(text: pd.Series, limits: Limits) -> np.ndarray:
    """The value of each cell that is a number, a boolean or a bound past its limit."""
    values = cells.to_floats(text)
    values[text.isin(cells.TRUE)], values[text.isin(cells.FALSE)] = 1.0, 0.0
    (lower, upper), (below, above) = limits, split_bounds(text)
    if lower is not None:
        values[below <= lower] = lower
    if upper is not None:
        values[above >= upper] = upper
    return values


def advice(cell: pd.Series, limits: Limits) -> str:
    """What to do about one cell that is not a finite number."""
    (below,), (above,) = split_bounds(cell)
    if np.isfinite(below) or np.isfinite(above):
        wanted = (float(below), limits[1]) if np.isfinite(below) else (limits[0], float(above))
        cause = "none is declared" if limits == (None, None) else f"those declared are {limits}"
        return (
            f"That marks a detection limit, and {cause}. "
            f"Declare it with Feature(detection_limits={wanted})."
        )
    if np.isinf(cells.to_floats(cell)[0]):
        cause = "A value must be finite"
    elif cells.matches(cell, cells.WRITTEN[","])[0]:
        return "Write every number in the column with the same decimal mark."
    else:
        cause = "That is not a number"
    return f"{cause}. Correct it, or pass missing=[{cell.iloc[0]!r}] if it means no value."
