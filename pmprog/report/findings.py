"""What a fit found, in plain sentences."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pmprog.model.timing import Timing
from pmprog.report import effects, samples
from pmprog.results.arrival import entry_correlation
from pmprog.results.change import make_up
from pmprog.results.fit import Results
from pmprog.results.tables import interval, summarize
from pmprog.results.traits import Traits

PROB = 0.95
_MOST_LINES = 15
_STRONG = 0.5  # a correlation
_Z90 = 1.645


def number(x: float, scale: float) -> str:
    """`x` rounded to between 0.5% and 5% of `scale`, so that no unit is assumed."""
    if np.isinf(x):  # only the time of a crossing can be
        return "never" if x > 0 else "always past"
    digits = max(1 - int(np.floor(np.log10(scale / 2))), 0)
    return f"{round(float(x), digits) + 0.0:.{digits}f}"


def estimate(found: Mapping[str, Any] | Any, scale: float, unit: str = "") -> str:
    """The median with its interval, unless that is a single point."""
    median, lower, upper = (number(found[key], scale) for key in ("median", "lower", "upper"))
    point = f"{median} {unit}".strip()
    return point if found["lower"] == found["upper"] else f"{point} ({lower} to {upper})"


def on_own_scale(found: Mapping[str, Any] | Any, unit: str = "") -> str:
    """`estimate`, rounded by its own size."""
    return estimate(found, max(abs(found["lower"]), abs(found["upper"])) or 1, unit)


def moment(timing: Timing, found: Mapping[str, Any] | Any) -> str:
    """A time that can follow "at": `age 71.5 (70.2 to 73.0)`, or `3.1 years since first visit`."""
    if timing.meaning.lower().startswith(timing.unit):
        return estimate(found, timing.spread, timing.meaning)
    name = timing.meaning.removesuffix(f" ({timing.unit})")
    return f"{name} {estimate(found, timing.spread, timing.unit * (name != timing.meaning))}"


def listed(names: Sequence[str], most: int = 8) -> str:
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most else [*names]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _titles(fit: Results) -> list[str]:
    return [outcome.title for outcome in fit.spec.outcomes]


def _thresholds(fit: Results) -> Iterator[str]:
    spec = fit.spec
    if all(outcome.abnormal is None for outcome in spec.outcomes):
        yield (
            "No clinical threshold was declared, so no order of features is given. "
            "Declare them with Feature(abnormal=...)."
        )
        return
    table = fit.ordering(prob=PROB)
    for column, row in table.iterrows():
        outcome = spec.outcomes[spec.position(column)]
        name, level, note = outcome.title, outcome.amount(row["threshold"]), row["note"]
        if np.isinf(row["median"]):
            yield f"{name} does not cross {level} ({note})."
            continue
        when = moment(spec.timing, row)
        caution = f" This is an extrapolation {note}." if note else ""
        yield f"{name} typically reaches {level} at {when}.{caution}"
    reached = table[np.isfinite(table["median"])]["threshold"].to_dict()
    if len(reached) > 1:
        orders = fit.orders(reached)
        sure = f", with probability {chance(orders.iloc[0])}" * (len(fit.population) > 1)
        order = orders.index[0]
        if order.count(" < ") < len(reached):
            titles = dict(zip(spec.names, _titles(fit), strict=True))
            order = ", then ".join(titles.get(name, name) for name in order.split(" < "))
        yield f"The likeliest order for the typical subject is {order}{sure}."
    if spec.regimens or spec.adjustments:
        held = ["without treatment"] * bool(spec.regimens)
        held += ["at the adjustments' mean values at entry"] * bool(spec.adjustments)
        yield f"These times and the typical course are {' and '.join(held)}."


def chance(p: float) -> str:
    """A probability that claims no certainty."""
    return "over 99%" if p > 0.99 else "under 1%" if p < 0.01 else f"{p:.0%}"


def _variation(fit: Results) -> Iterator[str]:
    p, spec, timing = fit.population.values, fit.spec, fit.spec.timing
    alike = ["covariates"] * bool(spec.covariates) + ["subtype"] * (spec.n_subtypes > 1)
    who = "Nine subjects in ten" + (f" with the same {listed(alike)}" if alike else "")
    reach = estimate(interval(_Z90 * p["tau_std"], PROB), timing.spread, timing.unit)
    yield f"{who} are within {reach} of the typical timing, earlier or later."
    factor = np.exp(_Z90 * np.median(p["xi_std"]))
    more = " Their own slopes in each feature come on top." * ("own_slopes" in spec.extras)
    yield f"{who} progress between {1 / factor:.2f} and {factor:.2f} times the typical speed.{more}"
    for name, spread in zip(_titles(fit), np.transpose(p.get("zeta_std", [])), strict=False):
        factor = np.exp(_Z90 * np.median(spread))
        yield (
            f"In {name}, nine subjects in ten progress between {1 / factor:.2f} and {factor:.2f} "
            "times as fast as their overall speed implies."
        )
    yield (
        f"The mean reference time is at {moment(timing, interval(p['tau_mean'], PROB))}. It lines "
        "subjects up with one another and has no clinical meaning."
    )
    if n := spec.n_sources:
        active = effects.active_sources(fit.population)
        yield (
            "Sources are patterns in which some features run ahead of others. Of the "
            f"{n} fitted, {active} {'carries' if active == 1 else 'carry'} variance (at least "
            f"{effects.LEAST_SHARE:.0%} of some feature's variance between subjects)."
        )


def _entry(fit: Results) -> Iterator[str]:
    p, timing = fit.population.values, fit.spec.timing
    if fit.spec.entry_varies:
        step = float(f"{fit.spec.centres['entry_sd']:.1g}")
        delay, speed = step * p["tau_entry"], np.exp(step * p["xi_entry"])
        contrast = _timing_and_speed(fit, interval(delay, PROB), interval(speed, PROB))
        yield f"The disease of those who enter {step:g} {timing.unit} later: {contrast}"
        entry = moment(timing, dict.fromkeys(("median", "lower", "upper"), timing.entry_mean))
        yield f"The typical subject enters at {entry}. Other effects hold the time of entry equal."
    if "entry" in fit.spec.extras or not fit.cohort:
        return
    found = interval(entry_correlation(samples.sample(fit.subjects, samples.MOST_POINTS)), PROB)
    if found["lower"] > _STRONG:
        yield (
            "Subjects whose disease runs later also entered later, with a correlation of "
            f"{estimate(found, 1)}. The model reads nothing into when a subject comes, so its "
            "forecasts may improve with the time of entry as a covariate."
        )


def _departures(fit: Results) -> Iterator[str]:
    """What the terms beyond the classic model found."""
    p, spec = fit.population.values, fit.spec
    if "stage_xi_correlation" in p:
        found = interval(p["stage_xi_correlation"], PROB)
        pace = ("at no clearly different speed", "faster", "more slowly")[_clear(found, 0)]
        yield (
            f"Subjects who are further along progress {pace}: the correlation is "
            f"{estimate(found, 1)}."
        )
    if "drift_range" in p:
        half = estimate(interval(np.log(2) * p["drift_range"], PROB), spec.timing.spread)
        yield (
            "Values may drift about each subject's smooth course, so recent visits count most in a "
            f"forecast. Half of a departure fades in {half} {spec.timing.unit}."
        )
    if "scatter_std" in p:
        factor = np.exp(_Z90 * np.median(p["scatter_std"]))
        yield (
            f"Nine subjects in ten have between {1 / factor:.2f} and {factor:.2f} times the "
            "typical noise."
        )


def _make_up(fit: Results) -> Iterator[str]:
    """What own slopes and drift amount to, for new subjects over a usual follow-up."""
    spec, model = fit.spec, fit.population.model
    if not model.states or (spec.edit and spec.edit.reads_subjects):
        return
    horizon = spec.timing.usual_follow_up
    for name, found in zip(_titles(fit), make_up(fit.population, horizon), strict=True):
        drift = (
            f", {found.drift:.0%} is drift" if model.states.keys() - model.lasting_states else ""
        )
        stable = f" {chance(found.not_worse).capitalize()} of subjects are stable or improve."
        yield (
            f"{name}: {found.course:.0%} is lasting progression{drift} and {found.noise:.0%} is "
            f"noise.{stable if model.lasting_states else ''}"
        )
    yield (
        "These are shares of the variance between subjects in the change over "
        f"{horizon:g} {spec.timing.unit} from entry. Only lasting progression carries on."
    )


def _shift(fit: Results, k: int, shift: np.ndarray) -> str:
    found = interval(effects.in_own_units(fit.population, k, shift), PROB)
    return on_own_scale(found, fit.spec.outcomes[k].unit)


def _levels(fit: Results) -> Iterator[str]:
    """The clear effects of a subject's level and of the first visit."""
    p, titles = fit.population.values, _titles(fit)
    for name, slope in zip(titles, np.transpose(p.get("slope_on_level", [])), strict=False):
        if side := _clear(interval(slope, PROB), 0):
            pace = "faster" if side > 0 else "more slowly"
            yield f"Those who enter worse in {name} worsen {pace} in it than their speed implies."
    for k, shift in enumerate(np.transpose(p.get("first_visit", []))):
        if _clear(interval(shift, PROB), 0):
            yield (
                f"First values of {titles[k]} differ from the course by {_shift(fit, k, shift)}, "
                "as unfamiliar tests or criteria for entry can make them."
            )


