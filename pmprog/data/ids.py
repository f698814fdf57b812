"""Subject IDs: filling those given once, ordering the visits, and the limits on size."""

import numpy as np
import pandas as pd

from pmprog.data.cells import matches, to_floats
from pmprog.data.places import name_rows, refuse_cells
from pmprog.errors import InputError

MAX_SUBJECTS = 1_000_000
MAX_VISITS = 5_000
LOST_ID = r"\.|NaN|nan|NULL|<NA>|#(?:N/A|REF!|VALUE!|NAME\?|NULL!)|[0-9][.,][0-9]{1,5}E\+[12][0-9]"


def check_ids(ids: pd.Series, name: str, labels: pd.Index, rounded: bool) -> None:
    """Refuse what would merge subjects. `rounded` IDs came as floating-point numbers."""
    advice = (
        "That is what a spreadsheet or statistics program writes for a missing ID, or for a long "
        "one whose digits it has cut, and could stand for several subjects. Restore the IDs."
    )
    lost = matches(ids, LOST_ID)
    if rounded:  # such a number has no room for its last digits
        lost = lost | (to_floats(ids) >= 2**53)
    refuse_cells(ids, lost, name, labels, advice)


def fill_ids(ids: pd.Series, times: np.ndarray, name: str, labels: pd.Index) -> pd.Series:
    """Carry an ID down from a subject's first row, where the whole table is laid out so."""
    blank = np.asarray(ids.array.isna())
    if not blank.any():
        return ids
    given = ids[~blank]
    continued = (~blank[:-1] & blank[1:]).sum()
    backwards = np.append(False, blank[1:] & (times[1:] < times[:-1]))
    if blank[0]:
        cause = "the first row has none"
    elif not given.is_unique:
        cause = "other rows repeat their subject's ID"
    elif 2 * continued < len(given):
        cause = "most subjects have a single row"
    elif backwards.any():
        cause, blank = "time runs backwards there, as if a new subject began", backwards
    else:
        return ids.ffill()
    raise InputError(
        f"Column {name!r} is empty on {name_rows(labels, np.flatnonzero(blank))}. The ID cannot be "
        f"taken from the row above, because {cause}. Fill in the IDs or delete those rows."
    )


def number_subjects(ids: pd.Series) -> np.ndarray:
    """Each row's subject as a number, in the order of the IDs. A table too large is refused."""
    codes, subjects = ids.array.factorize()
    if len(subjects) > MAX_SUBJECTS:
        raise InputError(
            f"The table has {len(subjects):,} subjects, and the limit is {MAX_SUBJECTS:,}. Check "
            "that id= names the subjects and not the rows, or use a sample of the subjects."
        )
    counts = np.bincount(codes)
    if counts.max() > MAX_VISITS:
        raise InputError(
            f"Subject {subjects[counts.argmax()]!r} has {counts.max():,} visits, and the limit is "
            f"{MAX_VISITS:,}. Check that id= names the subjects, or average visits that are close."
        )
    return np.argsort(subjects.argsort())[codes]
