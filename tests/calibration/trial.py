"""Do planned trials have their planned power, and does enrichment work on a real cohort?

Run with `python -m tests.calibration.trial`. The simulator, the screening forecast and the two
analyses here are written from the model's equations and share no code with the planner.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import pmprog
from pmprog.data.events import Causes
from pmprog.example import example_population
from pmprog.results import groups
from tests.cohorts import PAQUID_ENDS, declare, paquid

TRUTH = {name: value[0] for name, value in example_population().values.items()}
FEATURES = ["MMSE", "FAQ", "RAVLT", "FDG"]
ENDS = np.array([[30, 0], [0, 30], [75, 0], [1.6, 0.6]])
DEATH = {"hazard_log_rate": -2.8, "hazard_time": 0.05, "hazard_rt": 0.1, "hazard_xi": 0.5}
DESIGN = {"outcome": "MMSE", "duration": 3, "slowing": 0.4, "dropout": 0.3}
DESIGN |= {"entry": {"MMSE": (18, 27)}}
AWKWARD = {"outcome": "FDG", "slowing": 0.6, "allocation": 2, "rebaseline": False, "power": 0.9}
SCENARIOS = {  # whether subjects die, and the changes to DESIGN
    "MMSE": (False, {}),
    "MMSE, progression halted": (False, {"slowing": 1}),
    "FDG, deaths, 2:1, screening value as baseline": (True, AWKWARD),
}


def known_fit(population=None, *, deaths=False):
    """A model with no uncertainty: by default the truth behind the example cohort."""
    population = population or example_population()
    spec, values = population.spec, population.values
    if deaths:
        spec = replace(spec, causes=Causes(pmprog.Event(), (1,), (True,)))
        values = values | {name: np.array([[value]]) for name, value in DEATH.items()}
        values["hazard_sources"] = np.zeros((1, 1, spec.n_sources))
        values["hazard_effect"] = np.zeros((1, 1, len(spec.coords["covariate"])))
    draws = {name: value[None] for name, value in values.items()}
    return pmprog.Fit(spec, {"posterior": groups.posterior(spec, draws)}, None)


class People(NamedTuple):
    age: np.ndarray
    carrier: np.ndarray
    xi: np.ndarray
    tau: np.ndarray
    shifts: np.ndarray
    """This and `values`, those at screening from 0 to 1, end in the feature."""
    values: np.ndarray

    def take(self, rows):
        return People(*(field[rows] for field in self))

    def curve(self, k, elapsed):
        g, rt = TRUTH["g"][k], np.exp(self.xi) * (self.age + elapsed - self.tau)
        logit = (g + 1) ** 2 / g * (TRUTH["v0"][k] * rt + self.shifts[..., k]) - np.log(g)
        return special.expit(logit).clip(1e-12, 1 - 1e-12)

    def measure(self, k, elapsed, rng):
        mean, precision, steps = self.curve(k, elapsed), TRUTH["precision"][k], np.ptp(ENDS[k])
        if np.isnan(precision):
            return rng.normal(mean, TRUTH["noise_std"][k]).clip(0, 1)
        return rng.binomial(int(steps), rng.beta(precision * mean, precision * (1 - mean))) / steps

    def lifetime(self, rng):
        """Gompertz, from screening."""
        start, by_age, by_rt, by_xi = DEATH.values()
        speed = np.exp(self.xi)
        now = start + by_age * (self.age - 74) + by_rt * speed * (self.age - self.tau)
        growth = by_age + by_rt * speed
        return np.log1p(growth * rng.exponential(np.exp(-now - by_xi * self.xi))) / growth


def arrivals(n, rng):
    carrier = 1.0 * (rng.random(n) < 0.4)
    xi = rng.normal(TRUTH["xi_effect"] * (carrier - 0.4), TRUTH["xi_std"])
    tau = rng.normal(TRUTH["tau_mean"] + TRUTH["tau_effect"] * (carrier - 0.4), TRUTH["tau_std"])
    shifts = rng.standard_normal((n, 2)) @ TRUTH["mixing_matrix"]
    people = People(rng.normal(71, 5, n), carrier, xi, tau, shifts, np.empty((n, 4)))
    for k in range(4):
        people.values[:, k] = people.measure(k, 0, rng)
    return people


def forecast_decline(people, k, duration, rng, particles=24_000):
    """The posterior mean given the screening visit alone, by importance sampling.

    Its noise blurs the forecasts: with 3,000 particles, the share above a cutoff is a point off.
    """
    result = np.empty(len(people.age))
    for carrier in (0, 1):
        prior = arrivals(4 * particles, rng)
        prior = prior.take(np.flatnonzero(prior.carrier == carrier)[:particles])
        decline = (prior.curve(k, duration) - prior.curve(k, 0)) * np.ptp(ENDS[k])
        tables = []
        for j, precision in enumerate(TRUTH["precision"][:3]):
            mean, n = prior.curve(j, 0), int(np.ptp(ENDS[j]))
            shapes = precision * mean, precision * (1 - mean)
            tables.append(stats.betabinom.logpmf(np.arange(n + 1)[:, None], n, *shapes))
        # A particle is a time since tau. Reweight it from all ages to the candidate's own.
        centre = TRUTH["tau_mean"] + TRUTH["tau_effect"][0] * (carrier - 0.4)
        since, fdg = prior.age - prior.tau, prior.curve(3, 0)
        offered = stats.norm.logpdf(since, 71 - centre, np.hypot(5, TRUTH["tau_std"]))
        rows = np.flatnonzero(people.carrier == carrier)
        for part in np.array_split(rows, len(rows) // 20 + 1):
            age, values = people.age[part, None], people.values[part]
            log = -offered - ((age - since - centre) / TRUTH["tau_std"]) ** 2 / 2
            log -= ((values[:, 3:] - fdg) / TRUTH["noise_std"][3]) ** 2 / 2
            for j, table in enumerate(tables):
                log += table[np.rint(values[:, j] * (len(table) - 1)).astype(int)]
            weights = np.exp((log - log.max(1, keepdims=True)).clip(-60).astype("float32"))
            result[part] = weights @ decline / weights.sum(1)
    return result


def ancova(x, y, seen):
    """The t statistic of `x[..., 1]` in each trial's least squares on the completers."""
    x, y = x * seen[..., -1:], y[..., -1:] * seen[..., -1:]
    inverse = np.linalg.inv(x.mT @ x)
    beta = inverse @ x.mT @ y
    variance = np.square(y - x @ beta).sum((1, 2)) / (seen[..., -1].sum(1) - 3)
    return beta[:, 1, 0] / np.sqrt(variance * inverse[:, 1, 1])