def _circumstances(fit: Results) -> Iterator[str]:
    """Adjustments and groups."""
    p, spec, titles = fit.population.values, fit.spec, _titles(fit)
    for adjustment in spec.adjustments:
        coding = adjustment.coding
        for j, name, mean, sd in zip(
            spec.places_of(adjustment), coding.columns, coding.mean, coding.sd, strict=True
        ):
            step = 1 if np.isclose(sd**2, mean * (1 - mean), rtol=0.1) else float(f"{sd:.1g}")
            for k in map(spec.position, adjustment.features):
                change = _shift(fit, k, step * p["adjust_effect"][:, j, k])
                yield f"With {name} higher by {step:g}, {titles[k]} differs by {change}."
    for k, spread in enumerate(np.transpose(p.get("group_std", []))):
        assert spec.groups
        yield (
            f"At a {spec.groups.column} that reads one standard deviation worse than the average, "
            f"{titles[k]} differs by {_shift(fit, k, spread)}."
        )
    if spec.adjustments or spec.groups:
        yield "These are for the typical subject at entry, and are not counted as progression."


def _bends(fit: Results) -> Iterator[str]:
    bends = np.transpose(fit.population.values.get("bend", []))
    for name, bend in zip(_titles(fit), bends, strict=False):
        if side := _clear(interval(bend, PROB), 0):
            end = "better" if side > 0 else "worse"
            yield f"The scale of {name} is bent: it moves in larger steps among {end} values."


