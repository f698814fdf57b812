"""A table small enough to check by hand."""

import numpy as np
import pandas as pd

from pmprog import LogisticModel

SUBJECT, VISIT = np.divmod(np.arange(60), 5)


def table(**columns):
    """12 subjects seen 5 times. A column has a value for each visit, or 12 for the subjects."""
    given = {"ID": [f"P{i:02d}" for i in SUBJECT], "TIME": 60.0 + SUBJECT + VISIT}
    given["y"] = 0.1 + 0.013 * SUBJECT + 0.11 * VISIT
    for name, values in columns.items():
        given[name] = pd.Series(values).array[SUBJECT] if len(values) == 12 else values
    return pd.DataFrame(given)


def changed(values, position, value):
    values = list(values)
    values[position] = value
    return values


def prepare(visits, features=("y",), **settings):
    return LogisticModel(features, **settings).prepare(visits)