def mmrm(x, y, seen):
    """The same at the last visit, by generalised least squares on all visits.

    The unstructured covariance is fitted by EM, with `n - 3` as its divisor.
    """
    trials, n, visits = y.shape
    z, reached = np.dstack([x, y * seen]), seen.sum(-1, keepdims=True)
    sums = [(z * (reached == m)).mT @ z for m in range(visits + 1)]
    beta, sigma = np.zeros((trials, 3, visits)), np.tile(np.eye(visits), (trials, 1, 1))
    for _ in range(25):
        total = np.zeros_like(sums[0])
        for m, products in enumerate(sums):  # `fill` maps a row to its expected complete row
            slope = np.linalg.solve(sigma[:, :m, :m], sigma[:, :m, m:])
            fill = np.tile(np.eye(3 + visits), (trials, 1, 1))
            fill[:, :3, 3 + m :] = beta[..., m:] - beta[..., :m] @ slope
            fill[:, 3 : 3 + m, 3 + m :] = slope
            total += fill.mT @ products @ fill
            unexplained = sigma[:, m:, m:] - sigma[:, m:, :m] @ slope
            total[:, 3 + m :, 3 + m :] += products[:, :1, :1] * unexplained
        beta = np.linalg.solve(total[:, :3, :3], total[:, :3, 3:])
        sigma = (total[:, 3:, 3:] - total[:, 3:, :3] @ beta) / (n - 3)
    information = np.zeros((trials, 3, visits, 3, visits))
    for m, products in enumerate(sums):
        weight = np.linalg.inv(sigma[:, :m, :m])
        information[:, :, :m, :, :m] += np.einsum("tab,tjk->tajbk", products[:, :3, :3], weight)
    covariance = np.linalg.inv(information.reshape(trials, 3 * visits, -1))
    return beta[:, 1, -1] / np.sqrt(covariance[:, 2 * visits - 1, 2 * visits - 1])


