"""Read the two classes of an outcome."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from pmprog.classifier.encoding import as_input_error, refuse
from pmprog.data.levels import as_levels
from pmprog.errors import InputError


def read_labels(y: Any, n_rows: int) -> pd.Series:
    """`y` as one column."""
    if y is None:
        raise InputError("The classifier requires y to be passed, but the target y is None.")
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if not isinstance(y, pd.Series | pd.api.extensions.ExtensionArray):
        with as_input_error("y cannot be read as one column of labels"):
            # As objects, or NumPy would turn a list's NaN into the text "nan".
            y = column_or_1d(np.array(y, object) if isinstance(y, list) else y, warn=True)
    if len(y) != n_rows:
        raise InputError(f"X has {n_rows} rows and y has {len(y)}: each row needs one label.")
    labels = pd.Series(y).infer_objects()
    labels = labels.rename("y" if labels.name is None else labels.name)
    if labels.dtype == "str" and labels.nunique() > 2:  # such as Yes beside YES
        labels = as_levels(labels)
    refuse(labels, labels.isin([np.inf, -np.inf]), "That is not a label.")
    return labels


def two_classes(labels: pd.Series) -> np.ndarray:
    """The sorted classes. The model gives the odds of the second."""
    with as_input_error(f"The labels of {labels.name!r} must be all text or all numbers"):
        classes = np.array(sorted(labels.unique().tolist()))
    if len(classes) == 1:
        raise InputError(
            f"{labels.name!r} has only one class, {classes.tolist()[0]!r}. Both outcomes must "
            "occur in the training rows."
        )
    if len(classes) > 2:
        kind = "continuous values" if classes.dtype.kind == "f" and any(classes % 1) else "classes"
        raise InputError(
            f"Only binary classification is supported. {labels.name!r} has {len(classes)} {kind}, "
            f"such as {classes[:5].tolist()}. Merge them into two, or drop the other rows."
        )
    if classes.dtype.kind not in "biufU":
        raise InputError(f"The labels of {labels.name!r} must be text, numbers or booleans.")
    return classes


def is_second(labels: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Whether each label is the second of the two `classes`."""
    first, second = (labels.to_numpy(object) == x for x in classes.tolist())
    refuse(labels, ~(first | second), f"That is not one of {classes.tolist()}.")
    return second
