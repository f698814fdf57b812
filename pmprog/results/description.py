"""What was understood of a table of visits, as plain data and as text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.data.events import Causes, Exposure
from pmprog.data.names import listed
from pmprog.data.outcomes import Outcome
from pmprog.data.treatments import Regimen
from pmprog.model.circumstances import unknown_covariates
from pmprog.model.hazard import observed_causes
from pmprog.model.spec import Spec

ROW_COUNTS = {
    "merged_rows": "Rows merged with another at the same time",
    "repeated_measurements": "Rows kept as a repeated measurement",
    "rows_without_time": "Rows left out for having no time",
    "rows_not_chosen": "Rows left out by where",
    "rows_without_start": "Rows left out for having no age or origin",
    "subjects_without_start": "Subjects left out for having no age or origin",
    "subjects_without_visits": "Subjects left out for having no visit",
}


def _scale(outcome: Outcome) -> str:
    limits = zip(("below", "above"), outcome.limits, strict=True)
    censored = "".join(
        f", censored {side} {limit:g}" for side, limit in limits if np.isfinite(limit)
    )
    if outcome.levels and not outcome.linear:
        return " < ".join(outcome.levels[:: 1 if outcome.span > 0 else -1])
    if outcome.linear:
        return f"linear, {'rises' if outcome.span > 0 else 'falls'}{censored}"
    steps = f" in steps of {abs(outcome.span) / outcome.steps:g}" if outcome.steps else ""
    return f"{outcome.origin:g} to {outcome.to_user(1):g}{steps}{censored}"


def _feature(outcome: Outcome, y: np.ndarray | None) -> dict[str, Any]:
    found: dict[str, Any] = {"family": outcome.family, "scale": _scale(outcome)}
    if outcome.unit:
        found["scale"] += f", in {outcome.unit}"
    if y is not None:
        values = outcome.to_user(y[~np.isnan(y)])
        found["count"] = len(values)
        for key in ("mean", "min", "max"):
            found[key] = round(float(getattr(values, key)()), 12) + 0.0 if len(values) else np.nan
    return found


def _causes(causes: Causes, events: Exposure | None) -> dict[int, dict[str, Any]]:
    found: dict[int, dict[str, Any]] = {
        code: {"terminal": end} for code, end in zip(causes.codes, causes.terminal, strict=True)
    }
    for code, label in zip(found, causes.labels, strict=False):
        found[code]["label"] = label
    for code, name in zip(found, causes.names, strict=False):
        found[code] |= {"name": name} if name else {}
    if events:
        for code, count in zip(found, observed_causes(events, len(found)).sum(0), strict=True):
            found[code]["events"] = int(count)
    return found


def _treatment(regimen: Regimen) -> str:
    treatment, arms = regimen.treatment, regimen.arm_names
    parts = [
        "slowing and relief" if treatment.effect == "both" else treatment.effect,
        "randomised" if treatment.randomised else "not randomised",
        f"{' and '.join(arms[1:])} against {arms[0]}"
        if arms
        else f"usual dose {regimen.usual_dose:g}",
    ]
    return ", ".join([*parts, "acts on the hazard"] if treatment.hazard else parts)


def describe(spec: Spec, cohort: Cohort | None, notes: Mapping[str, Any]) -> dict[str, Any]:
    """Numbers, texts, lists and dicts only, in the user's units and with no subject's ID.

    The arguments come from `model.prepare(visits)` or from a fit. Without a cohort, as in a
    published model, the counts are absent.
    """
    events = cohort.events if cohort else None
    found = {
        "simulated": bool(notes.get("simulated")),
        "time_meaning": spec.timing.meaning,
        "features": {
            outcome.name: _feature(outcome, cohort.y[:, k] if cohort else None)
            for k, outcome in enumerate(spec.outcomes)
        },
        "covariates": list(spec.coords["covariate"]),
        "treatments": {regimen.treatment.column: _treatment(regimen) for regimen in spec.regimens},
        "adjustments": {name: a.coding.formula for a in spec.adjustments for name in a.features},
        "groups": {spec.groups.column: len(spec.groups.labels)} if spec.groups else {},
        "feature_speeds": spec.feature_speeds,
        "extras": list(spec.extras),
        "causes": _causes(spec.causes, events) if spec.causes else {},
        "unused_columns": list(notes.get("unused_columns", ())),
        "missing_codes": dict(notes.get("missing_codes", {})),
        "repeated_rows": notes.get("repeated_rows", 0),
        "rows": dict(notes.get("rows", {})),
        "dropped_subjects": notes.get("dropped_subjects", 0),
    }
    if cohort:
        found |= {
            "subjects": len(cohort),
            "visits": len(cohort.time),
            "time_range": [float(cohort.time.min()), float(cohort.time.max())],
            "subjects_without_values": int((cohort.counts.sum(1) == 0).sum()),
        }
    if cohort and spec.n_unknown:
        lacks = unknown_covariates(spec, cohort.columns, len(cohort.time)).any(1)
        found["subjects_lacking_a_covariate"] = len(set(cohort.subject[lacks]))
    if events:
        found["never_at_risk"] = int((events.end <= events.entry).sum())
    if events and spec.causes:
        found["censored_at_last_visit"] = spec.causes.without_end
    return found


def _heading(code: int, cause: Mapping[str, Any]) -> str:
    return f"{cause['name']} (cause {code})" if "name" in cause else f"Cause {code}"


def _cause(cause: Mapping[str, Any]) -> str:
    kind = "terminal" if cause["terminal"] else "not terminal"
    kind += f" (status {cause['label']})" if "label" in cause else ""
    return f"{cause['events']:,} events, {kind}" if "events" in cause else kind


def facts(found: Mapping[str, Any]) -> dict[str, str]:
    """A description, less its features, as labelled lines. What does not apply is left out."""
    span = ", from {:g} to {:g}".format(*found["time_range"]) if "time_range" in found else ""
    lines = {
        "Data": "simulated" * found["simulated"],
        "Subjects": found.get("subjects"),
        "Visits": found.get("visits"),
        "Time": found["time_meaning"] + span,
        "Covariates": ", ".join(found["covariates"]),
        **{f"Treatment {name}": text for name, text in found["treatments"].items()},
        "Adjustments": "; ".join(f"{name} for {x}" for name, x in found["adjustments"].items()),
        "Groups": ", ".join(f"{count:,} values of {x}" for x, count in found["groups"].items()),
        "Subjects whose empty covariate is averaged over": found.get(
            "subjects_lacking_a_covariate"
        ),
        "Speeds": "one for each subject and feature" * found["feature_speeds"],
        "Terms beyond the classic model": ", ".join(found["extras"]),
        **{_heading(code, cause): _cause(cause) for code, cause in found["causes"].items()},
        "Subjects never at risk": found.get("never_at_risk"),
        "Subjects censored at their last visit": found.get("censored_at_last_visit"),
        "Subjects with no values": found.get("subjects_without_values"),
        "Subjects dropped for an empty covariate": found["dropped_subjects"],
        "Missing codes blanked": ", ".join(
            f"{name} ({count:,})" for name, count in found["missing_codes"].items()
        ),
        "Repeated rows counted once": found["repeated_rows"],
        **{label: found["rows"].get(key) for key, label in ROW_COUNTS.items()},
        "Unused columns": listed(found["unused_columns"]),
    }
    return {
        label: f"{value:,}" if isinstance(value, int) else value
        for label, value in lines.items()
        if value
    }


def feature_rows(found: Mapping[str, Any]) -> list[list[str]]:
    """A description's features as rows of text, the header first."""
    features = found["features"]
    rows = [["feature", *next(iter(features.values()))]]
    for name, feature in features.items():
        cells = (f"{x:.5g}" if isinstance(x, float) else str(x) for x in feature.values())
        rows.append([name, *cells])
    return rows


def describe_text(spec: Spec, cohort: Cohort | None, notes: Mapping[str, Any]) -> str:
    """`describe` for a terminal."""
    found = describe(spec, cohort, notes)
    rows = feature_rows(found)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([*(f"{label}: {text}" for label, text in facts(found).items()), "", *table])
