"""Forecasts for patients, one printed page each."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pmprog.data.features import COUNTS
from pmprog.data.outcomes import Outcome
from pmprog.report.axes import shorten
from pmprog.report.findings import chance, estimate, moment, number
from pmprog.report.individuals import at, only, subject
from pmprog.report.rendering import draw, grid, write_page
from pmprog.results.files import PathLike
from pmprog.results.fit import Results
from pmprog.results.subjects import Subjects, checked_horizons

MOST_PATIENTS = 20
MOST_HORIZONS = 4
MOST_PANELS = 6
MOST_ROWS = 15


def _precision(outcome: Outcome) -> float:
    """The scale for `number`: a score shows as many decimals as its steps have."""
    if not outcome.steps:
        return 50 if outcome.family in COUNTS else abs(outcome.span) / 2
    ends = np.array([outcome.origin, outcome.span / outcome.steps])
    return 50 / next((10**d for d in range(3) if np.allclose(ends.round(d), ends)), 1000)


def _cell(outcome: Outcome, forecast: Mapping[str, float]) -> str:
    if outcome.family == "bernoulli":
        return f"{outcome.to_user(1):g}: {chance(outcome.to_model(forecast['mean']))}"
    return estimate(forecast, _precision(outcome))


def _recorded_event(one: Subjects) -> str:
    spec, record = one.population.spec, one.cohort.events
    if not (spec.causes and record and record.cause[0] >= 0):
        return ""
    return f"An event is on record: {spec.causes.titles[record.cause[0]]}."


def _crossing(one: Subjects, name: str, level: float | None) -> str:
    if level is None:
        return ""
    row = one.crossing(name).iloc[0]
    if np.isinf(row["median"]):
        return f"{level:g}: {row['note'].partition(':')[0]}"
    when = estimate(row, one.population.spec.timing.spread)
    return f"{level:g} at {when}{'*' * bool(row['note'])}"


def _table(one: Subjects, ahead: np.ndarray) -> list[list[str]]:
    """One row a feature, and one for the event: the last value and the forecast at each horizon."""
    spec, times = one.population.spec, at(one, one.cohort.time[-1] + ahead)
    forecast, levels = one.forecast(times), any(o.abnormal is not None for o in spec.outcomes)
    unit = spec.timing.unit
    horizons = [f"+{h:g} {re.sub(r's\b', '', unit) if h == 1 else unit}" for h in ahead]
    rows = [["", "Last value", *horizons, f"Threshold reached ({spec.timing.meaning})"]]
    for outcome, y in zip(spec.outcomes[:MOST_ROWS], one.cohort.y.T, strict=False):
        last = [number(x, _precision(outcome)) for x in outcome.to_user(y[~np.isnan(y)][-1:])]
        own = forecast[forecast["feature"] == outcome.name].to_dict("records")
        cells = [_cell(outcome, row) for row in own]
        when = _crossing(one, outcome.name, outcome.abnormal)
        rows.append([shorten(outcome.title_and_unit, 35), *(last or ["none"]), *cells, when])
    if spec.causes and not _recorded_event(one):
        chances = map(chance, one.survival(times)["probability"])
        rows.append([shorten(f"Free of {spec.causes.any_event}", 35), "", *chances, ""])
    return rows if levels else [row[:-1] for row in rows]


def _patient(one: Subjects, ahead: np.ndarray) -> dict[str, Any]:
    spec, summary, id = one.population.spec, one.summary().iloc[0], one.ids[0]

    def stated(name: str) -> dict[str, float]:
        ends = {key: summary[f"{name}_{key}"] for key in ("lower", "upper")}
        return {"median": summary[name], **ends}

    table = _table(one, ahead)
    names = spec.names[:MOST_PANELS]
    plot = partial(subject, one, id, names, horizon=ahead[-1])
    return {
        "id": id,
        "visits": len(one.cohort.time),
        "measured": summary["n_values"],
        "last": moment(spec.timing, dict.fromkeys(stated("tau"), one.cohort.time[-1])),
        "speed": estimate(stated("speed"), 1),
        "stage": moment(spec.timing, stated("disease_age")),
        "subtype": summary.get("subtype"),
        "subtype_chance": chance(summary.get("subtype_probability", 1)),
        "event": _recorded_event(one),
        "unlikely": summary["unlikely"],
        "table": table,
        "extrapolated": any(row[-1].endswith("*") for row in table[1:]),
        "images": draw(plot, grid(len(names), 2.3)),
    }


def write_forecast_report(
    subjects: Subjects, horizons: Sequence[float], path: PathLike, *, fit: Results | None = None
) -> None:
    """A page for each of the first `MOST_PATIENTS` subjects. The file says what it leaves out.

    Args:
        subjects: From `fit.personalize` or `fit.subjects`.
        horizons: Times after each subject's last visit, in the model's unit of time.
        path: The HTML file to write.
        fit: The model behind `subjects`. With it, each page says if the model did not converge or
            was fitted to simulated data.
    """
    asked = checked_horizons(horizons)
    ahead = asked[np.unique(np.linspace(0, len(asked) - 1, MOST_HORIZONS).round().astype(int))]
    write_page(
        path,
        "forecast.html",
        spec=subjects.population.spec,
        patients=[_patient(only(subjects, id), ahead) for id in subjects.ids[:MOST_PATIENTS]],
        total=len(subjects),
        horizons={"asked": len(asked), "shown": len(ahead)},
        most={"panels": MOST_PANELS, "rows": MOST_ROWS},
        unconverged=bool(fit and fit.diagnostics and not fit.diagnostics.converged),
        simulated=bool(fit and fit.notes.get("simulated")),
    )
