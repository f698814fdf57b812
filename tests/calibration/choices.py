"""Choosing a classic model for each real cohort, by cross-validation in its training set."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tests.calibration.forecasts import COHORTS, scores, split
from tests.calibration.runs import each

FOLDS = 5


def one_fold(cohort, name, fold):
    """The forecast task, with a fifth of the training subjects in place of the test subjects."""
    read, models = COHORTS[cohort]
    visits = split(read())[0]
    subject, ids = visits["ID"].factorize()
    held = (np.random.default_rng(0).permutation(len(ids)) % FOLDS)[subject] == fold
    enough = visits.groupby("ID")["TIME"].transform("size") >= 3
    return scores(replace(models[name], classic=True), visits[~held], visits[held & enough], fold)[
        1
    ]


def main():
    for cohort, (_, models) in COHORTS.items():
        runs = [(cohort, name, fold) for name in models for fold in range(FOLDS)]
        table = pd.DataFrame(each(one_fold, runs), [name for _, name, _ in runs]).astype(float)
        cells = table.pop("cells")
        sums = table.mul(cells, axis=0).groupby(level=0, sort=False).sum()
        print(
            cohort, sums.div(cells.groupby(level=0).sum()[sums.index], axis=0).round(4).to_string()
        )