def rejections(pool, protocol, arms, slowing, deaths, trials, rng):
    """The share of trials, each drawn from `pool`, that find a difference."""
    k, treated, found = FEATURES.index(protocol.outcome), np.repeat([0, 1], arms), []
    times = np.array(protocol.schedule if protocol.analysis == "mmrm" else [protocol.duration])
    for _ in range(trials // 250):
        people = pool.take(rng.integers(len(pool.age), size=(250, len(treated))))
        baseline = people.measure(k, 0, rng) if protocol.rebaseline else people.values[..., k]
        y = np.dstack([people.measure(k, t * (1 - slowing * treated), rng) for t in times])
        leaves = rng.exponential(-protocol.duration / np.log1p(-protocol.dropout), baseline.shape)
        seen = (np.minimum(leaves, people.lifetime(rng)) if deaths else leaves)[..., None] > times
        x = np.dstack(np.broadcast_arrays(1.0, treated, baseline))
        t = {"ancova": ancova, "mmrm": mmrm}[protocol.analysis](x, y - baseline[..., None], seen)
        found.append(2 * stats.t.sf(np.abs(t), seen[..., -1].sum(1) - 3) < protocol.alpha)
    return np.mean(found)


def check_power(scenario, trials, candidates, rng):
    """Planned against simulated, for both analyses, with and without enrichment."""
    deaths, changes = SCENARIOS[scenario]
    design, people = DESIGN | changes, arrivals(candidates, rng)
    mmse, (low, high) = np.rint(30 * (1 - people.values[:, 0])), design["entry"]["MMSE"]
    people = people.take((low <= mmse) & (mmse <= high))
    # Fresh particles for each block, or their noise would shift every forecast the same way.
    k, blocks = FEATURES.index(design["outcome"]), np.array_split(np.arange(len(people.age)), 12)
    decline = np.concatenate(
        [forecast_decline(people.take(rows), k, design["duration"], rng) for rows in blocks]
    )
    rows = {}
    for analysis in ("ancova", "mmrm"):
        fit = known_fit(deaths=deaths)
        plan = pmprog.plan_trial(fit, **design, analysis=analysis, enrichment=0.3)
        for share, row in plan.summary().iterrows():
            pool = people.take(decline >= row["cutoff"]) if share < 1 else people
            arms = row[["n_placebo", "n_treated"]].astype(int)
            power, null = (
                rejections(pool, plan.protocol, arms, slowing, deaths, trials, rng)
                for slowing in (design["slowing"], 0)
            )
            rows[scenario, analysis, share] = {
                "n": int(row["n"]),
                "planned": plan.protocol.power,
                "power": power,
                "no effect": null,
                "screened": int(row["screened"]),
                "needed": round(row["n"] * candidates / len(pool.age)),
            }
    return pd.DataFrame.from_dict(rows, orient="index")


HELD_OUT = {
    "forecast from BVRT, IST, HIER and age": {"screening": ["BVRT", "IST", "HIER"]},
    "from MMSE too, entry MMSE >= 24": {"entry": {"MMSE": (24, None)}, "rebaseline": False},
}


def held_out(fit, visits, options, years=5):
    """The plan, and for each eligible subject whether it enrols them and what they then did."""
    plan = pmprog.plan_trial(fit, "MMSE", years, enrichment=0.5, **options)
    first = visits.groupby("ID").head(1).dropna(subset="MMSE")
    hidden = {name: np.nan for name in PAQUID_ENDS if name not in plan.protocol.screening}
    table = plan.screen(first.assign(**hidden)).join(first.set_index("ID")[["TIME", "MMSE"]])
    later = visits.dropna(subset="MMSE").join(table["TIME"].rename("start"), on="ID")
    later = later.assign(miss=(later["TIME"] - later["start"] - years).abs())
    nearest = later[later["miss"] <= years / 2].sort_values("miss").groupby("ID")["MMSE"].first()
    return plan, table.assign(change=nearest - table["MMSE"])[table["eligible"]].dropna()


def real_gain(baseline, change, chosen):
    """A trial's size goes as the ANCOVA's residual variance over the squared mean change."""

    def size(x, y):
        return y.var(ddof=2) * (1 - np.corrcoef(x, y)[0, 1] ** 2) / y.mean() ** 2

    return 1 - size(baseline[chosen], change[chosen]) / size(baseline, change)


def check_paquid(rng, folds=3):
    visits, results = paquid(), {name: [] for name in HELD_OUT}
    for fold in range(folds):
        out = visits["ID"].astype(int) % folds == fold
        fit = pmprog.LogisticModel(declare(PAQUID_ENDS), classic=True).fit(
            visits[~out], seed=0, progress=False
        )
        for name, options in HELD_OUT.items():
            results[name].append(held_out(fit, visits[out], options))
    rows = {}
    for name, parts in results.items():
        plans, tables = zip(*parts, strict=True)
        table, planned = pd.concat(tables), sum(plan.summary() for plan in plans) / folds
        baseline, change, enrol = (table[c].to_numpy() for c in ("MMSE", "change", "enrol"))
        oldest = (table["TIME"].rank(ascending=False) <= enrol.sum()).to_numpy()
        again = rng.integers(len(table), size=(2000, len(table)))
        gains = [real_gain(baseline[i], change[i], enrol[i]) for i in again]
        rows[name] = {"subjects, enrolled": f"{len(table)}, {enrol.sum()}"}
        for group, seen, share in (("all", change, 1.0), ("enrolled", change[enrol], 0.5)):
            mean, sd = planned.loc[share, ["placebo_mean", "placebo_sd"]]
            rows[name][f"{group}: planned change (SD)"] = f"{mean:.2f} ({sd:.2f})"
            rows[name][f"{group}: real change (SD)"] = f"{seen.mean():.2f} ({seen.std(ddof=1):.2f})"
        rows[name] |= {
            "planned gain": f"{1 - planned['n'].iloc[1] / planned['n'].iloc[0]:.0%}",
            "real gain": f"{real_gain(baseline, change, enrol):.0%}",
            "its 90% interval": "{:.0%} to {:.0%}".format(*np.quantile(gains, [0.05, 0.95])),
            "real gain from age alone": f"{real_gain(baseline, change, oldest):.0%}",
        }
    return pd.DataFrame(rows)


def main():
    rng = np.random.default_rng(0)
    table = pd.concat([check_power(name, 4000, 150_000, rng) for name in SCENARIOS])
    print("Simulated trials, 4,000 for each figure", table.round(3).to_string(), sep="\n")
    print("\nPAQUID, subjects held out of the fit", check_paquid(rng).to_string(), sep="\n")
    assert (table["power"] - table["planned"]).abs().max() <= 0.03, "power is off by over 3 points"
    assert (table["no effect"] - 0.05).abs().max() <= 0.012, "the test's level is not 5%"


if __name__ == "__main__":
    main()
