"""Users' terms that several test files share."""

import numpy as np

from pmprog import Prior, Term

PRACTICE = Term(
    "practice",
    parameters={"gain": Prior("Normal", mu=0, sigma=0.5)},
    columns=["retest"],
    logit=lambda logit, gain, retest: logit - gain * retest,
)
CEILING = Term(
    "ceiling",
    parameters={"top": Prior("Beta", alpha=6, beta=2)},
    curve=lambda curve, top: top * curve,
)
EVERY_HOOK = [
    PRACTICE,
    CEILING,
    Term(
        "pause",
        {"delay": Prior("HalfNormal", sigma=0.5)},
        {"again": "retest"},
        shared=["delay"],
        features=["y1", "y2"],
        elapsed=lambda elapsed, delay, again: elapsed - np.where(again > 0, delay, 0),
    ),
    Term(
        "unsteady",
        {"unsteady_std": Prior("LogNormal", mu=-1, sigma=0.3)},
        traits={"unsteady": "unsteady_std", "mood": Prior("Normal", mu=0.1, sigma=0.2)},
        features=["y0", "y1"],
        noise=lambda noise, unsteady, mood, curve: noise * np.exp(unsteady + mood * curve),
    ),
]


def with_retest(visits):
    """`retest` is 0 at a subject's first visit and 1 after it."""
    return visits.assign(retest=1.0 * visits["ID"].duplicated())


def practised(truth, n, gains, visits=6, seed=0):
    """A simulated cohort whose logits are lower by `gains` after the first visit."""
    table, subjects = truth.cohort(n, visits, seed=seed)
    table, rng = with_retest(table), np.random.default_rng(seed)
    logits = truth.logits(subjects.loc[table["ID"]], table["TIME"].to_numpy())
    logits -= np.outer(table["retest"], gains)
    for k, family in enumerate(truth.families):
        table[truth.names[k]] = truth.measure(family, logits[:, k], rng)
    return table
