"""Calibration runs are independent joblib tasks, so they run unchanged on a Dask cluster."""

import warnings

import joblib

from pmprog import ConvergenceWarning
from pmprog.resources import task


def _quietly(function, *arguments):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return function(*arguments)  # each part counts its unconverged fits


def each(function, rows):
    """The results of `function` for each row of arguments. A fit in it should take one core."""
    return joblib.Parallel(n_jobs=-1)(task(_quietly, function, *row) for row in rows)
