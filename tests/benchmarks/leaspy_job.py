"""Leaspy's default job, run by Leaspy's own interpreter: `leaspy_job.py KIND FILE`.

It prints the seconds that fitting and personalizing took, without its imports.
"""

import json
import sys
import time

import pandas as pd
from leaspy import models
from leaspy.io.data import Data

kind, table = sys.argv[1], pd.read_csv(sys.argv[2], dtype={"ID": str})
data = Data.from_dataframe(table, "joint" if kind == "joint" else "visit")
if kind == "joint":
    model = models.JointModel(name="joint", nb_events=1, source_dimension=2)
elif kind == "mixture":
    model = models.LogisticMultivariateMixtureModel(
        name="mixture",
        source_dimension=2,
        dimension=data.dimension,
        n_clusters=2,
        obs_models="gaussian-diagonal",
    )
else:
    model = models.LogisticModel(name="logistic", source_dimension=2)
start = time.perf_counter()
model.fit(data, "mcmc_saem", seed=0, progress_bar=False)
middle = time.perf_counter()
if kind != "joint":  # there it fails after a fit, in Leaspy 2.1.0
    model.personalize(data, "scipy_minimize", seed=0, progress_bar=False)
print(json.dumps({"fit": middle - start, "personalize": time.perf_counter() - middle}))
