"""On a real local Dask cluster the answers are those of one process, also if a worker stops."""

import joblib
import pandas as pd
import pytest

from pmprog import LogisticModel, compare
from tests.calibration import recovery, treatment
from tests.calibration.runs import each
from tests.cluster import local_cluster, losing_a_worker, on_workers
from tests.simulator import Truth
from tests.treated import Trial

TRUTH = Truth(("gaussian",) * 3)


@pytest.fixture(scope="module")
def client():
    with local_cluster() as client:
        yield client


@pytest.fixture(scope="module")
def fit():
    model = LogisticModel(TRUTH.names, 1, classic=True)
    return model.fit(TRUTH.cohort(40)[0], seed=0, progress=False)


def test_personalize(client, fit):
    registry = TRUTH.cohort(600, 2, seed=1)[0]
    with losing_a_worker(client, "group"):
        remote = fit.personalize(registry, seed=0, draws=200)
    with joblib.parallel_config(backend="sequential"):
        assert remote.draws.equals(fit.personalize(registry, seed=0, draws=200).draws)


def test_validate(client, fit):
    others = TRUTH.cohort(80, 4, seed=1)[0]
    with on_workers(client, "group"):
        remote = fit.validate(others)
    here = fit.validate(others)
    assert len(remote.cells) == 80 * 2 * 3
    for name in ("cells", "forecasts", "by_horizon"):
        pd.testing.assert_frame_equal(getattr(remote, name), getattr(here, name), check_exact=True)


def test_simulated_trials(client):
    design = treatment.one_trial, 2, "classic", Trial(), 40
    with on_workers(client, "one_trial"):
        remote = treatment.mean_of(*design)
    assert remote == treatment.mean_of(*design)


def test_compare(client):
    table, models = (
        TRUTH.cohort(40)[0],
        {s: LogisticModel(TRUTH.names, s, classic=True) for s in (0, 1)},
    )
    with losing_a_worker(client, "fold"):
        remote = compare(models, table, folds=3, seed=0, progress=False)
    pd.testing.assert_frame_equal(
        remote, compare(models, table, folds=3, seed=0, progress=False), check_exact=True
    )


def test_calibration_runs(client):
    rows = [(*recovery.DESIGNS["Gaussian"], seed) for seed in range(3)]
    with losing_a_worker(client, "quietly"):
        remote = each(recovery.ranks, rows)
    assert pd.concat(remote).equals(pd.concat([recovery.ranks(*row) for row in rows]))
