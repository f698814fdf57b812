"""Predicted against observed events."""

import numpy as np
from matplotlib.axes import Axes

from pmprog.data.cohort import Cohort
from pmprog.data.events import Causes
from pmprog.errors import InputError
from pmprog.report import axes, samples
from pmprog.results.fit import Results
from pmprog.results.population import Population
from pmprog.results.risk import risks_after
from pmprog.results.tables import interval

_DRAWS = 60
_GRID = 10


def observed_incidence(
    time: np.ndarray, cause: np.ndarray, n_causes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Times from zero, and the (time, cause) Aalen-Johansen estimate. A cause of -1 is censored.

    One less its sum over the causes is the Kaplan-Meier estimate.
    """
    times, slot = np.unique(np.append(time, 0), return_inverse=True)
    ended = np.zeros((len(times), n_causes + 1))
    np.add.at(ended, (slot[:-1], cause), 1)
    rates = ended[:, :-1] / ended.sum(1)[::-1].cumsum()[::-1, None]
    free_before = np.append(1, np.cumprod(1 - rates.sum(1))[:-1])
    return times, (free_before[:, None] * rates).cumsum(0)


def predicted_incidence(
    population: Population, cohort: Cohort, causes: Causes, elapsed: np.ndarray
) -> np.ndarray:
    """(draw, time, cause): the cohort's mean incidence, from first visits and covariates alone.

    Later visits are left out with the event records, since they show that a subject survived.
    """
    population.spec.require_unedited_subjects("predict events from first visits")
    first, rng = cohort.at_visits(cohort.bounds[:-1]), np.random.default_rng(0)
    return risks_after(population, first, causes, cohort.first_time, elapsed, rng).mean(2)


def events(fit: Results, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
    """The Kaplan-Meier curve beside the one predicted from each subject's first visit.

    Competing causes get a cumulative incidence each. An event that is known only to lie between
    two contacts is counted half-way between them.
    """
    causes, everyone = fit.spec.causes, fit.cohort and fit.cohort.events
    if not causes or not everyone or not fit.cohort:
        raise InputError("This plot needs a fit with event=Event(...) and its training cohort.")
    at_risk = np.flatnonzero(everyone.end > everyone.entry)
    chosen = at_risk[samples.positions(len(at_risk), samples.MOST_POINTS)]
    record, n_causes = everyone.take(chosen), len(causes.codes)
    follow_up = (record.left + record.end) / 2 - record.entry
    times, seen = observed_incidence(follow_up, record.cause, n_causes)
    grid = np.linspace(0, np.quantile(follow_up, 0.97), _GRID)
    population, cohort = fit.population.resized(_DRAWS), fit.cohort.take(chosen)
    expected = predicted_incidence(population, cohort, causes, grid)
    if n_causes == 1:
        seen, expected = 1 - seen, 1 - expected
    panel, shown = axes.panels(ax, 1)[0], slice(np.searchsorted(times, grid[-1]) + 1)
    for j, title in enumerate(causes.titles):
        found, tint = interval(expected[..., j], prob), axes.colour(j)
        name = f"{axes.wrap(title)}, observed" if n_causes > 1 else "Kaplan-Meier"
        panel.step(times[shown], seen[shown, j], where="post", color=tint, label=name)
        axes.band(panel, grid, found, tint, None, 0.2)
        panel.plot(grid, found["median"], "--", color=tint, label=None if j else "Predicted")
    panel.set_xlim(0, grid[-1])
    what = "Cumulative incidence" if n_causes > 1 else f"Share free of {causes.any_event}"
    axes.label(panel, f"Time since first visit ({fit.spec.timing.unit})", what)
    axes.legend(panel, n_causes > 1)
    return panel
