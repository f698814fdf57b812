"""The report's tables in the user's units, as rows of text with the header first."""

from itertools import product

import numpy as np

from pmprog.data.disclosure import FEWEST
from pmprog.data.features import COUNTS
from pmprog.data.outcomes import Outcome
from pmprog.report.findings import PROB, estimate, follows_equations, number, on_own_scale
from pmprog.results.change import mean_change
from pmprog.results.fit import Results
from pmprog.results.hazard_ratios import hazard_ratios
from pmprog.results.paper import entry_table, mean_and_sd


def overview(fit: Results) -> list[list[str]]:
    """Where each feature starts, how fast it changes, and when it reaches its threshold."""
    if not follows_equations(fit):
        return []
    spec, change = fit.spec, mean_change(fit, 1, None, PROB)
    columns = {"Feature": [outcome.title_and_unit for outcome in spec.outcomes]}
    if cohort := fit.cohort:
        first = zip(spec.outcomes, cohort.y[cohort.bounds[:-1]].T, strict=True)
        columns["At entry, mean (SD)"] = [mean_and_sd(o.to_user(y)) for o, y in first]
    what = "Untreated change" if spec.regimens else "Change"
    columns[f"{what} in {spec.timing.one_unit}"] = [on_own_scale(x) for _, x in change.iterrows()]
    if any(outcome.abnormal is not None for outcome in spec.outcomes):
        table = fit.ordering(prob=PROB)
        levels = table["threshold"].map("{:g}".format)
        times = {
            name: estimate(row, spec.timing.spread)
            if np.isfinite(row["median"])
            else number(row["median"], 1)
            for name, row in table.iterrows()
        }
        columns["Threshold"] = [levels.get(name, "") for name in spec.names]
        columns[f"Typically crossed at ({spec.timing.meaning})"] = [
            times.get(name, "") for name in spec.names
        ]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _round_amount(outcome: Outcome, sd: float) -> float:
    """A power of ten that is at most the standard deviation, but no less than a score's step."""
    step = abs(outcome.span) / outcome.steps if outcome.steps > 1 else outcome.family in COUNTS
    return float(max(10 ** np.floor(np.log10(abs(outcome.span) * sd or 1) + 1e-9), step))


def hazards(fit: Results) -> list[list[str]]:
    spec, causes = fit.spec, fit.spec.causes
    if not (causes and causes.by_value and follows_equations(fit)):
        return []
    spreads = zip(spec.outcomes, spec.centres["value_sd"], strict=True)
    per = {o.name: _round_amount(o, sd) for o, sd in spreads}
    table = hazard_ratios(fit.population, PROB, per=per)
    rows = [["Event and feature", "Higher by", "Near a value of", "Hazard ratio"]]
    for (title, o), (_, row) in zip(
        product(causes.titles, spec.outcomes), table.iterrows(), strict=True
    ):
        where = o.amount(row["per"]), number(row["at"], 2 * row["per"])
        rows.append([f"{title[0].upper()}{title[1:]}: {o.title}", *where, estimate(row, 1)])
    return rows


def at_entry(fit: Results) -> list[list[str]]:
    if not fit.cohort or len(fit.cohort) < FEWEST:
        return []
    return [["", "All"], *map(list, entry_table(fit, None)["All"].items())]