def _clear(found: Mapping[str, Any], null: float) -> Any:
    """1 or -1 where the interval lies above or below `null`, else 0."""
    return 1 * (found["lower"] > null) - 1 * (found["upper"] < null)


def _when(fit: Results, delay: Mapping[str, Any]) -> str:
    timing, sign = fit.spec.timing, 1 if delay["median"] >= 0 else -1
    low, high = sorted([sign * delay["lower"], sign * delay["upper"]])
    gap = {"median": abs(delay["median"]), "lower": low, "upper": high}
    return estimate(gap, timing.spread, f"{timing.unit} {'later' if sign > 0 else 'earlier'}")


def _pace(speed: Mapping[str, Any]) -> str:
    pace = estimate(speed, 1, "times as fast")
    return pace if _clear(speed, 1) else f"no clear difference in speed, at {pace}"


def _timing_and_speed(fit: Results, delay: Mapping[str, Any], speed: Mapping[str, Any]) -> str:
    unclear = "" if _clear(delay, 0) else "no clear difference in timing, at "
    return f"{unclear}{_when(fit, delay)}; {_pace(speed)}."


def _contrast(fit: Results, goal: str, delay: Mapping[str, Any], speed: Mapping[str, Any]) -> str:
    if np.isnan(delay["median"]):
        return f"{_pace(speed)}."
    lead = f"{goal} about" if _clear(delay, 0) else f"no clear difference in when {goal}, at"
    return f"{lead} {_when(fit, delay)}; {_pace(speed)}."


def _covariates(fit: Results) -> Iterator[str]:
    if not (covariates := fit.spec.covariates):
        return
    found, names = effects.by_covariate(fit.population, PROB), np.array(_titles(fit))
    for j, name in enumerate(found.names):
        delay, speed, shift = ({k: v[j] for k, v in part.items()} for part in found[2:])
        profile = [
            f"{listed(names[chosen].tolist())} {'is' if chosen.sum() == 1 else 'are'} {word}"
            for sign, word in ((1, "worse"), (-1, "better"))
            if (chosen := _clear(shift, 0) == sign).any()
        ]
        rest = f" At the same stage, {'; '.join(profile)}." if profile else ""
        yield f"{name}: {_contrast(fit, found.goal, delay, speed)}{rest}"
    means = ", ".join(f"{name} = {mean:.3g}" for name, mean in covariates.reference.items())
    yield (
        "fit.contrast gives these for any two profiles and any threshold. The "
        f'"typical subject" has the reference profile, which is the cohort\'s mean: {means}.'
    )


def _timing(fit: Results, traits: Traits) -> np.ndarray:
    """What `tau_mean` and `tau_effect` describe: with the entry term, entry less the stage."""
    return traits.entry - traits.rt(traits.entry) if "entry" in fit.spec.extras else traits.tau


