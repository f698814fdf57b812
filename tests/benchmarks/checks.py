"""The share of a fit's processor time that its checks take."""

import time
import warnings
from statistics import median
from unittest import mock

import pmprog
from pmprog import LogisticModel
from pmprog import fit as fitting
from tests import misfits
from tests.cohorts import PAQUID_ENDS, declare, paquid
from tests.outside import outside


def processor_seconds(model, visits, seed, **sampling):
    """Those of the checks, and those of the rest of the fit."""
    check, spent = fitting._check, []

    def timed(*arguments):
        start = time.process_time()
        check(*arguments)
        spent.append(time.process_time() - start)

    with mock.patch.object(fitting, "_check", timed), warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        model.fit(visits, seed=seed, cores=1, progress=False, **sampling)
        return spent[0], time.process_time() - start - spent[0]


def main(n=3, **options):
    cases = {
        "The example cohort": (None, pmprog.example_cohort()),
        "alzheimer.csv": (None, outside("leaspy/alzheimer.csv")),
        "Three features and an unused column": misfits.cohort(None, 0)[::-1],
        "PAQUID, with six unused columns": (declare(PAQUID_ENDS), paquid()),
    }
    for name, (features, visits) in cases.items():
        model = LogisticModel(features, **options)
        processor_seconds(model, visits, 0, chains=1, tune=5, draws=5, max_rounds=1)  # it compiles
        times = [processor_seconds(model, visits, seed) for seed in range(1, n + 1)]
        checks, rest = map(median, zip(*times, strict=True))
        print(f"{name:40} {checks:6.3f} s added to {rest:6.2f} s: {checks / rest:.1%}", flush=True)
