"""The cohort at entry, as the first table of a paper. No cell rests on fewer than five subjects."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from pmprog.data.cohort import Cohort
from pmprog.data.disclosure import FEWEST, subjects_behind
from pmprog.data.outcomes import Outcome
from pmprog.data.treatments import MOST_ARMS
from pmprog.errors import InputError
from pmprog.model.hazard import observed_causes
from pmprog.model.spec import Spec
from pmprog.results.fit import Results
from pmprog.results.subgroups import (
    NOT_KNOWN,
    covariate_values,
    known_design,
    memberships,
    subgroups,
)
from pmprog.results.tables import shown

WITHHELD = "withheld"
type Rows = Iterator[tuple[str, str]]


def mean_and_sd(values: np.ndarray) -> str:
    """To the second digit of the standard deviation."""
    if subjects_behind(values) < FEWEST:
        return WITHHELD
    mean, sd = np.nanmean(values), np.nanstd(values, ddof=1)
    if sd <= 1e-9 * abs(mean):
        return f"{mean:.4g} (0)"
    digits = max(1 - int(np.floor(np.log10(sd))), 0)
    return f"{mean:.{digits}f} ({sd:.{digits}f})"


def _count(chosen: np.ndarray) -> str:
    """A count that leaves only a few others would tell of those."""
    if 0 < min(chosen.sum(), (~chosen).sum()) < FEWEST:
        return f"under {FEWEST}" if chosen.sum() < FEWEST else f"all but under {FEWEST}"
    return f"{chosen.sum():,} ({chosen.mean():.0%})"


def _levels(name: str, values: pd.Series) -> Rows:
    """One rare level could be worked out from the others, so the next rarest is withheld too."""
    counts = values.value_counts()[lambda n: n > 0]
    next_rarest = counts.index[-2] if (counts < FEWEST).sum() == 1 < len(counts) else None
    for level in values.cat.categories:
        text = WITHHELD if level == next_rarest else _count((values == level).to_numpy())
        yield f"{name} {shown(level)}, n (%)", text


def _feature(outcome: Outcome, y: np.ndarray) -> Rows:
    values, known = outcome.to_user(y), ~np.isnan(y)
    if outcome.levels and outcome.steps:
        labels = pd.Categorical(outcome.written(values[known]), outcome.levels)
        yield from _levels(outcome.title, pd.Series(labels)) if known.any() else ()
    else:
        yield f"{outcome.title_and_unit}, mean (SD)", mean_and_sd(values)
    yield f"{outcome.title} not measured, n (%)", _count(~known)


def _rows(spec: Spec, cohort: Cohort, lacking: Collection[str]) -> Rows:
    """`lacking` names the covariates that some subject of the whole cohort lacks."""
    yield "Subjects", f"{len(cohort):,}"
    yield "Visits, mean (SD)", mean_and_sd(np.diff(cohort.bounds).astype(float))
    follow_up = cohort.last_time - cohort.first_time
    yield f"Follow-up in {spec.timing.unit}, mean (SD)", mean_and_sd(follow_up)
    yield f"Entry ({spec.timing.meaning}), mean (SD)", mean_and_sd(cohort.first_time)
    for name, column in memberships(spec, cohort).items():
        if len(column.cat.categories) <= MOST_ARMS:
            yield from _levels(name, column)
    for name in spec.covariates.sources if spec.covariates else ():
        if (values := covariate_values(spec, known_design(spec, cohort), name)) is None:
            yield name, "not kept by the fit"
        elif values.dtype == "category" and name in lacking:
            yield from _levels(name, values.cat.add_categories(NOT_KNOWN).fillna(NOT_KNOWN))
        elif values.dtype == "category":
            yield from _levels(name, values)
        else:
            yield f"{name}, mean (SD)", mean_and_sd(values.to_numpy())
            if name in lacking:
                yield f"{name} {NOT_KNOWN}, n (%)", _count(values.isna().to_numpy())
    for outcome, y in zip(spec.outcomes, cohort.y[cohort.bounds[:-1]].T, strict=True):
        yield from _feature(outcome, y)
    if spec.causes and cohort.events:
        had = observed_causes(cohort.events, len(spec.causes.codes)).T > 0
        for label, own in zip(spec.causes.titles, had, strict=True):
            yield f"{label} in follow-up, n (%)", _count(own)


def entry_table(fit: Results, by: str | None) -> pd.DataFrame:
    if not (cohort := fit.cohort):
        raise InputError("This model holds no cohort. Load the file that fit.save wrote.")
    if len(cohort) < FEWEST:
        raise InputError(f"A table of the cohort needs {FEWEST} subjects; it has {len(cohort)}.")
    spec, parts, x = fit.spec, {"All": cohort}, known_design(fit.spec, cohort)
    if by is not None:  # a few who are in no group would show in the whole less the groups
        groups = subgroups(spec, cohort, by)
        parts["All"] = cohort.take(np.sort(np.concatenate([*groups.values()])))
        parts |= {f"{by} {shown(level)}": cohort.take(own) for level, own in groups.items()}
    names = spec.covariates.sources if spec.covariates else ()
    lacking = [n for n in names if (v := covariate_values(spec, x, n)) is not None and v.hasnans]
    table = pd.DataFrame({name: dict(_rows(spec, part, lacking)) for name, part in parts.items()})
    table = table.fillna(WITHHELD)
    # The whole less the other groups would give a hidden cell away.
    hidden = sum(table[name].str.contains(f"{WITHHELD}|under") for name in table.columns[1:])
    for name in table.columns[1:]:
        table.loc[hidden == 1, name] = WITHHELD
    complete = table.index.str.endswith("not measured, n (%)") & (table["All"] == "0 (0%)")
    return table[~complete]
