"""Forecasts for patients, one printed page each."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pmprog.report.findings import chance, estimate, number
from pmprog.report.individuals import at, checked_horizons, only, subject
from pmprog.report.rendering import Frame, draw, write_page
from pmprog.results.files import PathLike
from pmprog.results.fit import Fit
from pmprog.results.subjects import Subjects

MOST_PATIENTS = 20
MOST_HORIZONS = 4
MOST_PANELS = 6
MOST_ROWS = 15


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
    horizons = [f"+{h:g} {spec.timing.unit.removesuffix('s' * int(h == 1))}" for h in ahead]
    rows = [["", "Last value", *horizons, f"Threshold reached ({spec.timing.meaning})"]]
    for outcome, y in zip(spec.outcomes[:MOST_ROWS], one.cohort.y.T, strict=False):
        whole = outcome.steps and outcome.span / outcome.steps % 1 == 0 == outcome.origin % 1
        scale = 100 if whole else min(abs(outcome.span) / (1 if outcome.steps else 2), 50)
        scale = min(scale, 10) if outcome.steps and not whole else scale
        last = [number(value, scale) for value in outcome.to_user(y[~np.isnan(y)][-1:])]
        own = forecast[forecast["feature"] == outcome.name].to_dict("records")
        cells = [estimate(row, scale) for row in own]
        when = _crossing(one, outcome.name, outcome.abnormal)
        rows.append([outcome.name, *(last or ["none"]), *cells, when])
    if spec.causes:
        rows.append(["Free of the event", "", *map(chance, one.survival(times)["probability"]), ""])
    return rows if levels else [row[:-1] for row in rows]


def _patient(one: Subjects, ahead: np.ndarray) -> dict[str, Any]:
    spec, summary, id = one.population.spec, one.summary().iloc[0], one.ids[0]

    def stated(name: str, scale: float) -> str:
        keys = {"median": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
        return estimate({key: summary[column] for key, column in keys.items()}, scale)

    names = spec.names[:MOST_PANELS]
    plot = partial(subject, one, id, names, horizon=ahead[-1])
    return {
        "id": id,
        "visits": len(one.cohort.time),
        "values": summary["n_values"],
        "last": number(one.cohort.time[-1], spec.timing.spread),
        "speed": stated("speed", 1),
        "stage": stated("disease_age", spec.timing.spread),
        "subtype": summary.get("subtype"),
        "subtype_chance": chance(summary.get("subtype_probability", 1)),
        "unlikely": summary["unlikely"],
        "table": _table(one, ahead),
        "images": draw(plot, [Frame(height=2.4)] * len(names)),
    }


def write_forecast_report(
    subjects: Subjects, horizons: Sequence[float], path: PathLike, *, fit: Fit | None = None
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
