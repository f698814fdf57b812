"""Dividing other patients' visits at landmarks, and scoring what the model predicts from there."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.arguments import finite, fraction, whole
from pmprog.data.cohort import Cohort
from pmprog.data.sites import NEW
from pmprog.errors import InputError
from pmprog.model.circumstances import GROUP
from pmprog.results.fit import Results
from pmprog.results.new_cohorts import read_cohort
from pmprog.results.subjects import checked_horizons
from pmprog.studies.scoring import Split, halves
from pmprog.studies.validate import events, forecasts
from pmprog.studies.validate.result import Validation

_ROUNDING = 1e-9  # of the spread of the times. A visit this near a landmark or horizon is at it.


class _Request(NamedTuple):
    """The arguments, checked, with the table that they apply to."""

    fit: Results
    table: pd.DataFrame
    cohort: Cohort
    origin: np.ndarray
    """By subject, the time from which landmarks count."""
    landmarks: np.ndarray | None
    horizons: np.ndarray | None

    @property
    def margin(self) -> float:
        return _ROUNDING * self.fit.spec.timing.spread

    def until(self, now: np.ndarray) -> np.ndarray:
        """The visits up to each subject's `now`."""
        return self.cohort.time <= now[self.cohort.subject] + self.margin


def _rounded(values: Any, scale: float) -> np.ndarray:
    """The different values, to the first digit of `scale`."""
    return np.unique(np.round(values, -int(np.floor(np.log10(scale)))))


def _splits(asked: _Request) -> Iterator[tuple[float, Split, np.ndarray]]:
    """For each landmark: the rows seen and forecast, and when each subject's forecast is made."""
    cohort, reach = asked.cohort, np.inf if asked.horizons is None else asked.horizons[-1]
    if asked.landmarks is None:
        seen = halves(asked.table).seen
        starts = [(np.nan, seen, cohort.at_visits(np.flatnonzero(seen)).last_time)]
    else:
        starts = [(x, asked.until(asked.origin + x), asked.origin + x) for x in asked.landmarks]
    for landmark, seen, now in starts:
        entered = np.isin(cohort.subject, cohort.subject[seen])
        yield landmark, Split(seen, entered & ~seen & asked.until(now + reach)), now


def _cells(asked: _Request, prob: float, rng: np.random.Generator) -> pd.DataFrame:
    baselines = forecasts.Baselines(asked.fit, asked.cohort)
    parts = [
        forecasts.scored_cells(asked.fit, asked.table, baselines, split, now, prob, rng).assign(
            landmark=landmark
        )
        for landmark, split, now in _splits(asked)
    ]
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _by_horizon(asked: _Request, cells: pd.DataFrame) -> pd.DataFrame:
    """By default, in about thirds of the cells."""
    ahead, ends = cells["horizon"].to_numpy(float) - asked.margin, asked.horizons
    if ends is None:
        ends = np.zeros(0)
        if len(ahead) and ahead.max() > 0:
            step = 10 ** np.floor(np.log10(ahead.max() / 3))
            thirds = np.quantile(ahead, [1 / 3, 2 / 3, 1], method="inverted_cdf")
            ends = np.unique(np.ceil(thirds / step) * step).round(12)
    spans = np.append(ends, 0.0)[np.searchsorted(ends[:-1], ahead)]
    return forecasts.summary(cells.assign(horizon=spans), asked.fit.spec.names, "horizon")


def _risks(asked: _Request, rng: np.random.Generator) -> pd.DataFrame:
    """By default at the quartiles of the visit times, for half of the median follow-up."""
    fit, cohort, causes, parts = asked.fit, asked.cohort, asked.fit.spec.causes, []
    if causes and cohort.events and (followed := cohort.events.end > cohort.events.entry).any():
        half = float(np.median((cohort.events.end - cohort.events.entry)[followed])) / 2
        horizons = _rounded(half, half) if asked.horizons is None else asked.horizons
        quartiles = np.quantile(cohort.time - asked.origin[cohort.subject], [0.25, 0.5, 0.75])
        for landmark in _rounded(quartiles, half) if asked.landmarks is None else asked.landmarks:
            now = asked.origin + landmark
            found = events.predicted_risks(
                fit.population, cohort, causes, asked.until(now), now, horizons, rng
            )
            parts += [part.assign(landmark=landmark) for part in found]
    empty = pd.DataFrame(columns=events.RISK_COLUMNS)
    return pd.concat(parts, ignore_index=True)[events.RISK_COLUMNS] if parts else empty


