"""The cost of a gradient, and fits of large simulated cohorts."""

import re
import subprocess
import sys
import timeit
import warnings
from pathlib import Path

import numpy as np

from pmprog import LogisticModel
from pmprog.inference import warmup
from pmprog.inference.posterior import Posterior
from pmprog.model.composition import define
from tests.benchmarks.timing import fit_seconds, seconds, show
from tests.simulator import Truth

TRUTH = Truth(("gaussian",) * 7, 2, seed=79)
MODEL = LogisticModel(TRUTH.names, 2, classic=True)


def cohort(n):
    return TRUTH.cohort(n, 1 + np.random.default_rng(n).poisson(9, n))[0]


def peak():
    """Of this process alone: `getrusage` would inherit the parent's."""
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return f"{int(kilobytes) / 1e6:.2f} GB"


def gradients():
    for n in (200, 2000, 20_000):
        table = cohort(n)
        prepared = MODEL.prepare(table)
        c = Posterior(define(prepared.spec), prepared.cohort)
        flat = warmup.first_flat(c, MODEL.initial_values(table))
        x = warmup.approach(c, flat, 1, np.random.default_rng(0))[0]
        times = timeit.repeat(lambda c=c, x=x: c.log_density(x), number=20_000 // n, repeat=30)
        cell = np.median(times) * n / 20_000 / c.cohort.y.size
        print(f"gradient, {n} subjects: {cell * 1e9:.2f} ns a cell", flush=True)


def shapes():
    plain = TRUTH.cohort(200, 10)[0]
    long = TRUTH.cohort(201, np.r_[500, np.full(200, 10)], gap=np.r_[0.02, np.ones(200)])[0]
    # Means, since some fits need a second round.
    runs = [[fit_seconds(MODEL, table, [seed]) for table in (plain, long)] for seed in range(9)]
    first, second = np.mean([[elapsed for elapsed, _ in pair] for pair in runs], 0)
    steps = np.mean([pair[0][1].idata["sample_stats"]["n_steps"].mean() for pair in runs])
    show("200 subjects", first, f"{steps:.0f} steps a draw")
    show("and one more with 500 visits", second, f"{second / first:.2f} times")
    wide = Truth(("gaussian",) * 30, 6, seed=80)
    show(
        "30 features, 6 sources",
        fit_seconds(LogisticModel(wide.names, 6, classic=True), wide.cohort(200, 10)[0], [0])[0],
    )


def cores():
    """In turn, since the machine's speed drifts. `features` has the same for a small cohort."""
    for n, seeds in ((500, 7), (2000, 3)):
        table = cohort(n)
        runs = [
            [fit_seconds(MODEL, table, [seed], cores=cores)[0] for cores in (1, 2)]
            for seed in range(seeds)
        ]
        one, two = np.array(runs).T
        show(f"{n} subjects, one core", np.median(one), f"{np.median(one / two):.2f} times two")


def registry():
    fit = MODEL.fit(cohort(200), seed=0, progress=False)
    show(
        "personalize, 10,000 subjects", seconds(fit.personalize, cohort(10_000), seed=0)[0], peak()
    )


def large(sizes, classic=True):
    """In increasing order, so that each peak is its own."""
    model, truth = LogisticModel(TRUTH.names, 2, classic=classic), Truth(("gaussian",) * 7, 2)
    with warnings.catch_warnings(action="ignore"):  # this only compiles
        model.fit(truth.cohort(2000, 4)[0], tune=1, draws=4, max_rounds=1, progress=False)
    times = []
    for n in sizes:
        elapsed, fit = fit_seconds(model, truth.cohort(n, 10)[0], [0])
        times.append(elapsed)
        steps = fit.idata["sample_stats"]["n_steps"].mean()
        note = f"{elapsed / times[0]:.1f} times the first; {steps:.0f} gradients a kept draw"
        show(f"{n} subjects, {classic=}", elapsed, f"{note}; {peak()}")
        del fit


def main():
    """Each in its own process, so that peak memory is its own."""
    fits = "large([2000, 20_000, 100_000])", "large([2000], classic=False)"
    for job in ("gradients()", "shapes()", "cores()", "registry()", *fits):
        subprocess.run([sys.executable, "-c", f"from {__name__} import *; {job}"], check=True)
