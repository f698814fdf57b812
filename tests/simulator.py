"""Simulated cohorts with known truth, from the equations and with no code of pmprog's."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.special import expit

from pmprog import Feature

STEPS = {"score": 30, "ordinal": 4, "bernoulli": 1, "rounded": 6}
COUNT_PRECISION = 8.0
BLUR = 0.3
CUTS = np.array([-2.5, -0.5, 0.5, 2.5])


@dataclass
class Truth:
    """A population. `families` may also hold "linear" and "censored", which are Gaussian."""

    families: tuple = ("gaussian",) * 4
    n_sources: int = 1
    seed: int = 0
    tau_mean: float = 70.0
    tau_std: float = 5.0
    xi_std: float = 0.5
    zeta_std: float = 0.0
    noise_std: float = 0.05
    dof: float = 4.0
    precision: float = 40.0
    shared_speed: bool = False
    loading: float = 0.6
    tau_effect: float = 0.0
    """Of the 0/1 column `group`. The column `noise` never has an effect."""
    xi_effect: float = 0.0
    offsets: np.ndarray | None = None
    """(subtype, trait) for equally common subtypes; the traits are xi, tau and the sources."""
    hazards: list = field(default_factory=list)
    """For each terminal cause: the log rate, and the coefficients of rt and xi."""

    def __post_init__(self):
        rng, k = np.random.default_rng([self.seed, 1]), len(self.families)
        self.names = [f"y{i}" for i in range(k)]
        self.linear = np.array([family == "linear" for family in self.families])
        self.intercept = np.where(self.linear, 0.4, rng.uniform(-1.2, 0.3, k))
        self.slope = np.full(k, 0.2) if self.shared_speed else rng.uniform(0.12, 0.35, k)
        self.slope[self.linear] /= 5
        directions = null_space(self.slope[None]) @ np.linalg.qr(rng.normal(size=(k - 1,) * 2))[0]
        strengths = self.loading * np.sqrt(k) / 2 * 0.75 ** np.arange(self.n_sources)
        self.loadings = directions[:, : self.n_sources] * strengths

    @property
    def features(self):
        special = {
            "linear": Feature(direction="rises"),
            "censored": Feature(detection_limits=(0.1, 0.85)),
            "gaussian": Feature(),
            "negative_binomial": Feature(
                direction="rises", family="negative_binomial", valid=(0, 1e9)
            ),
            "student_t": Feature(family="student_t", valid=(None, 50)),
        }
        return {
            name: special.get(family) or Feature(0, STEPS[family], family=family)
            for name, family in zip(self.names, self.families, strict=True)
        }

    def subjects(self, n, rng):
        group = rng.integers(2, size=n)
        traits = rng.normal(size=(n, 2 + self.n_sources))
        traits[:, :2] *= self.xi_std, self.tau_std
        subtype = np.zeros(n, int)
        if self.offsets is not None:
            subtype = rng.integers(len(self.offsets), size=n)
            traits += self.offsets[subtype]
        table = {
            "xi": traits[:, 0] + self.xi_effect * (group - 0.5),
            "tau": traits[:, 1] + self.tau_effect * (group - 0.5) + self.tau_mean,
            **{f"sources_{s}": traits[:, 2 + s] for s in range(self.n_sources)},
            "group": group,
            "noise": rng.normal(50, 10, n),
            "subtype": subtype,
        }
        if self.zeta_std:
            table |= {f"zeta_{name}": rng.normal(0, self.zeta_std, n) for name in self.names}
        return pd.DataFrame(table, pd.Index([f"s{i:05d}" for i in range(n)], name="ID"))

    def logits(self, subjects, time):
        rt = np.exp(subjects["xi"].to_numpy()) * (time - subjects["tau"].to_numpy())
        shifts = subjects.filter(like="sources_").to_numpy() @ self.loadings.T
        own = np.exp(subjects.filter(like="zeta_").to_numpy()) if self.zeta_std else 1
        return self.intercept + np.outer(rt, self.slope) * own + shifts

    def measure(self, family, eta, rng):
        mean = eta if family == "linear" else expit(eta)
        if family == "score":
            chance = rng.beta(self.precision * mean + 1e-9, self.precision * expit(-eta) + 1e-9)
            return 1.0 * rng.binomial(STEPS[family], chance)
        if family == "rounded":
            return np.round(STEPS[family] * expit(eta + BLUR * rng.logistic(size=len(eta))))
        if family == "negative_binomial":
            return 1.0 * rng.negative_binomial(
                COUNT_PRECISION, 1 / (1 + np.exp(eta + 1) / COUNT_PRECISION)
            )
        if family in ("ordinal", "bernoulli"):
            cuts = CUTS if family == "ordinal" else np.zeros(1)
            return 1.0 * (rng.random((len(eta), 1)) < expit(eta[:, None] - cuts)).sum(1)
        noise = rng.standard_t(self.dof if family == "student_t" else 1e9, len(eta))
        y = mean + self.noise_std * noise
        return y.clip(0.1, 0.85) if family == "censored" else y

    def event_times(self, subjects, entry, rng):
        """(subject, cause), by summing the hazard over a fine grid. Infinite beyond 15 years."""
        grid = entry[:, None] + np.arange(0.005, 15, 0.01)
        xi, tau = subjects[["xi"]].to_numpy(), subjects[["tau"]].to_numpy()
        times = []
        for log_rate, on_rt, on_xi in self.hazards:
            area = 0.01 * np.exp(log_rate + on_rt * np.exp(xi) * (grid - tau) + on_xi * xi).cumsum(
                1
            )
            steps = (area < rng.exponential(size=(len(entry), 1))).sum(1)
            times.append(np.where(steps < grid.shape[1], entry + 0.005 + 0.01 * steps, np.inf))
        return np.column_stack(times)

    def cohort(self, n=100, visits=6, *, seed=None, empty=0.0, entry=(67.0, 4.0), gap=1.0):
        """The table of visits, and the subjects' true values. `visits` may be one a subject."""
        rng = np.random.default_rng([self.seed if seed is None else seed, 2])
        subjects, counts = self.subjects(n, rng), np.broadcast_to(visits, n)
        first, rows = rng.normal(*entry, n), np.repeat(np.arange(n), counts)
        gaps = np.broadcast_to(gap, n)
        time = first[rows] + gaps[rows] * (np.arange(len(rows)) - (counts.cumsum() - counts)[rows])
        eta = self.logits(subjects.iloc[rows], time)
        values = np.column_stack(
            [self.measure(f, eta[:, k], rng) for k, f in enumerate(self.families)]
        )
        values[rng.random(values.shape) < empty] = np.nan
        table = pd.DataFrame({"ID": subjects.index[rows], "TIME": time})
        table[self.names] = values
        table[["group", "noise"]] = subjects[["group", "noise"]].to_numpy()[rows]
        if self.hazards:
            times, closing = self.event_times(subjects, first, rng), first + gaps * counts
            subjects["event"] = end = times.min(1)
            table["EVENT_TIME"] = np.minimum(end, closing)[rows]
            table["EVENT_BOOL"] = ((1 + times.argmin(1)) * (end < closing))[rows]
            table = table[time < end[rows]].reset_index(drop=True)
        return table, subjects
