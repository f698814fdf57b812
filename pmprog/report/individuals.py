"""Plots of subjects: one subject's forecast, and everyone's speed and timing."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmprog.errors import InputError
from pmprog.report import axes, samples
from pmprog.report.axes import BLACK, BLUE, GREY, Names, Panels
from pmprog.results.subjects import Subjects, checked_horizons

_GRID = 25


def only(subjects: Subjects, id: object) -> Subjects:
    """The one subject with this ID, who must have a visit to count from."""
    if (position := subjects.ids.get_indexer([str(id)]))[0] < 0:
        raise InputError(f"Subject {id!r} is not among these subjects.")
    one = samples.take(subjects, position, len(subjects.population))
    if not len(one.cohort.time):
        raise InputError(f"Subject {id!r} has no visit to count from. Use fit.personalize(visits).")
    return one


def at(one: Subjects, times: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"ID": one.ids[0], "TIME": times})


def subject(
    subjects: Subjects,
    id: object,
    features: Names = None,
    *,
    horizon: float | None = None,
    prob: float = 0.9,
    ax: Panels = None,
) -> Any:
    """One subject's visits, their underlying curve, and the band where measurements will fall.

    `horizon` counts from the last visit. By default it is three typical gaps between visits.
    """
    one, spec = only(subjects, id), subjects.population.spec
    chosen, time = axes.chosen_features(spec, features), one.cohort.time
    ahead = checked_horizons(3 * spec.timing.gap if horizon is None else horizon)[-1]
    grid = np.linspace(time[0], time[-1] + ahead, _GRID)
    tables = one.forecast(at(one, grid), prob), one.estimate(at(one, grid), prob)
    panels = axes.panels(ax, len(chosen))
    for k, panel in zip(chosen, panels, strict=True):
        outcome = spec.outcomes[k]
        measured, curve = (table[table["feature"] == outcome.name] for table in tables)
        axes.band(panel, grid, measured, BLUE, f"{prob:.0%} band: measurements", 0.16)
        axes.band(panel, grid, curve, BLUE, f"{prob:.0%} band: curve", 0.3)
        panel.plot(grid, curve["median"], color=BLUE)
        panel.axvline(time[-1], color=GREY, lw=0.8, ls=":")
        panel.plot(time, outcome.to_user(one.cohort.y[:, k]), "o", color=BLACK, ms=3.5)
        axes.mark_threshold(panel, outcome)
        axes.label_feature(panel, outcome, spec.timing.meaning)
    axes.legend(panels[0])
    return axes.unpack(panels)


def speeds(subjects: Subjects, *, ax: Axes | None = None) -> Axes:
    """Each subject's speed against their reference time, as posterior means of `xi` and `tau`."""
    shown, spec = samples.sample(subjects, samples.MOST_POINTS), subjects.population.spec
    tau, speed = shown.traits.tau.mean(0), np.exp(shown.traits.xi.mean(0))
    subtype, panel = shown.subtype_probabilities().to_numpy().argmax(1), axes.panels(ax, 1)[0]
    panel.axhline(1, color=GREY, lw=0.8)
    for j in range(spec.n_subtypes):
        style = {"color": axes.colour(j), "ms": 3.5, "mew": 0, "alpha": 0.7}
        panel.plot(tau[subtype == j], speed[subtype == j], "o^sDv<>p"[j], label=j, **style)
    if spec.n_subtypes > 1:
        panel.legend(title="Subtype", loc="upper right", fontsize="small", edgecolor="none")
    panel.set_yscale("log")
    axes.ratio_ticks(panel.yaxis)
    axes.label(panel, f"Reference time ({spec.timing.meaning})", "Speed (1 is typical)")
    return panel
