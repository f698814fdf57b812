"""The site, or other group, that each subject belongs to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pmprog.data.columns import refuse_untimed
from pmprog.data.grouping import per_subject
from pmprog.data.levels import as_levels
from pmprog.data.names import find_column
from pmprog.errors import InputError

NEW = -1
"""The position of a group that the fit did not see."""


def by_subject(visits: pd.DataFrame, name: str, seen: tuple[str, ...] = ()) -> pd.Series:
    refuse_untimed(visits, name)
    column = as_levels(visits[find_column(visits, name)], seen).rename(name)
    advice = f" For one that changes between visits, write Feature(adjust='C({name})')."
    found = per_subject(visits, column, "Group", advice)
    if len(empty := found.index[found.isna()]):
        raise InputError(
            f"Group {name!r} is empty for subject {empty[0]!r} ({len(empty):,} in all). Fill it "
            "in. For a new subject, a name that the fit did not see stands for an unknown group."
        )
    return found


@dataclass(frozen=True)
class Groups:
    """The groups of the training cohort."""

    column: str
    labels: tuple[str, ...]
    sizes: tuple[int, ...]
    with_new: bool = False
    """Whether the model is for subjects of whom some are in other groups."""

    @property
    def shares(self) -> np.ndarray:
        return np.divide(self.sizes, sum(self.sizes))

    def read(self, visits: pd.DataFrame) -> np.ndarray:
        """For each visit, the position of its subject's group, or `NEW`."""
        own = by_subject(visits, self.column, self.labels).loc[visits["ID"]]
        return 1.0 * pd.Index(self.labels).get_indexer(own)


def learn_groups(visits: pd.DataFrame, name: str) -> Groups:
    sizes = by_subject(visits, name).value_counts().sort_index()
    if len(sizes) < 2:
        raise InputError(f"Group {name!r} is {sizes.index[0]!r} for every subject. Leave it out.")
    if len(sizes) == visits["ID"].nunique():
        raise InputError(
            f"Group {name!r} is different for every subject, so its offsets cannot be told from "
            "the subjects' own. Give a column that subjects share, such as their site."
        )
    return Groups(name, tuple(sizes.index), tuple(sizes.tolist()))
