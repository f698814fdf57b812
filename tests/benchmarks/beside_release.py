"""Classic fits beside those of release 0.3.0, whose kernel was written and differentiated by hand.

That release is taken from the git history, and runs in the same environment.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

from tests.benchmarks.timing import process
from tests.cohorts import PAQUID_ENDS
from tests.outside import outside

RELEASE, ROOT = "bfc5962", Path(__file__).parents[2]
SEEDS = range(9)
JOBS = {
    "alzheimer.csv": ("source_dimension=2", "leaspy/alzheimer.csv", "TIME"),
    "PAQUID, scores": (
        f"{{name: pmprog.Feature(*ends) for name, ends in {PAQUID_ENDS}.items()}}",
        "paquid.csv",
        "age",
    ),
}
SCRIPT = """
import sys, time
sys.path.insert(0, {code!r})
import pmprog
visits, times = pmprog.read_visits({path!r}, time={time!r}), []
for seed in {seeds}:
    start = time.perf_counter()
    fit = pmprog.LogisticModel({model}).fit(visits, seed=seed, progress=False)
    assert fit.diagnostics.converged
    times.append(time.perf_counter() - start)
print(times)
"""


def timings(code, job, folder):
    """Each is a function that gives one time, so that the two versions can take turns."""
    model, name, time = job
    model += ", classic=True" * (code == str(ROOT))

    def script(seeds):
        return SCRIPT.format(
            code=code, path=str(outside(name)), time=time, seeds=seeds, model=model
        )

    def repeat(seed):
        command = [sys.executable, "-c", script([99, seed])]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[1]

    def first(seed):
        return process("-c", script([seed]), NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder))[0]

    return {
        "repeat fit": repeat,
        "new process": lambda seed: process("-c", script([seed]))[0],
        "first run ever": first,
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(
            ["git", "archive", RELEASE, "pmprog"], cwd=ROOT, capture_output=True, check=True
        )
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        for name, job in JOBS.items():
            old, new = (timings(str(code), job, folder) for code in (folder, ROOT))
            for kind in old:
                seeds = SEEDS[:3] if kind == "first run ever" else SEEDS
                before, now = zip(*((old[kind](s), new[kind](s)) for s in seeds), strict=True)
                print(
                    f"{name}, {kind}: median {median(now):.2f} s against {median(before):.2f} s, "
                    f"{median(now) / median(before):.2f} times ({mean(now) / mean(before):.2f} in "
                    "the mean)",
                    flush=True,
                )
