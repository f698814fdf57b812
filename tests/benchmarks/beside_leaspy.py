"""Fits and personalization beside Leaspy's default jobs."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd

from pmprog import LogisticModel, read_visits
from tests.benchmarks.timing import fit_process, fit_seconds, process, seconds, show, typical
from tests.outside import outside

HERE = Path(__file__).parent
PYTHON = os.environ.get("PMPROG_LEASPY_PYTHON", HERE.parents[1] / ".peers/leaspy/bin/python")
PATIENCE = 400  # seconds, for the mixture, which takes far longer; its ratio is a lower bound


def leaspy(kind, name, folder, patience=None):
    """Leaspy's times, and the clean copy of the file that both read."""
    path = Path(folder, f"{kind}.csv")
    read_visits(outside(f"leaspy/{name}.csv")).to_csv(path, index=False)
    try:
        command = [PYTHON, "-I", HERE / "leaspy_job.py", kind, path]
        output = subprocess.run(
            command, capture_output=True, check=True, timeout=patience, cwd=folder
        )
    except subprocess.TimeoutExpired:
        return {"stopped unfinished, less 20 s for imports": patience - 20}, path
    return json.loads(output.stdout.splitlines()[-1]), path


def new_process(name, model, path, theirs):
    runs = [fit_process(model, path, seed) for seed in range(5)]
    ours, memory = median(t for t, _ in runs), max(m for _, m in runs)
    every = " ".join(f"{t:.1f}" for t, _ in runs)
    show(name, ours, f"{theirs / ours:.0f}x; {memory:.2f} GB; by seed {every}")
    return ours


def logistic(folder):
    times, path = leaspy("logistic", "alzheimer", folder)
    theirs, model = sum(times.values()), "LogisticModel(source_dimension=2)"
    show("Leaspy, fit plus personalize", theirs, times)
    first, memory = fit_process(model, path, NUMBA_CACHE_DIR=f"{folder}/cache")
    show("first run ever", first, f"{theirs / first:.0f}x; {memory:.2f} GB")
    LogisticModel(source_dimension=2).fit(path, seed=9, progress=False)
    python = new_process("import plus fit in a new process", model, path, theirs)
    again, fit = fit_seconds(LogisticModel(source_dimension=2), path, range(5))
    show("a second fit in a running process", again, f"{theirs / again:.0f}x")
    classic = "LogisticModel(source_dimension=2, classic=True)"
    new_process("the same with classic=True, in a new process", classic, path, theirs)
    command = ("-m", "pmprog", "fit", path, "--sources", 2, "--out", f"{folder}/out", "--overwrite")
    whole = median(process(*command, "--seed", seed)[0] for seed in range(5))
    show("pmprog fit, with files and report", whole, f"{whole - python:.1f} s more than Python")

    visits = read_visits(path)
    many = pd.concat([visits.assign(ID=visits["ID"] + f"/{copy}") for copy in range(5)])
    one = visits[visits["ID"] == visits["ID"].iloc[0]]
    show("personalize, one subject", typical(lambda: fit.personalize(one, seed=0), 9))
    ours = seconds(fit.personalize, many, seed=0)[0]
    show("personalize, 1,000 subjects", ours, f"{times['personalize'] / 200 / (ours / 1000):.0f}x")
    one.to_csv(f"{folder}/one.csv", index=False)
    command = ("-m", "pmprog", "forecast", f"{folder}/out/model.nc", f"{folder}/one.csv")
    show(
        "pmprog forecast, one patient",
        median(process(*command, "--horizon", "1,2,3")[0] for _ in range(3)),
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        logistic(folder)
        for kind, option in (("joint", "event=pmprog.Event()"), ("mixture", "subtypes=2")):
            times, path = leaspy(kind, f"simulated_data_for_{kind}", folder, PATIENCE)
            show(f"Leaspy, {kind}", sum(times.values()), times)
            model = f"LogisticModel(source_dimension=2, {option})"
            new_process(f"{kind}, import plus fit", model, path, sum(times.values()))
