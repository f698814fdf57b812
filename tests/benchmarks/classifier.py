"""Time the classifier beside Bambi, and the primitive beside trueml.

    python -m venv .peers/bambi
    .peers/bambi/bin/pip install 'bambi==0.21.*' nutpie==0.16.11 trueml==0.0.2
    python -m tests.benchmarks.classifier [primitive] [german] [large]

PMPROG_BAMBI_PYTHON names another interpreter for the peers. Every job runs in a process of its
own, so this file's top level imports only what both environments have.
"""

import importlib.util
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
PEERS = Path(os.environ.get("PMPROG_BAMBI_PYTHON", ROOT / ".peers" / "bambi" / "bin" / "python"))
EPOCH_SHAPES = {(100, 2): 200, (100_000, 50): 3}  # and the epochs in one timing


def simulated(rows, columns):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    return x, (rng.logistic(size=rows) < x @ rng.normal(0, 0.5, columns) - 0.5).astype(float)


def load_pmprog():
    import pmprog.classifier.sampling  # `fit` would import it, inside the timed call

    estimator = pmprog.BayesianLogisticRegression

    def fit(x, y, seed):
        return estimator(1, 1, standardize=False, draws=1000, random_state=seed).fit(x, y).idata_

    return fit


def load_bambi():
    import bambi
    import nutpie  # noqa: F401 (PyMC would import it, inside the timed call)
    import pandas as pd

    # Bambi's default is PyMC's own sampler, which is slower.
    settings = {"inference_method": "nutpie", "cores": min(4, os.cpu_count()), "progressbar": False}

    def fit(x, y, seed):
        table = pd.DataFrame(x).add_prefix("x")
        priors = {name: bambi.Prior("Normal", mu=0, sigma=1) for name in ("common", "Intercept")}
        formula = "y ~ " + " + ".join(table.columns)
        model = bambi.Model(formula, table.assign(y=y), family="bernoulli", priors=priors)
        return model.fit(draws=1000, chains=4, random_seed=seed, **settings)

    return fit


def time_fits(library, x, y, repeats):
    """For each fit: its seconds, the imports' seconds, peak memory, and the draws to judge."""
    start = time.perf_counter()
    fit = {"pmprog": load_pmprog, "Bambi": load_bambi}[library]()
    imports, results = time.perf_counter() - start, []
    for seed in range(repeats):
        start = time.perf_counter()
        tree = fit(x, y, seed)
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        results.append(
            {
                "seconds": seconds,
                "imports": imports,
                "megabytes": peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
                "posterior": {name: v.values for name, v in tree.posterior.data_vars.items()},
                "diverging": tree.sample_stats["diverging"].values,
            }
        )
    return results


def time_epochs(shape):
    """Median seconds an epoch of pmprog and of trueml, timed in turns in one process."""
    # trueml 0.0.2 as published cannot be imported: its `__init__` names files that it lacks.
    # With that one file skipped, its logistic regression runs unchanged.
    sys.modules["trueml"] = importlib.util.module_from_spec(importlib.util.find_spec("trueml"))
    from trueml.linear_model import LogisticRegression as Peer

    from pmprog import LogisticRegression

    x, y = simulated(*shape)
    ours, theirs = LogisticRegression(shape[1], lr=0.1, seed=0), Peer(lr=0.1, history=False)
    column, n, epochs = y[:, None], len(y), EPOCH_SHAPES[shape]
    steps = (
        lambda: ours.backward(*ours.grad(x, (ours.forward(x) - y) / n)),
        lambda: theirs.backward((theirs.forward(x) - column) / n),
    )
    turns = [[timeit.timeit(step, number=epochs) for step in steps] for _ in range(200)]
    np.testing.assert_allclose(ours.weights, theirs.weights.ravel(), atol=0.05)
    return np.median(turns, axis=0) / epochs


def in_new_process(python, job, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "job")
        file.write_bytes(pickle.dumps((job.__name__, arguments)))
        command = [python, "-m", "tests.benchmarks.classifier", "--job", file]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{job.__name__} failed under {python}:\n{done.stderr}")
        return pickle.loads(file.read_bytes())


def fit_both(x, y, repeats):
    """Pairs of results, pmprog's then Bambi's, one pair for each repeat."""
    ours = in_new_process(sys.executable, time_fits, "pmprog", x, y, repeats)
    return list(zip(ours, in_new_process(PEERS, time_fits, "Bambi", x, y, repeats), strict=True))


def report(title, pair, with_imports):
    from pmprog.inference.diagnostics import diagnose

    print(title)
    rates = []
    for library, result in zip(("pmprog", "Bambi"), pair, strict=True):
        verdict = diagnose(result["posterior"], result["diverging"])
        if not verdict.converged:
            print(f"  {library:7} no time: {verdict}")
            continue
        seconds = result["seconds"] + with_imports * result["imports"]
        rates.append(verdict.min_ess_bulk / seconds)
        print(
            f"  {library:7}{seconds:7.2f} s  ESS {verdict.min_ess_bulk:6.0f}  {rates[-1]:8.1f} "
            f"ESS/s  {result['diverging'].size} draws  peak {result['megabytes']:.0f} MB"
        )
    if len(rates) == 2:
        print(f"  ratio  {rates[0] / rates[1]:7.1f}")


def primitive():
    for shape in EPOCH_SHAPES:
        ours, theirs = 1e6 * in_new_process(PEERS, time_epochs, shape)
        print(
            f"An epoch on {shape[0]:,} by {shape[1]}: pmprog {ours:.1f} us, trueml {theirs:.1f} "
            f"us, ratio {theirs / ours:.2f} (target 1)"
        )


def german():
    from tests.outside import ROOT as DATA

    if not (path := DATA / "german_credit.csv").exists():
        print(f"German credit is skipped: there is no {path}.")
        return
    table = np.genfromtxt(path, delimiter=",", names=True)
    x = np.column_stack([table[name] for name in table.dtype.names if name != "y"])
    x = (x - x.mean(0)) / x.std(0)
    fit_both(x, table["y"], 1)  # fills both libraries' caches of compiled code on disk
    first, second = fit_both(x, table["y"], 2)
    report("German credit, new process, imports included (target 2)", first, True)
    report("German credit, repeat fit (target 10)", second, False)


def large():
    fit_both(*simulated(1000, 20), 1)  # fills the caches, as above
    (pair,) = fit_both(*simulated(50_000, 20), 1)
    report("50,000 by 20, the first call in a process (target 10, under 1,000 MB)", pair, False)
    report("50,000 by 20, the same with imports included", pair, True)


def main(arguments=()):
    if "--job" in arguments:
        file = Path(arguments[1])
        name, values = pickle.loads(file.read_bytes())
        file.write_bytes(pickle.dumps(globals()[name](*values)))
        return
    parts = {part.__name__: part for part in (primitive, german, large)}
    if set(arguments) - set(parts) or not PEERS.exists():
        sys.exit(__doc__)
    print(f"{os.cpu_count()} cores. A ratio above 1 favours pmprog. ESS is the lowest bulk ESS.")
    for name in arguments or parts:
        parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
