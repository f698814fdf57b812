"""The one rule of publishing: nothing in the file rests on fewer than five subjects.

What predictions need cannot be changed, so `refusal` counts the subjects behind each such part.
What serves only to check new tables and to simulate, `published_spec` works out again without the
few who stand out.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.data.covariates import Covariates
from pmprog.data.disclosure import FEWEST, shared_range, subjects_behind
from pmprog.data.grouping import trends
from pmprog.data.levels import published_source
from pmprog.data.names import fold
from pmprog.data.outcomes import Range, rounded_range
from pmprog.model.circumstances import ADJUSTED_BY, ADJUSTMENT, GROUP, suited_to, unknown_covariates
from pmprog.model.dosing import RECORDED
from pmprog.model.families import on_curve_scale, rough_logits
from pmprog.model.regression import determining
from pmprog.model.spec import Spec
from pmprog.model.timing import with_shared_entry
from pmprog.results.subjects import Subjects

_LEAVE_OUT = "Leave that feature out"
_MOST_NAMED = 8


class Part(NamedTuple):
    """Something that a published model holds. With no subject behind it, it is only its prior."""

    name: str
    subjects: int
    remedy: str


def _cohort(spec: Spec, cohort: Cohort) -> Iterator[Part]:
    """Behind every summary of the whole cohort, such as its times or a prior's scale."""
    yield Part("The model", int(cohort.counts.any(1).sum()), "Add subjects")
    behind = subjects_behind(cohort.time, cohort.subject)
    yield Part("The spread of the visit times", behind, "Correct or leave out the odd times")
    returning = int((np.diff(cohort.bounds) > 1).sum())
    remedy = "Keep only first visits, or add follow-up"
    yield Part("The spacing of visits", returning, remedy)
    if spec.extras:
        followed = int((cohort.last_time > cohort.first_time).sum())
        yield Part("The length of follow-up", followed, remedy)


def _features(spec: Spec, cohort: Cohort) -> Iterator[Part]:
    """Behind a feature's scale and parameters, and any prior made from its levels or slopes."""
    scales = [cohort.y]
    if "logit_sd" in spec.centres:  # some priors hold the spread of the logits too
        scales.append(rough_logits(spec.outcomes, on_curve_scale(spec.outcomes, cohort.y)))
    for k, (name, y) in enumerate(zip(spec.names, cohort.y.T, strict=True)):
        behind = min(subjects_behind(values[:, k], cohort.subject) for values in scales)
        yield Part(f"The level of {name!r}", behind, _LEAVE_OUT)
        _, slope, leverage = trends(cohort.subject, cohort.time, y)
        change = np.abs(slope * np.sqrt(leverage))[leverage > 0]
        changing = int((change > 1e-9).sum()) or len(change)
        yield Part(f"The slope of {name!r}", changing, _LEAVE_OUT)


def _complete(spec: Spec, cohort: Cohort) -> np.ndarray:
    """The subjects who lack no covariate."""
    lacks = unknown_covariates(spec, cohort.columns, len(cohort.time)).any(1)
    return np.bincount(cohort.subject, lacks, len(cohort)) == 0


def _covariates(spec: Spec, size: int) -> Iterator[Part]:
    """Behind the summaries of the columns that the formula reads."""
    for name, source in (spec.covariates.sources if spec.covariates else {}).items():
        for level, share in zip(source.get("levels", ()), source.get("shares", ()), strict=True):
            remedy = "Merge it with another, or leave out its subjects"
            yield Part(f"The level {level!r} of {name!r}", round(share * size), remedy)
        if source["kind"] == "number":
            nonzero = round((1 - source.get("zeros", 0)) * size)
            behind = min(nonzero, source.get("subjects", size))
            remedy = "Leave it out, or cap its outlying values"
            yield Part(f"The spread of {name!r}", behind, remedy)


def _regressors(spec: Spec, cohort: Cohort) -> dict[str, np.ndarray]:
    """By name, the columns with a value a subject that the model has coefficients for."""
    columns = {spec.covariates.formula: cohort.x} if spec.covariates else {}
    return columns | ({"time of entry": cohort.first_time} if spec.entry_varies else {})


