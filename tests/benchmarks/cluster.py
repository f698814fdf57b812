"""A registry of 100,000 simulated subjects, in one process and on a Dask cluster."""

import numpy as np

from tests.benchmarks.scale import MODEL, cohort, peak
from tests.benchmarks.timing import seconds, show
from tests.cluster import local_cluster, losing_a_worker


def main():
    fit, registry = MODEL.fit(cohort(200), seed=0, progress=False), cohort(100_000)
    elapsed, here = seconds(fit.personalize, registry, seed=0)
    show("personalize, 100,000 subjects, in one process", elapsed, peak())
    with local_cluster() as client, losing_a_worker(client, "group", after=elapsed / 2):
        elapsed, there = seconds(fit.personalize, registry, seed=0)
    same = all(np.array_equal(x, there.traits.values[n]) for n, x in here.traits.values.items())
    show("on two Dask workers, one killed part-way", elapsed, f"the same draws: {same}")
