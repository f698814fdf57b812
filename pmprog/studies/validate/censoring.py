"""Scores of predicted risks against outcomes of which some are censored.

Each subject whose outcome at the horizon is known stands in for those like them who were censored:
their weight is one over the Kaplan-Meier chance of being followed that long. A *case* has had the
cause by the horizon. Everyone else is a control, also after a competing cause.
"""

from typing import NamedTuple

import numpy as np

_RESAMPLES = 400
_Z95 = 1.96


class Outcomes(NamedTuple):
    """Of the subjects at risk at a landmark."""

    time: np.ndarray
    """From the landmark to the first event or to censoring."""
    cause: np.ndarray
    """-1 for a subject who was censored."""

    def take(self, rows: np.ndarray) -> Outcomes:
        return Outcomes(self.time[rows], self.cause[rows])

    def cases(self, cause: int, horizon: float) -> np.ndarray:
        return (self.cause == cause) & (self.time <= horizon)

    def weights(self, horizon: float) -> np.ndarray:
        """Zero for a subject censored before the horizon. NaN if the last of them all was."""
        known = (self.cause >= 0) | (self.time >= horizon)
        if not known[self.time == self.time.max()].all():
            return np.full(len(known), np.nan)
        times, lost = np.unique(self.time[~known], return_counts=True)
        # An event at the time of a censoring counts as the earlier of the two.
        later = len(known) - np.searchsorted(np.sort(self.time), times, "right")
        followed = np.append(1, np.cumprod(later / (later + lost)))
        return known / followed[np.searchsorted(times, self.time)]


def auc(risk: np.ndarray, case: np.ndarray, weights: np.ndarray) -> float:
    """The chance that a case has a higher risk than a control. Ties count half."""
    rank = np.unique(risk, return_inverse=True)[1]
    cases, controls = (np.bincount(rank, weights * side) for side in (case, ~case))
    pairs = cases.sum() * controls.sum()
    return float(cases @ (controls.cumsum() - controls / 2) / pairs) if pairs > 0 else np.nan


def _wilson(share: float, n: float) -> tuple[float, float]:
    half = _Z95 * np.sqrt(share * (1 - share) / n + (_Z95 / n) ** 2 / 4)
    middle, scale = share + _Z95**2 / n / 2, 1 + _Z95**2 / n
    return max((middle - half) / scale, 0.0), min((middle + half) / scale, 1.0)


def _estimates(risk: np.ndarray, seen: Outcomes, cause: int, horizon: float) -> dict[str, float]:
    case, weights = seen.cases(cause, horizon), seen.weights(horizon)
    observed = float(np.clip(np.mean(weights * case), 0, 1))
    return {
        "auc": auc(risk, case, weights),
        "brier": float(np.mean(weights * (case - risk) ** 2)),
        "null_brier": observed * (1 - observed),
        "predicted": float(risk.mean()),
        "observed": observed,
    }


def risk_scores(
    risk: np.ndarray, seen: Outcomes, cause: int, horizon: float, rng: np.random.Generator
) -> dict[str, float]:
    """With 95% intervals from resampling the subjects. `observed` is the Aalen-Johansen estimate.

    Its interval is Wilson's, for the sample size that has the resamples' variance, so that it
    still has a width where nobody had the event.
    """
    found = _estimates(risk, seen, cause, horizon)
    resamples = (rng.integers(len(risk), size=len(risk)) for _ in range(_RESAMPLES))
    again = [_estimates(risk[rows], seen.take(rows), cause, horizon) for rows in resamples]
    aucs, shares = ([x[key] for x in again if not np.isnan(x[key])] for key in ("auc", "observed"))
    size = float(np.count_nonzero(seen.weights(horizon)))
    if found["null_brier"] > 1e-9 and np.var(shares) > 0:
        size = found["null_brier"] / float(np.var(shares))
    ends = np.quantile(aucs, [0.025, 0.975]) if found["auc"] >= 0 else [np.nan] * 2
    found["auc_lower"], found["auc_upper"] = ends
    found["observed_lower"], found["observed_upper"] = _wilson(found["observed"], size)
    return found | {"subjects": len(risk), "events": int(seen.cases(cause, horizon).sum())}