def _effects(spec: Spec, cohort: Cohort) -> Iterator[Part]:
    """Behind the coefficients: of all subjects, of those with values, and of each feature's."""
    if not (columns := _regressors(spec, cohort)):
        return
    x, measured = np.column_stack(list(columns.values())), cohort.counts > 0
    groups = {"": np.ones(len(x), bool), " on the course": measured.any(1)}
    groups |= {f" on {name!r}": rows for name, rows in zip(spec.names, measured.T, strict=True)}
    if "own_slopes" in spec.extras:
        repeated = zip(spec.names, cohort.counts.T > 1, strict=True)
        groups |= {f" on the slope of {name!r}": rows for name, rows in repeated}
    for where, rows in groups.items():
        rows = rows & _complete(spec, cohort)
        if len(few := cohort.ids[rows][determining(x[rows])]):
            name = f"An effect of {' + '.join(columns)!r}{where}"
            remedy = (
                f"It is decided by {', '.join(map(repr, few))} alone. Merge their level with "
                "another, or leave out an interaction, a covariate in which they stand out or a "
                "feature that few of them have"
            )
            remedy += ". If it is their time of entry, pass without=['entry']" * spec.entry_varies
            yield Part(name, len(few), remedy)
            return


def _columns(spec: Spec, cohort: Cohort) -> Iterator[Part]:
    """Behind the effects of what terms read at each visit."""
    for column in spec.columns:
        values = cohort.columns[column]
        readers = [term for term in spec.user_terms if column in term.column_names.values()]
        changed = {name for term in readers for name in term.features or spec.names}
        for name, y in zip(spec.names, cohort.y.T, strict=True):
            if name in changed or not readers:
                behind = subjects_behind(np.where(np.isnan(y), np.nan, values), cohort.subject)
                yield Part(f"The effect of {column!r} on {name!r}", behind, "Leave that column out")


def _fewer_side(cohort: Cohort, side: np.ndarray, rows: np.ndarray) -> int:
    """A contrast of some of these visits with the others rests on the side with fewer subjects."""
    return min(len(set(cohort.subject[rows & chosen])) for chosen in (side, ~side))


def _treatments(spec: Spec, cohort: Cohort) -> Iterator[Part]:
    """Behind each arm's share, and each effect on each feature."""
    later = cohort.time > cohort.first_time[cohort.subject]
    for i, regimen in enumerate(spec.regimens):
        values, treatment = cohort.columns[RECORDED.format(i)], regimen.treatment
        sides = {
            f" = {n}": values == x for n, x in zip(regimen.arm_names, regimen.arms, strict=True)
        }
        remedy = "Merge it with another, or leave out its subjects or the feature"
        for label, side in (sides or {"": values > 0}).items():
            name = f"Treatment {treatment.column!r}{label}"
            yield Part(name, _fewer_side(cohort, side, np.ones_like(side)), remedy)
            counted = later | (not (treatment.slows or treatment.randomised))
            for feature, y in zip(spec.names, cohort.y.T, strict=True):
                behind = _fewer_side(cohort, side, counted & ~np.isnan(y))
                yield Part(f"{name} on {feature!r}", behind, remedy)
        if not sides:
            behind = subjects_behind(np.where(values > 0, values, np.nan), cohort.subject)
            yield Part(
                f"The spread of the doses of {treatment.column!r}", behind, "Cap the odd ones"
            )


def _adjustments(spec: Spec, cohort: Cohort) -> Iterator[Part]:
    """Behind each column of each design, and each level, among those who have the feature."""
    for adjustment in spec.adjustments:
        keys = map(ADJUSTMENT.format, spec.places_of(adjustment))
        columns = {
            n: cohort.columns[k] for n, k in zip(adjustment.coding.columns, keys, strict=True)
        }
        for name, source in adjustment.coding.sources.items():
            values, labels = cohort.columns[ADJUSTED_BY.format(name)], adjustment.labels[name]
            columns[name] = values
            for level in source.get("levels", ()):
                columns[f"{name} = {level}"] = values == (labels.index(level) if labels else level)
        for feature, (name, x) in product(adjustment.features, columns.items()):
            measured = ~np.isnan(cohort.y[:, spec.position(feature)])
            if x.dtype == bool:
                behind = _fewer_side(cohort, x, measured)
            else:
                behind = subjects_behind(x[measured], cohort.subject[measured])
            remedy = "Merge a rare level with another, or leave that column out"
            yield Part(f"The adjustment of {feature!r} for {name!r}", behind, remedy)


