"""Simulated trials and treated cohorts with known truth, with no code of pmprog's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pmprog import Feature
from pmprog.model.spec import EXTRAS

NAMES = ["y0", "y1", "y2"]
FEATURES = {name: Feature(valid=(-1, 2)) for name in NAMES}
LEVEL, SLOPE = np.array([-0.6, -0.2, -1.0]), np.array([0.35, 0.25, 0.3])
FOR_TRIALS = {"without": [x for x in EXTRAS if x not in ("entry", "correlation")]}


def people(n, rng):
    """Each subject's speed, and their logits at entry. The later stages are a little faster."""
    stage, own = rng.standard_normal((2, n))
    speed = np.exp(0.45 * (0.3 * stage + 0.95 * own) - 0.1)
    return speed, LEVEL + 2 * stage[:, None] * SLOPE + 0.3 * rng.standard_normal((n, 3))


def as_table(ids, time, values, **columns):
    """From arrays by (subject, visit), and `values` by (subject, visit, feature)."""
    flat = {name: np.broadcast_to(x, time.shape).ravel() for name, x in columns.items()}
    table = pd.DataFrame({"ID": np.repeat(ids, time.shape[1]), "TIME": time.ravel(), **flat})
    table[NAMES] = values.reshape(-1, len(NAMES))
    return table


def subject_ids(n):
    return np.array([f"s{i:05d}" for i in range(n)])


@dataclass
class Trial:
    """18 months, with an entry criterion on `y0`, and drop-out that follows the last value."""

    ratio: float = 0.7
    relief: float = 0.0
    placebo: float = 0.0
    """A benefit in both arms that comes within months, and fades."""
    practice: float = 0.0
    """A gain in both arms from each of the first few tests."""
    other_curve: bool = False
    """A Gompertz curve, on a clock that speeds up."""
    noise: float = 0.04
    times: tuple = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5)

    def course(self, speed, level, arm, t):
        """(subject, visit, feature), for `arm` by subject and `t` by visit."""
        clock = np.outer(np.where(arm, self.ratio, 1), t)
        clock = clock * (0.7 + 0.3 * clock) if self.other_curve else clock
        gain = self.placebo * 4 * t * np.exp(1 - 4 * t) + self.practice * -np.expm1(-4 * t)
        gain = gain + self.relief * np.outer(arm, t > 0)
        eta = level[:, None] + (speed[:, None] * clock)[..., None] * SLOPE - gain[..., None]
        return np.exp(-np.exp(-0.7 * eta - 0.37)) if self.other_curve else expit(eta)

    def enrolled(self, n, rng):
        speed, level = people(4 * n, rng)
        screening = self.course(speed, level, np.zeros(4 * n), np.zeros(1))[:, 0, 0]
        screening += self.noise * rng.standard_normal(4 * n)
        chosen = np.flatnonzero((screening > 0.2) & (screening < 0.6))[:n]
        return speed[chosen], level[chosen]

    def difference(self, horizon):
        """By feature, the true mean of treated less untreated."""
        speed, level = self.enrolled(20_000, np.random.default_rng(0))
        arms = (np.full(len(speed), arm) for arm in (1, 0))
        treated, control = (self.course(speed, level, arm, np.array([horizon])) for arm in arms)
        return (treated - control).mean((0, 1))

    def visits(self, n, seed):
        rng, t = np.random.default_rng([seed, 17]), np.array(self.times)
        arm = rng.permutation(n) % 2
        values = self.course(*self.enrolled(n, rng), arm, t)
        values += self.noise * rng.standard_normal(values.shape)
        leaves = rng.random((n, len(t))) < expit(-3.3 + 3 * (values[..., 0] - 0.45))
        stays = (leaves.cumsum(1) - leaves) == 0
        table = as_table(subject_ids(n), np.tile(t, (n, 1)), values, arm=arm[:, None])
        return table[stays.ravel()].reset_index(drop=True)


def medicated(n, seed, ratio=1.0, relief=0.7, n_visits=7):
    """Yearly visits. The drug starts after a measured `y0` above 0.45, and never stops.

    It also gives each subject's untreated time of crossing `y0` = 0.6.
    """
    rng = np.random.default_rng([seed, 18])
    speed, level = people(n, rng)
    level -= 2 * SLOPE
    drug, values, clock = np.zeros((n, n_visits)), np.empty((n, n_visits, 3)), np.zeros(n)
    for j in range(n_visits):
        if j:
            drug[:, j] = np.maximum(drug[:, j - 1], values[:, j - 1, 0] > 0.45)
            clock = clock + np.where(drug[:, j], ratio, 1)
        eta = level + np.outer(speed * clock, SLOPE) - relief * drug[:, j, None]
        values[:, j] = expit(eta) + 0.04 * rng.standard_normal((n, 3))
    time = np.tile(np.arange(1.0 * n_visits), (n, 1))
    crossing = pd.Series((logit(0.6) - level[:, 0]) / (speed * SLOPE[0]), subject_ids(n))
    return as_table(subject_ids(n), time, values, drug=drug), crossing


HEAD_SIZE, PRACTICE = 0.003, -0.3


def multicentre(n, seed, offsets, nuisance=True):
    """Five yearly visits at sites with these (site, feature) offsets of the logits.

    With `nuisance`, head size shifts `y0`, and practice shifts `y1` after the first visit.
    """
    rng = np.random.default_rng([seed, 19])
    (speed, level), t = people(n, rng), np.arange(5.0)
    site, head = np.arange(n) % len(offsets), rng.normal(1500, 150, n).round()
    eta = (level + offsets[site])[:, None] + np.outer(speed, t)[..., None] * SLOPE
    eta[..., 0] += nuisance * HEAD_SIZE * (head[:, None] - 1500)
    eta[..., 1] += nuisance * PRACTICE * (t > 0)
    values = expit(eta) + 0.04 * rng.standard_normal(eta.shape)
    names = np.array([f"site {i:03d}" for i in site])[:, None]
    columns = {"site": names, "head": head[:, None], "retest": 1.0 * (t > 0)}
    return as_table(subject_ids(n), np.tile(t, (n, 1)), values, **columns)
