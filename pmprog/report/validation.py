"""The page of a validation. It holds no ID, and no score of fewer than five subjects."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmprog.data.disclosure import FEWEST
from pmprog.data.outcomes import Outcome
from pmprog.model.spec import Spec
from pmprog.report import axes
from pmprog.report.findings import listed
from pmprog.report.page import MOST_FEATURES, Section
from pmprog.report.rendering import draw, grid, write_page
from pmprog.writing import PathLike

_FORECASTS = {
    "error": "Error",
    "last_value_error": "Last value's error",
    "mixed_model_error": "Mixed model's error",
    "crps": "CRPS",
    "mixed_model_crps": "Mixed model's CRPS",
}
_LINES = {
    "error": "This model",
    "last_value_error": "Last value",
    "mixed_model_error": "Mixed model",
}
_MOST_PANELS = 12
_COVERAGE_SLACK = 0.05


def _text(value: float, form: str) -> str:
    return "" if np.isnan(value) else format(value, form)


def _with_interval(row: Any, name: str, form: str) -> str:
    point, lower, upper = (_text(row[name + end], form) for end in ("", "_lower", "_upper"))
    return point and f"{point} ({lower} to {upper})"


def _outcome(spec: Spec, name: str) -> Outcome:
    return spec.outcomes[spec.position(name)]


def _titles(spec: Spec, names: Sequence[str]) -> str:
    return listed([_outcome(spec, name).title for name in names])


def _forecast_rows(spec: Spec, table: pd.DataFrame) -> list[list[str]]:
    rows = [["Feature", *_FORECASTS.values(), "Coverage", "Values", "Subjects"]]
    for key, row in table.iterrows():
        feature, *horizon = key if isinstance(key, tuple) else (key,)
        ahead = [f"up to {x:g} {spec.timing.unit}" for x in horizon]
        name = ", ".join([_outcome(spec, feature).title_and_unit, *ahead])
        counts = (f"{row[count]:,.0f}" for count in ("cells", "subjects"))
        scores = (_text(row[score], "#.3g").rstrip(".") for score in _FORECASTS)
        rows.append([name, *scores, f"{row['coverage']:.0%}", *counts])
    return rows


def _case(spec: Spec, key: Any) -> str:
    """A landmark, a horizon and a cause, in words."""
    (landmark, horizon, cause), causes = key, spec.causes
    assert causes
    named = len(causes.codes) > 1 or any(causes.names)
    lead = f"{causes.titles[causes.codes.index(cause)]} at" if named else "At"
    return f"{lead} {landmark:g}, within {horizon:g} {spec.timing.unit}"


def _event_rows(spec: Spec, table: pd.DataFrame) -> list[list[str]]:
    header = ["Risk", "At risk", "Events", "Predicted", "Observed", "AUC", "Brier", "Null Brier"]
    rows = [
        [
            _case(spec, key),
            *(f"{row[count]:,.0f}" for count in ("subjects", "events")),
            f"{row['predicted']:.0%}",
            _with_interval(row, "observed", ".0%"),
            _with_interval(row, "auc", ".2f"),
            *(_text(row[score], ".3f") for score in ("brier", "null_brier")),
        ]
        for key, row in table.iterrows()
    ]
    return [header, *rows]


def _findings(spec: Spec, prob: float, forecasts: pd.DataFrame, events: pd.DataFrame) -> list[str]:
    lines = []
    for score, name in list(_LINES.items())[1:]:
        if len(table := forecasts.dropna(subset=score)):
            others = table.index[table["error"] >= table[score]].tolist()
            lines.append(
                f"The error is below the {name.lower()}'s in {len(table) - len(others)} of "
                f"{len(table)} features" + (f": not in {_titles(spec, others)}." if others else ".")
            )
    if narrow := forecasts.index[forecasts["coverage"] < prob - _COVERAGE_SLACK].tolist():
        least, names = f"{prob - _COVERAGE_SLACK:.0%}", _titles(spec, narrow)
        lines.append(f"The {prob:.0%} intervals hold under {least} of values in {names}.")
    if len(known := events.dropna(subset="observed")):
        inside = known["predicted"].between(known["observed_lower"], known["observed_upper"])
        lines.append(
            f"The predicted risk is within the observed interval in {inside.sum()} of "
            f"{len(inside)} cases."
        )
        lines += [
            f"{_case(spec, key)}: the risk is too "
            f"{'low' if row['predicted'] < row['observed'] else 'high'}."
            for key, row in known[~inside].iterrows()
        ]
    return lines


def _errors(spec: Spec, tables: Sequence[tuple[Any, pd.DataFrame]], ax: Sequence[Axes]) -> None:
    for (name, table), panel in zip(tables, ax, strict=True):
        horizons = table.index.get_level_values("horizon")
        for j, (score, label) in enumerate(_LINES.items()):
            style = ("o-", "s--", "^:")[j]
            panel.plot(horizons, table[score], style, color=axes.colour(j), ms=4, label=label)
        panel.set_ylim(0, 1.1 * panel.get_ylim()[1])
        title = _outcome(spec, name).title_and_unit
        axes.label(panel, f"Horizon, up to ({spec.timing.unit})", "Mean absolute error", title)
    axes.legend(ax[0], False)


def _risks(spec: Spec, tables: Sequence[tuple[Any, pd.DataFrame]], ax: Sequence[Axes]) -> None:
    for (key, table), panel in zip(tables, ax, strict=True):
        top = 1.05 * table[["predicted", "observed_upper"]].max(axis=None)
        panel.plot([0, top], [0, top], color=axes.GREY, lw=0.8)
        ends = table["observed_lower"], table["observed_upper"]
        panel.vlines(table["predicted"], *ends, color=axes.BLUE)
        panel.plot(table["predicted"], table["observed"], "o", color=axes.BLUE, ms=4)
        axes.label(panel, "Predicted risk", "Observed risk", _case(spec, key))


def _section(title: str, caption: str, plot: Any, groups: Any, most: int) -> list[Section]:
    if not (tables := list(groups)):
        return []
    caption += f" The first {most} are shown." if len(tables) > most else ""
    tables = tables[:most]
    return [Section(title, caption, draw(partial(plot, tables), grid(len(tables))))]


def write_validation(
    path: PathLike,
    spec: Spec,
    prob: float,
    notes: Sequence[str],
    cautions: Sequence[str],
    *tables: pd.DataFrame,
) -> None:
    """`tables` are a validation's `forecasts`, `by_horizon`, `events` and `calibration`."""
    shown = [table[table["subjects"] >= FEWEST] for table in tables]
    forecasts, by_horizon, events, calibration = shown
    write_page(
        path,
        "validation.html",
        prob=f"{prob:.0%}",
        notes=notes,
        cautions=cautions,
        left_out=sum(map(len, tables)) - sum(map(len, shown)),
        findings=_findings(spec, prob, forecasts, events),
        forecasts=_forecast_rows(spec, forecasts),
        by_horizon=_forecast_rows(spec, by_horizon),
        events=_event_rows(spec, events),
        errors=_section(
            "By horizon",
            "Each point holds the forecasts that look further ahead than those of the one before.",
            partial(_errors, spec),
            by_horizon.groupby("feature", sort=False),
            MOST_FEATURES,
        ),
        calibration=_section(
            "Calibration",
            "Subjects are grouped by their predicted risk. If the risks are right, the 95% "
            "intervals meet the diagonal.",
            partial(_risks, spec),
            calibration.dropna(subset="observed").groupby(["landmark", "horizon", "cause"]),
            _MOST_PANELS,
        ),
    )
