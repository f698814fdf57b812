"""What a report says of treatments: the model's estimates, beside a trial's observed arms."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.disclosure import FEWEST
from pmprog.report import axes
from pmprog.report.axes import Names, Panels
from pmprog.report.findings import PROB, estimate, follows_equations, number, on_own_scale
from pmprog.results.fit import Results, effect_table
from pmprog.results.paper import WITHHELD
from pmprog.results.subgroups import arm_columns

_Z95 = 1.96


class Effect(NamedTuple):
    """That of one arm or treatment."""

    title: str
    lines: list[str]
    table: list[list[str]]


class Treatments(NamedTuple):
    horizon: str
    effects: list[Effect]
    assumptions: list[str]
    has_arms: bool
    """Whether the tables have a trial's observed arms."""


def usual_horizon(fit: Results) -> float:
    """A trial's length for those who completed it, or else a usual follow-up."""
    if not (fit.cohort and fit.spec.trial_length):
        return fit.spec.trial_length or fit.spec.timing.usual_follow_up
    spans = fit.cohort.last_time - fit.cohort.first_time
    return float(f"{np.quantile(spans[spans > 0], 0.75, method='nearest'):.2g}")


def _means(means: pd.DataFrame, feature: str, arm: str) -> pd.DataFrame:
    """By time since entry, where enough subjects were measured."""
    rows = means[means["n"] >= FEWEST].query("feature == @feature and arm == @arm")
    return rows.droplevel(["feature", "arm"])


def _observed(fit: Results, horizon: float) -> dict[tuple[str, str], list[str]]:
    """By feature and treated arm: the ANCOVA's difference and p, then the two arms' means."""
    (means, ancova), found = fit.observed_arms(horizon, PROB), {}
    control = means.index.get_level_values("arm").categories[0]
    times = means.index.unique("time").to_numpy()
    time = times[np.abs(times - horizon).argmin()]

    def mean(feature: str, arm: str) -> str:
        if time not in (rows := _means(means, feature, arm)).index:
            return WITHHELD
        row, when = rows.loc[time], "" if np.isclose(time, horizon) else f" at {time:g}"
        return f"{number(row['mean'], 10 * row['se'] or 1)}{when} (n = {row['n']:,.0f})"

    for (feature, arm), row in ancova.iterrows():
        cells, test = [mean(feature, x) for x in (arm, control)], ["too few subjects", ""]
        if WITHHELD not in cells and not np.isnan(row["difference"]):
            p = "under 0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.2g}"
            test = [on_own_scale(row.rename({"difference": "median"})), p]
        found[feature, arm] = [*test, *cells]
    return found


def _speed(fit: Results, j: int, ratio: Any, saved: Any, horizon: float) -> Iterator[str]:
    if not fit.spec.treatments[j].slows:
        yield "It is assumed to give relief alone, so it saves no time."
        return
    verdict = "That is no clear difference in speed."
    if not ratio["lower"] <= 1 <= ratio["upper"]:
        verdict = f"The disease runs {'slower' if ratio['upper'] < 1 else 'faster'} on treatment."
    unit = fit.spec.timing.unit
    yield f"Speed ratio: {estimate(ratio, 1)}. {verdict}"
    yield f"Time saved: {estimate(saved, horizon / 2, unit)} out of {horizon:g}."


def _effects(fit: Results, table: pd.DataFrame, horizon: float) -> Iterator[Effect]:
    """The rows of `table` run through the effects, and through the quantities of each."""
    spec, rows, j = fit.spec, (row for _, row in table.iterrows()), 0
    trial = arm_columns(spec)[:1] if fit.cohort else []
    for regimen in spec.regimens:
        treatment, (control, *arms) = regimen.treatment, regimen.arm_names or ["none"]
        observed = _observed(fit, horizon) if treatment.column in trial else {}
        for arm in arms or [f"at {regimen.usual_dose:g}"]:
            lines = list(_speed(fit, j, next(rows), next(rows), horizon))
            cells = [["Feature", "Difference, by the model"]]
            if observed:
                cells[0] += ["By ANCOVA", "Its p", f"Mean, {arm}", f"Mean, {control}"]
            for outcome in spec.outcomes:
                own = observed.get((outcome.name, arm), [])
                cells.append([outcome.title_and_unit, on_own_scale(next(rows)), *own])
            for cause in spec.causes.titles if spec.causes and treatment.hazard else ():
                lines.append(f"{cause}, hazard ratio at the same stage: {estimate(next(rows), 1)}.")
            kind = "randomised" if treatment.randomised else "not randomised"
            yield Effect(f"{treatment.column} {arm} against {control} ({kind})", lines, cells)
            j += 1


def treatments(fit: Results, horizon: float) -> Treatments | None:
    if not (fit.spec.regimens and follows_equations(fit)):
        return None
    table = effect_table(fit, horizon, PROB)
    return Treatments(
        f"{horizon:g} {fit.spec.timing.unit}",
        list(_effects(fit, table, horizon)),
        table.attrs["assumptions"],
        bool(fit.cohort and arm_columns(fit.spec)),
    )


def arms(fit: Results, features: Names = None, *, ax: Panels = None) -> Any:
    """The observed mean of each arm of a trial at each visit, with 1.96 standard errors.

    A mean of fewer than five subjects is left out.
    """
    means, chosen = fit.observed_arms(1).means, axes.chosen_features(fit.spec, features)
    names, panels = means.index.get_level_values("arm").categories, axes.panels(ax, len(chosen))
    nudge = 0.012 * fit.spec.trial_length  # so that the arms' bars do not hide one another
    for k, panel in zip(chosen, panels, strict=True):
        for j, arm in enumerate(names):
            rows = _means(means, fit.spec.names[k], arm)
            time, style = (
                rows.index + nudge * (j - (len(names) - 1) / 2),
                ("o-", "s--", "^:")[j % 3],
            )
            ends = (rows["mean"] + side * _Z95 * rows["se"] for side in (-1, 1))
            panel.vlines(time, *ends, color=axes.colour(j), lw=1)
            panel.plot(
                time, rows["mean"], style, color=axes.colour(j), ms=3.5, label=axes.wrap(arm)
            )
        since = f"Time since first visit ({fit.spec.timing.unit})"
        axes.label_feature(panel, fit.spec.outcomes[k], since)
    axes.legend(panels[0], fit.spec.outcomes[chosen[0]].span > 0)
    return axes.unpack(panels)