def _groups(spec: Spec, cohort: Cohort) -> Iterator[Part]:
    """Behind each group's share, and its offset in the feature that fewest of it have."""
    if spec.groups:
        own = cohort.columns[GROUP][cohort.bounds[:-1]]
        for position, label in enumerate(spec.groups.labels):
            counts = (cohort.counts[own == position] > 0).sum(0)
            behind = int(counts[counts > 0].min(initial=(own == position).sum()))
            name = f"An offset of {spec.groups.column!r} = {label!r}"
            yield Part(name, behind, "Merge the small groups into one")


def _causes(spec: Spec, cohort: Cohort) -> Iterator[Part]:
    if spec.causes and cohort.events:
        for position, label in enumerate(spec.causes.labels or spec.causes.codes):
            events = int((cohort.events.cause == position).sum())
            remedy = "Merge that cause with another, or count it as censored"
            yield Part(f"The hazard of event {label!r}", events, remedy)


def _subtypes(subjects: Subjects) -> Iterator[Part]:
    """A subtype's centre is a mean weighted by the chances of belonging, so it rests on as many as
    the heaviest weight goes into the whole. One to which nobody probably belongs describes nobody.
    """
    if subjects.population.spec.n_subtypes > 1:
        for subtype, chance in enumerate(subjects.subtype_probabilities().to_numpy().T):
            members = round(chance.sum() / chance.max()) if chance.max() > 0.5 else 0
            yield Part(f"Subtype {subtype}", members, "Fit fewer subtypes")


def parts(spec: Spec, cohort: Cohort) -> Iterator[Part]:
    """Every part whose subjects can be counted before sampling."""
    yield from _cohort(spec, cohort)
    yield from _features(spec, cohort)
    yield from _covariates(spec, int(_complete(spec, cohort).sum()))
    yield from _effects(spec, cohort)
    yield from _columns(spec, cohort)
    yield from _treatments(spec, cohort)
    yield from _adjustments(spec, cohort)
    yield from _groups(spec, cohort)
    yield from _causes(spec, cohort)


def refusal(spec: Spec, cohort: Cohort, fitted: Subjects | None = None) -> str | None:
    """Why the model cannot be published, if it cannot. Subtypes are known once it is `fitted`."""
    found = [*parts(spec, cohort), *(_subtypes(fitted) if fitted else ())]
    lines = [
        f"{part.name} rests on {part.subjects} subject(s). {part.remedy}."
        for part in found
        if 0 < part.subjects < FEWEST
    ]
    if not lines:
        return None
    rule = (
        f"Nothing that is published may rest on fewer than {FEWEST} subjects, since it could give "
        "their values away. Change the following, and fit again."
    )
    more = [f"There are {len(lines) - _MOST_NAMED} more."] if len(lines) > _MOST_NAMED else []
    return "\n- ".join([rule, *lines[:_MOST_NAMED], *more])


def _reading(reading: dict[str, Any]) -> dict[str, Any]:
    """Without the table of subjects, or a choice of rows by their IDs."""
    ids = {"id", fold(reading.get("id", "ID"))}
    kept = {key: value for key, value in reading.items() if key != "subjects"}
    if where := kept.get("where"):
        kept["where"] = {name: x for name, x in where.items() if fold(name) not in ids} or None
    return kept


def _published(coding: Covariates) -> Covariates:
    return replace(coding, sources={n: published_source(s) for n, s in coding.sources.items()})


def published_spec(spec: Spec, cohort: Cohort | None) -> Spec:
    """`spec` with ranges and summaries that leave out the few subjects who stand out in them."""
    spec = replace(suited_to(spec, None), reading=_reading(spec.reading))
    if cohort is None:
        return spec

    def seen(values: np.ndarray) -> Range:
        return rounded_range(shared_range(values, cohort.subject))

    timing = replace(with_shared_entry(spec.timing, cohort), seen=seen(cohort.time))
    outcomes = zip(spec.outcomes, cohort.y.T, strict=True)
    covariates, causes = spec.covariates, spec.causes
    if causes:
        without_end = causes.without_end if causes.without_end >= FEWEST else 0
        causes = replace(causes, visit_times=timing.seen, without_end=without_end)
    return replace(
        spec,
        timing=timing,
        outcomes=tuple(replace(o, seen=seen(o.to_user(y).round(9))) for o, y in outcomes),
        covariates=covariates and _published(covariates),
        adjustments=tuple(replace(a, coding=_published(a.coding)) for a in spec.adjustments),
        causes=causes,
    )
