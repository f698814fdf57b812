"""Whether fits converge, on five seeds each, and on twenty for the smallest cohort."""

from dataclasses import replace

from tests.calibration.cases import HARD, REFERENCE, SIMULATED
from tests.calibration.runs import each

CASES = REFERENCE | SIMULATED | HARD


def one_fit(name, seed, classic):
    model, visits = CASES[name](seed)
    fit = replace(model, classic=classic).fit(visits, seed=seed, cores=1, progress=False)
    return fit.diagnostics, fit.idata["posterior"].sizes["draw"]


def main(classic=True):
    runs = [(name, seed) for name in CASES for seed in range(20 if name == "5 subjects" else 5)]
    results = each(one_fit, [(*run, classic) for run in runs])
    for name in CASES:
        fits = [result for run, result in zip(runs, results, strict=True) if run[0] == name]
        print(
            f"{name:32} {sum(d.converged for d, _ in fits)} of {len(fits)} converged; lowest ESS "
            f"{min(d.min_ess_bulk for d, _ in fits):.0f}; draws a chain {[n for _, n in fits]}",
            flush=True,
        )
