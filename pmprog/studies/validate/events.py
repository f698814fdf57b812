"""Risks predicted at a landmark, beside what then happened."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cohort import Cohort
from pmprog.data.events import Causes, Exposure
from pmprog.results.population import Population
from pmprog.results.risk import risks_after
from pmprog.studies.validate.censoring import Outcomes, risk_scores

KEYS = ["landmark", "horizon", "cause"]
_CALIBRATION = ["subjects", "events", "predicted", "observed", "observed_lower", "observed_upper"]
_SCORES = [*_CALIBRATION, "auc", "auc_lower", "auc_upper", "brier", "null_brier"]
RISK_COLUMNS = [*KEYS, "ID", "risk", "time", "outcome"]
_DRAWS = 400
_GROUP = 500  # subjects whose draws are held at a time
_MOST_GROUPS, _LEAST_IN_GROUP = 5, 20


def event_time(record: Exposure) -> np.ndarray:
    """One that is known only to lie between two contacts counts as half-way between them."""
    return (record.left + record.end) / 2


def predicted_risks(
    population: Population,
    cohort: Cohort,
    causes: Causes,
    is_seen: np.ndarray,
    now: np.ndarray,
    horizons: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[pd.DataFrame]:
    """For subjects who had been seen by `now`, and were then followed and free of the event."""
    assert cohort.events
    left, codes = event_time(cohort.events) - now, np.array([*causes.codes, 0])
    entered = np.bincount(cohort.subject, is_seen) > 0
    at_risk = np.flatnonzero(entered & cohort.events.recorded & (left > 0))
    seen, population = cohort.at_visits(np.flatnonzero(is_seen)), population.resized(_DRAWS)
    for start in range(0, len(at_risk), _GROUP):
        who = at_risk[start : start + _GROUP]
        risks = risks_after(population, seen.take(who), causes, now[who], horizons, rng).mean(0)
        facts = {
            "ID": cohort.ids[who],
            "time": left[who],
            "outcome": codes[cohort.events.cause[who]],
        }
        for i, j in np.ndindex(len(horizons), len(causes.codes)):
            yield pd.DataFrame(facts).assign(
                horizon=horizons[i], cause=codes[j], risk=risks[i, :, j]
            )


def _scored(rows: pd.DataFrame, rng: np.random.Generator) -> dict[str, Any]:
    keys, outcome = rows[KEYS].iloc[:1].to_dict("records")[0], rows["outcome"].to_numpy()
    seen = Outcomes(rows["time"].to_numpy(), np.where(outcome > 0, outcome, -1))
    return keys | risk_scores(rows["risk"].to_numpy(), seen, keys["cause"], keys["horizon"], rng)


def event_scores(risks: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    found = [_scored(rows, rng) for _, rows in risks.groupby(KEYS)]
    return pd.DataFrame(found, columns=[*KEYS, *_SCORES]).set_index(KEYS)


def calibration(risks: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Within equally large groups, from the lowest predicted risks to the highest."""
    found = []
    for _, rows in risks.groupby(KEYS):
        count = int(np.clip(len(rows) // _LEAST_IN_GROUP, 1, _MOST_GROUPS))
        groups = np.array_split(np.argsort(rows["risk"].to_numpy()), count)
        found += [_scored(rows.iloc[own], rng) | {"group": j + 1} for j, own in enumerate(groups)]
    return pd.DataFrame(found, columns=[*KEYS, "group", *_CALIBRATION]).set_index([*KEYS, "group"])
