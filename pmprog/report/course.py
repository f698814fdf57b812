"""Plots of the population: its curves, its subtypes, its order of features and its covariates."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pmprog.errors import InputError
from pmprog.report import axes, effects, samples
from pmprog.report.axes import BLUE, GREY, Names, Panels
from pmprog.results.fit import Results
from pmprog.results.population import Population
from pmprog.results.subgroups import source_of
from pmprog.results.tables import interval, shown
from pmprog.results.thresholds import Thresholds
from pmprog.results.traits import Traits

_DRAWS = 500
_GRID = 60


def disease_label(fit: Results) -> str:
    return f"Disease time (typical subject's {fit.spec.timing.meaning})"


def varies(fit: Results) -> bool:
    """Whether subjects at the same disease time have curves of their own, which can be drawn."""
    edit, traits = fit.spec.edit, fit.population.model.traits
    shaping = traits.keys() - {"tau", "xi", "scatter", "x_unknown"}
    return bool(shaping) and not (edit and edit.reads_subjects)


def _anyone(population: Population, typical: Traits) -> Traits:
    """A new subject in each draw, without the states: they count from entry, not disease time."""
    drawn = population.new_subjects(typical.x, typical.entry, np.random.default_rng(0))[0]
    return replace(drawn, values={name: drawn.values[name] for name in population.model.traits})


def _grid(fit: Results) -> np.ndarray:
    timing = fit.spec.timing
    return timing.centre + timing.spread * np.linspace(-2.5, 2.5, _GRID)


def _course(
    population: Population, k: int, traits: Traits, time: np.ndarray, prob: float
) -> dict[str, np.ndarray]:
    values = population.predict(k, traits, time).curve
    return interval(values.clip(*population.spec.outcomes[k].valid), prob)


def curves(
    fit: Results,
    features: Names = None,
    *,
    by: str | None = None,
    prob: float = 0.9,
    ax: Panels = None,
) -> Any:
    """The typical course of each feature, over the cohort aligned on disease time.

    The dark band is the uncertainty of the typical curve. The light one holds `prob` of the
    subjects' own curves at the same disease time, without noise, drift or own slopes.

    With `by`, a covariate, it draws the typical subject of each level instead, or of a number's
    mean and a standard deviation to each side. The others are at their mean or commonest level.
    """
    if by is not None:
        return _several(fit, features, _profiles(fit.population.resized(_DRAWS), by), prob, ax)
    chosen, population = axes.chosen_features(fit.spec, features), fit.population.resized(_DRAWS)
    grid, typical = _grid(fit), population.typical()
    if fit.cohort:
        sample = samples.sample(fit.subjects, samples.MOST_LINES)
        time = samples.disease_time(sample)
        low, high = np.quantile(time, [0.005, 0.995])
        grid = np.linspace(min(low, grid[_GRID // 5]), max(high, grid[-_GRID // 5]), _GRID)
    anyone = _anyone(population, typical) if varies(fit) else None
    panels = axes.panels(ax, len(chosen))
    for k, panel in zip(chosen, panels, strict=True):
        outcome, found = fit.spec.outcomes[k], _course(population, k, typical, grid, prob)
        if fit.cohort:
            _spaghetti(panel, sample.cohort.subject, time, outcome.to_user(sample.cohort.y[:, k]))
        if anyone:
            spread = _course(population, k, anyone, anyone.time_at(typical.rt(grid)), prob)
            axes.band(panel, grid, spread, BLUE, f"{prob:.0%} of subjects", 0.16)
        if len(fit.population) > 1:
            axes.band(panel, grid, found, BLUE, f"{prob:.0%} interval", 0.45)
        panel.plot(grid, found["median"], color=BLUE, lw=1.6, label="Typical")
        panel.set_xlim(grid[0], grid[-1])
        axes.mark_threshold(panel, outcome)
        axes.label_feature(panel, outcome, disease_label(fit))
    axes.legend(panels[0], fit.spec.outcomes[chosen[0]].span > 0)
    return axes.unpack(panels)


def _spaghetti(ax: Axes, subject: np.ndarray, time: np.ndarray, values: np.ndarray) -> None:
    """All subjects as one broken line, which draws far faster than a line each."""
    subject, time, values = (a[~np.isnan(values)] for a in (subject, time, values))
    breaks, alone = np.flatnonzero(np.diff(subject)) + 1, np.bincount(subject)[subject] == 1
    style: dict[str, Any] = {"color": GREY, "alpha": 0.45, "zorder": 0}
    ax.plot(np.insert(time, breaks, np.nan), np.insert(values, breaks, np.nan), lw=0.4, **style)
    ax.plot(time[alone], values[alone], ".", ms=3, mew=0, **style)


def _profiles(population: Population, by: str) -> dict[str, Traits]:
    covariates, source = source_of(population.spec, by)
    if not (values := source.get("levels")):
        values = [float(f"{source['mean'] + side * source['sd']:.3g}") for side in (-1, 0, 1)]
        values = [value for value in values if value > 0 or source.get("signed", True)]
    return {f"{by} {shown(x)}": population.typical(covariates.profiles({by: x})) for x in values}


def _several(
    fit: Results, features: Names, typical: dict[str, Traits], prob: float, ax: Panels
) -> Any:
    """The curves of some typical subjects, by name."""
    chosen, population = axes.chosen_features(fit.spec, features), fit.population.resized(_DRAWS)
    grid, panels = _grid(fit), axes.panels(ax, len(chosen))
    if fit.cohort:
        grid = np.linspace(fit.cohort.time.min(), fit.cohort.time.max(), _GRID)
    for k, panel in zip(chosen, panels, strict=True):
        for j, (name, traits) in enumerate(typical.items()):
            found, dashes = _course(population, k, traits, grid, prob), ("-", "--", ":")[j % 3]
            axes.band(panel, grid, found, axes.colour(j), None, 0.2)
            panel.plot(grid, found["median"], dashes, color=axes.colour(j), label=axes.wrap(name))
        axes.label_feature(panel, fit.spec.outcomes[k], fit.spec.timing.meaning)
    axes.legend(panels[0], fit.spec.outcomes[chosen[0]].span > 0)
    return axes.unpack(panels)


def subtypes(fit: Results, features: Names = None, *, prob: float = 0.9, ax: Panels = None) -> Any:
    """The curves of each subtype's typical subject, with the subtypes' shares in the legend."""
    if fit.spec.n_subtypes == 1:
        raise InputError("This plot needs a model fitted with subtypes=2 or more.")
    population = fit.population.resized(_DRAWS)
    typical = {
        f"Subtype {j} ({share:.0%})": population.typical(subtype=j)
        for j, share in enumerate(population.shares.mean(0))
    }
    return _several(fit, features, typical, prob, ax)


def threshold_labels(fit: Results, levels: dict[str, float]) -> list[str]:
    outcomes = {outcome.name: outcome for outcome in fit.spec.outcomes}
    return [f"{outcomes[n].title} at {outcomes[n].amount(x)}" for n, x in levels.items()]


def ordering(
    fit: Results, thresholds: Thresholds = None, *, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """When the typical subject reaches each threshold. A hollow point is an extrapolation."""
    table = fit.ordering(thresholds, prob)
    panel = axes.panels(ax, 1, (6.5, 1 + axes.ROW * len(table)))[0]
    names = threshold_labels(fit, table["threshold"].to_dict())
    axes.intervals(panel, names, table, table["extrapolated"].to_numpy())
    for row in np.flatnonzero(np.isinf(table["median"])):
        note = table["note"].iloc[row].partition(":")[0]
        panel.text(0.02, row, note, transform=panel.get_yaxis_transform(), va="center", color=GREY)
    axes.label(panel, f"When the threshold is reached ({fit.spec.timing.meaning})")
    return panel


def covariates(fit: Results, *, prob: float = 0.95, ax: Panels = None) -> np.ndarray:
    """Two panels: each covariate's effect on when a threshold is reached, and on the speed.

    Levels are compared with the first, and numbers over one standard deviation (on each side
    of the mean, if transformed). Where covariates interact, each row says at which values of the
    others.
    """
    found = effects.by_covariate(fit.population, prob)
    panels = axes.panels(ax, 2, (5.0, 1 + axes.ROW * len(found.names)))
    for panel, values, null in zip(panels, (found.delay, found.speed), (0, 1), strict=True):
        panel.axvline(null, color=GREY, lw=0.8)
        axes.intervals(panel, found.names, values)
    panels[1].set_xscale("log")
    axes.ratio_ticks(panels[1].xaxis)
    axes.label(panels[0], f"{found.goal}, later by ({fit.spec.timing.unit})")
    axes.label(panels[1], "Speed, times as fast")
    return panels