def _subtypes(fit: Results) -> Iterator[str]:
    population = fit.population
    for j in range(fit.spec.n_subtypes * (fit.spec.n_subtypes > 1)):
        share = estimate(interval(100 * population.shares[:, j], PROB), 100, "%").replace(" %", "%")
        own, mean = population.typical(subtype=j), population.typical()
        xi, tau = (own.xi - mean.xi)[:, 0], (_timing(fit, own) - _timing(fit, mean))[:, 0]
        contrast = _timing_and_speed(fit, interval(tau, PROB), interval(np.exp(xi), PROB))
        yield f"Subtype {j} holds {share} of subjects. Against the cohort's mean: {contrast}"


def _events(fit: Results, described: Mapping[str, Any]) -> Iterator[str]:
    timing = fit.spec.timing
    titles = [x[0].upper() + x[1:] for x in fit.spec.causes.titles] if fit.spec.causes else []
    for j, cause in enumerate(described["causes"].values()):
        step = float(f"{timing.spread / 2:.1g}")
        ratio = interval(np.exp(step * fit.population.values["hazard_rt"][:, j]), PROB)
        count = f" ({cause['events']:,} events)" if "events" in cause else ""
        kind = "terminal, so forecasts assume surviving it" if cause["terminal"] else "not terminal"
        yield (
            f"{titles[j]}{count} is {kind}. Being {step:g} {timing.unit} further along in disease "
            f"time multiplies its hazard by {estimate(ratio, 1)}, other things being equal."
        )
    if never := described.get("never_at_risk"):
        yield (
            f"{never:,} subject(s) were never at risk: their event or censoring came at or before "
            "their first visit. Their visits are fitted all the same."
        )


def _flat(fit: Results) -> Iterator[str]:
    if names := effects.flat_features(fit.population):
        yield (
            f"No clear progression in {listed(names)}: over the times studied, the typical curve "
            f"may improve, or worsen by under {effects.LEAST_CHANGE:.0%} of the range of values."
        )


def _terms(fit: Results) -> Iterator[str]:
    """Users' own terms and edits. Their parameters mean what the user made them mean."""
    spec = fit.spec
    for term in spec.user_terms:
        features = "every feature" if term.features is None else listed(term.features)
        yield f"The term {term.name!r} changes the {listed(list(term.hooks))} of {features}."
        if term.parameters:
            draws = fit.idata["posterior"].to_dataset()[list(term.parameters)]
            for name, row in summarize(draws, PROB).iterrows():
                yield f"{name} is {estimate(row, 10 * row['sd'] or 1)}."
    if spec.columns:
        held = listed([f"{name} = {c.reference:.4g}" for name, c in spec.columns.items()])
        yield f"The typical course and its thresholds are given at {held}."
    if spec.edit and spec.edit.changed:
        yield f"The PyMC model was edited, in {listed(spec.edit.changed)}."
    if not follows_equations(fit):
        yield "That edit may change the curves, so none are shown. A pmprog.Term would keep them."


def follows_equations(fit: Results) -> bool:
    """Whether its curves are known, which they are not after some edits to the graph."""
    return not (fit.spec.edit and fit.spec.edit.changes_course)


def _bounded(lines: list[str]) -> list[str]:
    """The last line of a topic sums it up, so it always stays."""
    if len(lines) <= _MOST_LINES + 2:
        return lines
    return [*lines[:_MOST_LINES], f"({len(lines) - _MOST_LINES - 1} more are left out.)", lines[-1]]


def findings(fit: Results, described: Mapping[str, Any]) -> dict[str, list[str]]:
    """Sentences by topic. Brackets hold `PROB` intervals. `described` comes from `describe`."""
    topics = {
        "Your additions to the model": _terms(fit),
        "Thresholds and their order": _thresholds(fit) if follows_equations(fit) else (),
        "Features that change little": _flat(fit) if follows_equations(fit) else (),
        "How subjects differ": _variation(fit),
        "Stage, drift and noise": [*_departures(fit), *_bends(fit)],
        "Level and first visit": _levels(fit) if follows_equations(fit) else (),
        "What a change is made of": _make_up(fit) if follows_equations(fit) else (),
        "Time of entry": _entry(fit),
        "Covariates": _covariates(fit),
        "Adjustments and groups": _circumstances(fit) if follows_equations(fit) else (),
        "Events": _events(fit, described),
        "Subtypes": _subtypes(fit),
    }
    return {topic: _bounded(lines) for topic, found in topics.items() if (lines := list(found))}
