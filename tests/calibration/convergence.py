"""Whether default fits converge, on five seeds each."""

from tests.calibration.cases import HARD, REFERENCE, SIMULATED


def main():
    for name, case in (REFERENCE | SIMULATED | HARD).items():
        fits = []
        for seed in range(5):
            model, visits = case(seed)
            fit = model.fit(visits, seed=seed, progress=False)
            fits.append((fit.diagnostics, fit.idata["posterior"].sizes["draw"]))
        print(
            f"{name:32} {sum(d.converged for d, _ in fits)} of 5 converged; lowest ESS "
            f"{min(d.min_ess_bulk for d, _ in fits):.0f}; draws a chain {[n for _, n in fits]}",
            flush=True,
        )
