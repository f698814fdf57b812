"""The cohort at entry, as the first table of a paper. No cell rests on fewer than five subjects."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pmprog.data.cohort import Cohort
from pmprog.data.disclosure import FEWEST, subjects_behind
from pmprog.data.outcomes import Outcome
from pmprog.errors import InputError
from pmprog.model.hazard import observed_causes
from pmprog.model.spec import Spec
from pmprog.results.fit import Results
from pmprog.results.subgroups import covariate_values, subgroups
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
        yield from _levels(outcome.name, pd.Series(labels)) if known.any() else ()
    else:
        yield f"{outcome.name}, mean (SD)", mean_and_sd(values)
    yield f"{outcome.name} not measured, n (%)", _count(~known)


def _rows(spec: Spec, cohort: Cohort) -> Rows:
    yield "Subjects", f"{len(cohort):,}"
    yield "Visits, mean (SD)", mean_and_sd(np.diff(cohort.bounds).astype(float))
    follow_up = cohort.last_time - cohort.first_time
    yield f"Follow-up in {spec.timing.unit}, mean (SD)", mean_and_sd(follow_up)
    yield f"Entry ({spec.timing.meaning}), mean (SD)", mean_and_sd(cohort.first_time)
    for name in spec.covariates.sources if spec.covariates else ():
        if (values := covariate_values(spec, cohort.x, name)) is None:
            yield name, "not kept by the fit"
        elif values.dtype == "category":
            yield from _levels(name, values)
        else:
            yield f"{name}, mean (SD)", mean_and_sd(values.to_numpy())
    for outcome, y in zip(spec.outcomes, cohort.y[cohort.bounds[:-1]].T, strict=True):
        yield from _feature(outcome, y)
    if spec.causes and cohort.events:
        had = observed_causes(cohort.events, len(spec.causes.codes)).T > 0
        for label, own in zip(spec.causes.labels or spec.causes.codes, had, strict=True):
            yield f"Event {label} in follow-up, n (%)", _count(own)


def entry_table(fit: Results, by: str | None) -> pd.DataFrame:
    if not (cohort := fit.cohort):
        raise InputError("This model holds no cohort. Load the file that fit.save wrote.")
    if len(cohort) < FEWEST:
        raise InputError(f"A table of the cohort needs {FEWEST} subjects; it has {len(cohort)}.")
    groups = {} if by is None else subgroups(fit.spec, cohort.x, by)
    parts = {"All": cohort} | {f"{by} {shown(x)}": cohort.take(own) for x, own in groups.items()}
    table = pd.DataFrame({name: dict(_rows(fit.spec, part)) for name, part in parts.items()})
    table = table.fillna(WITHHELD)
    # The whole less the other groups would give a hidden cell away.
    hidden = sum(table[name].str.contains(f"{WITHHELD}|under") for name in table.columns[1:])
    for name in table.columns[1:]:
        table.loc[hidden == 1, name] = WITHHELD
    complete = table.index.str.endswith("not measured, n (%)") & (table["All"] == "0 (0%)")
    return table[~complete]
