"""When the typical subject crosses clinical thresholds: in which order, and by covariates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmprog.arguments import finite
from pmprog.errors import InputError
from pmprog.model.spec import Spec
from pmprog.results.population import Population
from pmprog.results.tables import interval, shown

type Thresholds = Mapping[str, float] | None


def resolve(spec: Spec, feature: str, threshold: float | None) -> tuple[int, float]:
    """The feature's position, and the threshold given or else declared."""
    k = spec.position(feature)
    threshold = spec.outcomes[k].abnormal if threshold is None else threshold
    if threshold is None:
        raise InputError(f"Give a threshold for {feature!r}, or declare Feature(abnormal=...).")
    return k, finite(f"The threshold for {feature!r}", threshold)


def notes(spec: Spec, k: int, threshold: float, times: np.ndarray) -> np.ndarray:
    """For each crossing time, why to be careful with it, or an empty text."""
    outcome, (first, last) = spec.outcomes[k], spec.timing.seen
    ends = f"the curve runs from {outcome.origin:g} towards {outcome.to_user(1):g}"
    if "own_slopes" in spec.extras:
        ends = "the course does not worsen" + f", or {ends}" * (not outcome.linear)
    cases = {
        f"never reached: {ends}": times == np.inf,
        f"past it at all times: {ends}": times == -np.inf,
        "beyond the observed values": np.full(
            times.shape, not outcome.seen[0] <= threshold <= outcome.seen[1]
        ),
        "beyond the observed times": (times < first) | (times > last),
    }
    return np.select(list(cases.values()), list(cases), "")


def course_described(spec: Spec, treated: bool = False) -> dict[Any, str]:
    """For a table's `attrs`: which `course` its crossing times are on, where there are several."""
    parts = [("as treated, without relief" if treated else "untreated")] if spec.regimens else []
    for adjustment in spec.adjustments:
        values = zip(adjustment.coding.columns, adjustment.reference, strict=True)
        parts += [f"{name} = {value:.4g}" for name, value in values]
    return {"course": ", ".join(dict.fromkeys(parts))} if parts else {}


def _crossings(
    population: Population, thresholds: Thresholds
) -> tuple[dict[str, tuple[int, float]], np.ndarray]:
    """The thresholds by feature, and the (draw, feature) times of the typical subject."""
    spec = population.spec
    if not isinstance(thresholds, Mapping | None):
        raise InputError(f"thresholds must be a dict of values by feature; got {thresholds!r}.")
    given = thresholds or {o.name: o.abnormal for o in spec.outcomes if o.abnormal is not None}
    if not given:
        raise InputError(
            "An order needs clinical thresholds, because an order of midpoints only reflects the "
            "scales. Pass thresholds={'feature': value, ...} or declare Feature(abnormal=...)."
        )
    levels = {name: resolve(spec, name, level) for name, level in given.items()}
    typical = population.typical()
    return levels, np.hstack(
        [population.crossing(k, typical, level) for k, level in levels.values()]
    )


def ordering(population: Population, thresholds: Thresholds, prob: float) -> pd.DataFrame:
    levels, times = _crossings(population, thresholds)
    table = pd.DataFrame(interval(times, prob), pd.Index(list(levels), name="feature"))
    table.insert(0, "threshold", [level for _, level in levels.values()])
    table["note"] = [
        str(notes(population.spec, *levels[name], np.array(t)))
        for name, t in table["median"].items()
    ]
    table["extrapolated"] = table["note"] != ""
    for j in np.argsort(table["median"].to_numpy(), kind="stable"):
        table[f"before {table.index[j]}"] = (times < times[:, j, None]).mean(0)
    table.attrs |= course_described(population.spec)
    return table.sort_values("median", kind="stable")


def orders(population: Population, thresholds: Thresholds) -> pd.Series:
    levels, times = _crossings(population, thresholds)
    sequences = np.array(list(levels))[times.argsort(1, kind="stable")]
    labels = pd.Series([" < ".join(names) for names in sequences], name="order")
    return labels.value_counts(normalize=True).rename("probability")


def _worded(profile: Mapping[str, Any], names: Sequence[str]) -> str:
    return ", ".join(f"{name}={shown(profile[name])}" for name in names)


def contrast(
    population: Population,
    a: Mapping[str, Any],
    b: Mapping[str, Any],
    feature: str,
    threshold: float | None,
    prob: float,
) -> pd.DataFrame:
    spec = population.spec
    if not spec.covariates:
        raise InputError("contrast needs a model with covariates.")
    k, level = resolve(spec, feature, threshold)
    traits = population.typical(spec.covariates.profiles(a, b))
    times = population.crossing(k, traits, level)
    middle = interval(times, prob)["median"]
    for note in notes(spec, k, level, middle)[~np.isfinite(middle)]:
        raise InputError(f"The threshold {level:g} of {feature!r} is {note}.")
    # Under a draw in which neither profile ever crosses, neither is later.
    times = np.where(times[:, :1] == times[:, 1:], 0, times)
    gap, ratio = times[:, 0] - times[:, 1], np.exp(traits.xi[:, 0] - traits.xi[:, 1])
    table = pd.DataFrame(
        interval(np.column_stack([gap, ratio]), prob), ["crossing_difference", "speed_ratio"]
    )
    table["probability_above"] = [(gap > 0).mean(), (ratio > 1).mean()]
    full = [spec.covariates.completed(profile) for profile in (a, b)]
    named = list({**a, **b}) or list(full[0])
    first, second = (_worded(profile, named) for profile in full)
    if held := [name for name in full[0] if name not in named]:
        second += f", both at {_worded(full[0], held)}"
    when, pace = (table.iloc[row] for row in range(2))
    sign = 1 if when["median"] > 0 else -1
    ends = sorted([sign * when["lower"], sign * when["upper"]])
    gap_text, low, high = (f"{float(f'{x:.3g}'):.10g}" for x in (abs(when["median"]), *ends))
    table["statement"] = [
        f"With {first}, {feature} reaches {level:g} about {gap_text} "
        f"{spec.timing.unit} {'later' if sign > 0 else 'earlier'} than with {second} "
        f"({prob:.0%} interval {low} to {high}).",
        f"With {first}, progression is {pace['median']:.2f} times as fast as with {second} "
        f"({prob:.0%} interval {pace['lower']:.2f} to {pace['upper']:.2f}).",
    ]
    return table
