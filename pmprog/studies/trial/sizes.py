"""A planned trial, as numbers and tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmprog.arguments import whole
from pmprog.results.fit import Results
from pmprog.results.tables import interval
from pmprog.studies.trial.analysis import power_at, sample_size
from pmprog.studies.trial.observed import Observed, seen_at
from pmprog.studies.trial.protocol import Protocol
from pmprog.studies.trial.simulation import Simulated


@dataclass(frozen=True, repr=False, eq=False)
class TrialSizes:
    """The numbers of a `TrialPlan`."""

    fit: Results
    protocol: Protocol
    simulated: Simulated
    observed: Observed | None
    prob: float

    @cached_property
    def tradeoff(self) -> pd.DataFrame:
        """One row for each share of the eligible who are enrolled, from all down to a tenth."""
        protocol, (shares, cutoffs, found, enrolled, _) = self.protocol, self.simulated
        sizes = sample_size(found, protocol.power, protocol.alpha)
        arms = np.ceil(sizes[..., None] * protocol.arms)
        total = arms.sum(-1)
        columns: dict[str, np.ndarray] = {}
        for name, draws in {"n": total, "screened": np.ceil(total / enrolled - 1e-6)}.items():
            median, lower, upper = interval(draws, self.prob).values()
            columns |= {name: median, f"{name}_lower": lower, f"{name}_upper": upper}
        columns["n_placebo"], columns["n_treated"] = interval(arms, self.prob)["median"].T
        counts = {name: column.clip(max=1e15).astype(int) for name, column in columns.items()}
        table = pd.DataFrame(counts, pd.Index(shares, name="enrolled_share")).assign(
            assurance=power_at(found, columns["n"], protocol.alpha).mean(0),
            cutoff=np.where(shares < 1, cutoffs, np.nan),
            placebo_mean=found.placebo_mean.mean(0),
            placebo_sd=found.placebo_sd.mean(0),
            effect=found.effect.mean(0),
            completing=found.completing.mean(0),
        )
        return table[::-1]

    def summary(self) -> pd.DataFrame:
        """The rows of `tradeoff` for the trial without enrichment, and with it if it was asked."""
        return self.tradeoff.loc[sorted({1.0, self.protocol.enrichment}, reverse=True)]

    @property
    def n(self) -> int:
        """How many to randomise, with enrichment if it was asked: the posterior median."""
        return int(self.tradeoff["n"].loc[self.protocol.enrichment])

    @property
    def screened(self) -> int:
        """How many to screen in order to randomise `n`."""
        return int(self.tradeoff["screened"].loc[self.protocol.enrichment])

    def power(self, n: int) -> pd.DataFrame:
        """The power with `n` randomised, for the rows of `summary`. Its mean is the assurance."""
        draws = power_at(self.simulated.contrast, whole("n", n), self.protocol.alpha)
        columns = {"mean": draws.mean(0), **interval(draws, self.prob)}
        return pd.DataFrame(columns, self.tradeoff.index[::-1]).loc[self.summary().index]

    @property
    def placebo(self) -> pd.DataFrame | None:
        """The change observed in the cohort's eligible subjects, beside the model's.

        None without a cohort, or if under two of its subjects were followed for about as long.
        """
        if not self.observed:
            return None
        seen, model = self.observed.change, self.simulated.imitated
        sd, root = seen.std(ddof=1), np.sqrt(len(seen))
        sd_error = np.square(seen - seen.mean()).std(ddof=1) / (2 * sd * root) if sd else 0.0
        rows = [[model.mean(), np.nan, model.std(), np.nan], [seen.mean(), sd / root, sd, sd_error]]
        return pd.DataFrame(rows, ["model", "observed"], ["mean", "mean_se", "sd", "sd_se"])

    def screen(self, visits: Any, *, seed: int | None = 0) -> pd.DataFrame:
        """Apply the plan to real candidates, taking each one's last visit as their screening.

        One row for each `ID`: `eligible`, `forecast_decline` over the trial, and `enrol`.
        """
        spec, protocol = self.fit.spec, self.protocol
        people = self.fit.personalize(visits, seed=seed)
        population, traits, cohort = people.population, people.traits.untreated(), people.cohort

        def change(name: str) -> np.ndarray:
            k = spec.position(name)
            start, end = (
                population.predict(k, traits, cohort.last_time + elapsed).curve
                for elapsed in (0, protocol.duration)
            )
            return (end.clip(*spec.outcomes[k].valid) - start.clip(*spec.outcomes[k].valid)).mean(0)

        decline = protocol.worsening(spec) * protocol.score(change)
        eligible = protocol.admits(seen_at(spec, cohort, cohort.bounds[1:] - 1))
        enrol = eligible & ~(decline < self.tradeoff["cutoff"].loc[protocol.enrichment])
        return pd.DataFrame(
            {"eligible": eligible, "forecast_decline": decline, "enrol": enrol}, people.ids
        )
