"""What it costs to extend the model: by a user's term, and by an edited PyMC graph."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from pmprog import LogisticModel, example_cohort
from pmprog.model.composition import define
from tests.benchmarks.timing import fit_seconds, seconds
from tests.simulator import Truth
from tests.terms import PRACTICE, practised

ROOT = Path(__file__).parents[2]
SUBJECTS, CHAINS, SEEDS = 200, 4, range(5)


def practice_term(**options):
    """The two models take turns on one simulated cohort, after a fit of each that may compile."""
    truth = Truth(("gaussian", "score", "gaussian"))
    visits = practised(truth, SUBJECTS, [0.4, 0.25, 0.0])
    options = {"source_dimension": truth.n_sources} | options
    models = [LogisticModel(truth.features, terms=terms, **options) for terms in ([], [PRACTICE])]
    turns = [[fit_seconds(model, visits, [seed])[0] for model in models] for seed in (99, *SEEDS)]
    without, with_term = map(median, zip(*turns[1:], strict=True))
    print(
        f"Practice term: median {with_term:.2f} s against {without:.2f} s without it, "
        f"{with_term / without:.2f} times",
        flush=True,
    )


def lowest_ess(idata, definition):
    """The lowest bulk ESS of `slope` and the population's variables, and whose it is.

    `pm.sample` leaves the sources' rotation free, so whatever depends on it is left out.
    """
    import arviz as az

    rotating = definition.rotation and definition.rotation.dim
    used = {name: v.used for name, v in definition.variables.items() if rotating not in v.dims}
    used["slope"] = True
    ess = az.ess(idata, var_names=list(used), method="bulk")
    return min(
        (float(np.nan_to_num(ess[name].values[entries]).min()), name)
        for name, entries in used.items()
    )


def sample_edited(sampler, **options):
    """Print one sampler's result as JSON. The clock covers compiling and sampling, not imports."""
    import pymc as pm

    visits, model = example_cohort(SUBJECTS), LogisticModel(**options)
    graph = model.build_model(visits)
    carrier = visits.groupby("ID")["carrier"].first().loc[list(graph.coords["subject"])]
    with graph:
        slope = pm.Normal("slope", 0, 1)
        pm.Bernoulli("carrier", logit_p=slope * graph["xi"], observed=carrier.to_numpy())
    if sampler == "fit":
        time, fit = seconds(model.fit, visits, graph=graph, chains=CHAINS, seed=0, progress=False)
        assert fit.diagnostics.converged, fit.diagnostics
        idata = fit.idata
    else:
        start = model.initial_values(visits)
        time, idata = seconds(
            pm.sample, model=graph, initvals=start, chains=CHAINS, random_seed=0, progressbar=False
        )
    ess, worst = lowest_ess(idata, define(model.prepare(visits).spec))
    print(json.dumps([time, ess, worst, int(idata["sample_stats"]["diverging"].sum())]))


def ess_a_second(sampler, **options):
    """In a new process, which finds nothing compiled."""
    script = f"from {__name__} import sample_edited; sample_edited({sampler!r}, **{options!r})"
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor"}
        done = subprocess.run(
            [sys.executable, "-c", script],
            cwd=ROOT,
            env=os.environ | caches,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    time, ess, worst, divergences = json.loads(done.stdout.splitlines()[-1])
    print(
        f"Edited graph, {sampler}: lowest ESS {ess:.0f} ({worst}) in {time:.1f} s, "
        f"{ess / time:.3g} a second, {divergences} divergences",
        flush=True,
    )
    return ess / time


def main(**options):
    """`options` go to every `LogisticModel`, and must be plain values such as numbers or lists."""
    options = {"classic": True} | options
    practice_term(**options)
    ours, theirs = (ess_a_second(sampler, **options) for sampler in ("fit", "pm.sample"))
    print(f"Edited graph: fit has {ours / theirs:.1f} times the ESS a second of pm.sample")