def _forecast_notes(asked: _Request, cells: pd.DataFrame) -> Iterator[str]:
    spec, n = asked.fit.spec, len(asked.cohort)
    if asked.landmarks is None:
        yield "The first half of each subject's visits forecasts the rest."
    else:
        yield "The visits up to each landmark forecast the later ones."
        for landmark in np.setdiff1d(asked.landmarks, cells["landmark"]):
            yield f"At landmark {landmark:g}, nobody has both an earlier visit and a later value."
    if asked.horizons is not None:
        yield f"Visits over {asked.horizons[-1]:g} {spec.timing.unit} ahead are not forecast."
    yield f"{cells['ID'].nunique():,} of the {n:,} subjects have a later value to forecast."
    if absent := [name for name in spec.names if name not in set(cells["feature"])]:
        yield f"There is no later value of {', '.join(absent)}."
    yield "The mixed model is fitted to " + (
        "the model's own cohort." if asked.fit.cohort else "the other subjects here, in five folds."
    )


def _circumstance_notes(asked: _Request) -> Iterator[str]:
    spec, cohort = asked.fit.spec, asked.cohort
    if spec.changing_columns:
        yield (
            f"Each forecast is told that visit's {', '.join(spec.changing_columns)}."
            + (" A risk keeps the values at the landmark." if spec.causes else "")
        )
    if spec.groups and (new := len(set(cohort.subject[cohort.columns[GROUP] == NEW]))):
        yield (
            f"{new:,} subject(s) have a {spec.groups.column} that the fit did not see. Each has "
            "offsets of their own, and learns nothing from the others there."
        )


def _event_notes(asked: _Request, scores: pd.DataFrame) -> Iterator[str]:
    if not (record := asked.cohort.events):
        return
    if unknown := int((~record.recorded).sum()):
        yield f"{unknown:,} subject(s) have no event record, so their risks are not scored."
    if (record.left < record.end).any():
        yield "An event between two contacts counts as half-way between them."
    scored = scores.index.get_level_values("landmark")
    for landmark in () if asked.landmarks is None else np.setdiff1d(asked.landmarks, scored):
        yield f"At landmark {landmark:g}, nobody is at risk."
    if scores["auc"].isna().any():
        yield "An empty score means that there was no event, or nobody was followed that long."


def _trained_on(fit: Results, cohort: Cohort) -> int:
    """How many subjects have the ID, time of entry and first values of a training subject."""

    def marks(some: Cohort) -> set[tuple[Any, ...]]:
        values = np.nan_to_num(some.y[some.bounds[:-1]]).round(9).sum(1)
        return set(zip(some.ids, some.first_time, values, strict=True))

    return len(marks(cohort) & marks(fit.cohort)) if fit.cohort else 0


def _cautions(fit: Results, visits: Any, cohort: Cohort) -> Iterator[str]:
    if shared := _trained_on(fit, cohort):
        message = f"{shared:,} of these subjects were in the fit, so the scores flatter the model."
        warnings.warn(message, stacklevel=4)
        yield message
    if fit.diagnostics and not fit.diagnostics.converged:
        yield "The model did not converge."
    if fit.notes.get("simulated"):
        yield "The model was fitted to simulated data."
    if getattr(visits, "attrs", {}).get("simulated"):
        yield "These visits are simulated."


def validate(
    fit: Results,
    visits: Any,
    landmarks: Any,
    horizons: Any,
    since_entry: bool,
    prob: float,
    seed: int | None,
) -> Validation:
    fraction("prob", prob)
    rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0))
    if landmarks is not None:
        landmarks = np.unique([finite("A landmark", x) for x in np.atleast_1d(landmarks).tolist()])
        if not len(landmarks):
            raise InputError("Give one or more landmarks, or None.")
    if horizons is not None and not (horizons := checked_horizons(horizons))[0]:
        raise InputError("A horizon must be above 0.")
    fit.spec.require_unedited_subjects("be validated on new subjects")
    table, cohort = read_cohort(fit, visits)
    asked = _Request(fit, table, cohort, cohort.first_time * bool(since_entry), landmarks, horizons)
    cells, risks = _cells(asked, prob, rng), _risks(asked, rng)
    if cells.empty and risks.empty:
        raise InputError(
            "There is nothing to score: nobody has both an earlier visit and a later value or "
            f"event record. The visits run from {cohort.time.min():g} to {cohort.time.max():g} "
            f"({fit.spec.timing.meaning}). Landmarks are on that axis, unless since_entry=True."
        )
    scores = events.event_scores(risks, rng)
    notes = [
        *_forecast_notes(asked, cells),
        *_circumstance_notes(asked),
        *_event_notes(asked, scores),
    ]
    if landmarks is not None or len(scores):
        axis = "count from each subject's first visit" if since_entry else "are values of TIME"
        notes.append(
            f"Landmarks {axis}" + ("." if since_entry else f" ({fit.spec.timing.meaning}).")
        )
    return Validation(
        forecasts=forecasts.summary(cells, fit.spec.names),
        by_horizon=_by_horizon(asked, cells),
        events=scores,
        calibration=events.calibration(risks, rng),
        cells=cells,
        risks=risks,
        notes=notes,
        cautions=list(_cautions(fit, visits, cohort)),
        spec=fit.spec,
        prob=prob,
    )
