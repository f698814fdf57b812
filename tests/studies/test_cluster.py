"""On a real local Dask cluster the answers are those of one process, also if a worker stops."""

import threading
import time

import joblib
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

from pmprog import LogisticModel, compare
from tests.simulator import Truth

TRUTH = Truth(("gaussian",) * 3)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_personalize(client):
    fit = LogisticModel(TRUTH.names, 1).fit(TRUTH.cohort(40)[0], seed=0, progress=False)
    registry = TRUTH.cohort(600, 2, seed=1)[0]
    with joblib.parallel_config(backend="dask"):
        remote = fit.personalize(registry, seed=0, draws=200)
    assert client.cluster.scheduler.n_tasks >= 2
    with joblib.parallel_config(backend="sequential"):
        assert remote.draws.equals(fit.personalize(registry, seed=0, draws=200).draws)


def test_compare_survives_a_stopped_worker(client):
    table, models = TRUTH.cohort(40)[0], {s: LogisticModel(TRUTH.names, s) for s in (0, 1)}
    stopped = []

    def stop_a_busy_worker():
        deadline = time.monotonic() + 120
        while not stopped and time.monotonic() < deadline:
            for nanny in client.cluster.workers.values():
                worker = client.cluster.scheduler.workers[nanny.worker_address]
                if any("fold" in str(task.key) for task in list(worker.processing)):
                    time.sleep(0.2)
                    psutil.Process(nanny.pid).kill()
                    return stopped.append(nanny.worker_address)
            time.sleep(0.02)

    watcher = threading.Thread(target=stop_a_busy_worker)
    watcher.start()
    with joblib.parallel_config(backend="dask"):
        remote = compare(models, table, folds=3, seed=0, progress=False)
    watcher.join()
    assert stopped
    pd.testing.assert_frame_equal(
        remote, compare(models, table, folds=3, seed=0, progress=False), check_exact=True
    )
