"""Clocks for the benchmarks. A fit that did not converge has no time."""

import os
import subprocess
import sys
import time
from statistics import median


def seconds(function, *args, **options):
    """The time of one call, and its result."""
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def typical(function, repeats=3):
    """The median time, after a first call that may compile."""
    function()
    return median(seconds(function)[0] for _ in range(repeats))


def fit_seconds(model, visits, seeds=(0, 1, 2), **options):
    """The median over seeds in a running process, and the last fit."""
    times = []
    for seed in seeds:
        elapsed, fit = seconds(model.fit, visits, seed=seed, progress=False, **options)
        times.append(elapsed if fit.diagnostics.converged else float("inf"))
    return median(times), fit


def process(*arguments, **environment):
    """The wall time and peak gigabytes of a new Python process, which must succeed."""
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(child.pid, 0)
    return time.perf_counter() - start if status == 0 else float("inf"), usage.ru_maxrss / 1e6


def fit_process(model, path, seed=0, **environment):
    """Import plus fit, for a model given as source text."""
    fit = f"pmprog.{model}.fit({str(path)!r}, seed={seed})"
    return process("-c", f"import pmprog; assert {fit}.diagnostics.converged", **environment)


def show(name, value, note=""):
    print(f"{name:58} {value:9.3f} s  {note}", flush=True)
