"""Recovery of simulated subtypes, and whether `compare` invents one."""

from itertools import permutations

import numpy as np
from scipy.special import expit, logsumexp

from pmprog import LogisticModel, compare
from tests.calibration.cases import THREE_TYPES, TWO_TYPES
from tests.simulator import Truth


def oracle(truth, table, samples=60_000):
    """Each subject's likeliest subtype under the true parameters, by sampling from the prior."""
    prior = truth.subjects(samples, np.random.default_rng(0))
    start = truth.logits(prior, 0.0).astype(np.float32)
    pace, subtype, best = (
        (truth.logits(prior, 1.0) - truth.logits(prior, 0.0)).astype(np.float32),
        prior["subtype"].to_numpy(),
        [],
    )
    for _, rows in table.groupby("ID"):
        visits = zip(rows["TIME"], rows[truth.names].to_numpy(np.float32), strict=True)
        misfit = sum(np.square(expit(start + pace * t) - y).sum(1) for t, y in visits)
        log_weights = -0.5 * misfit / truth.noise_std**2
        best.append(
            np.argmax([logsumexp(log_weights[subtype == c]) for c in range(len(truth.offsets))])
        )
    return np.array(best)


def accuracy(found, true):
    return max(
        np.mean(np.array(order)[found] == true) for order in permutations(range(true.max() + 1))
    )


def main():
    for offsets in (TWO_TYPES, THREE_TYPES):
        rows = []
        for seed in range(5):
            truth = Truth(n_sources=offsets.shape[1] - 2, seed=seed, offsets=offsets)
            table, true = truth.cohort(300)
            fit = LogisticModel(
                truth.features, truth.n_sources, subtypes=len(offsets), classic=True
            ).fit(table, seed=seed, progress=False)
            found, labels = fit.subjects.summary()["subtype"].to_numpy(), true["subtype"].to_numpy()
            rows.append(
                [
                    fit.diagnostics.converged,
                    accuracy(found, labels),
                    np.mean(oracle(truth, table) == labels),
                ]
            )
        print(
            f"{len(offsets)} subtypes: converged, accuracy, that of the true parameters\n",
            np.round(rows, 3),
            flush=True,
        )
    for offsets in (None, TWO_TYPES):
        for seed in range(3):
            truth = Truth(seed=seed, offsets=offsets)
            models = {n: LogisticModel(truth.features, 1, subtypes=n, classic=True) for n in (1, 2)}
            table = compare(models, truth.cohort(150)[0], seed=seed, progress=False)
            print(
                f"truth {1 + (offsets is not None)}: first {table.index[0]}, "
                f"preferred {table['preferred'].idxmax()}, "
                f"difference {table['elpd_diff'].min():.1f} "
                f"({table['elpd_diff_se'].max():.1f}), "
                f"converged {table['converged'].all()}",
                flush=True,
            )
