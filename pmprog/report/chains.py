"""Trace and rank plots."""

from typing import Any

import numpy as np

from pmprog.errors import InputError
from pmprog.inference.mixing import rhat
from pmprog.report import axes
from pmprog.report.axes import GREY, Names, Panels
from pmprog.results.fit import Results

_MOST_DRAWS = 500
_BINS = 10


def default_variables(fit: Results) -> list[str]:
    """The three that describe timing and speed, and the one that is furthest from converging."""
    names = ["tau_mean", "tau_std", "xi_std", fit.diagnostics.worst if fit.diagnostics else ""]
    return [name for name in dict.fromkeys(names) if name in fit.population.values]


def _entry(fit: Results, name: str) -> tuple[str, np.ndarray]:
    """The label and the (chain, draw) values of the variable's entry with the highest R-hat."""
    if name not in fit.population.values:
        raise InputError(f"{name!r} is not among the variables {fit.population_variables}.")
    variable = fit.idata["posterior"].dataset[name]
    columns = variable.values.reshape(*variable.shape[:2], -1)
    moving = np.ptp(columns, axis=(0, 1)) > 0
    worst = int(np.argmax(np.where(moving, np.nan_to_num(rhat(columns)), 0)))
    place = zip(variable.dims[2:], np.unravel_index(worst, variable.shape[2:]), strict=True)
    labels = ", ".join(str(variable[dim].values[i]) for dim, i in place)
    return f"{name}[{labels}]" if labels else name, columns[..., worst]


def _entries(fit: Results, variables: Names) -> list[tuple[str, np.ndarray]]:
    if len(fit.population) == 1:
        raise InputError("This model has point estimates only, so it has no chains to plot.")
    names = [variables] if isinstance(variables, str) else variables
    return [_entry(fit, name) for name in (default_variables(fit) if names is None else names)]


def traces(fit: Results, variables: Names = None, *, ax: Panels = None) -> Any:
    """Each chain's draws in order. A variable with several entries shows its worst by R-hat."""
    entries = _entries(fit, variables)
    panels = axes.panels(ax, len(entries))
    for (name, draws), panel in zip(entries, panels, strict=True):
        shown = np.arange(0, draws.shape[1], 1 + (draws.shape[1] - 1) // _MOST_DRAWS)
        for chain, values in enumerate(draws):
            panel.plot(shown, values[shown], color=axes.colour(chain), lw=0.5, alpha=0.8)
        axes.label(panel, "Draw", "Value", name)
    return axes.unpack(panels)


def ranks(fit: Results, variables: Names = None, *, ax: Panels = None) -> Any:
    """A histogram of each chain's ranks among all draws. Chains that agree give flat ones."""
    entries = _entries(fit, variables)
    panels, edges = axes.panels(ax, len(entries)), np.linspace(0, 100, _BINS + 1)
    for (name, draws), panel in zip(entries, panels, strict=True):
        bins = draws.argsort(None).argsort().reshape(draws.shape) * _BINS // draws.size
        counts = np.array([np.bincount(chain, minlength=_BINS) for chain in bins])
        scale, rows = 0.9 / counts.max(), np.arange(len(draws))
        for chain, heights in enumerate(counts * scale):
            panel.stairs(chain + heights, edges, baseline=chain, fill=True, fc=axes.colour(chain))
        panel.hlines(rows + counts.mean() * scale, 0, 100, color=GREY, lw=0.8, ls="--")
        panel.set_yticks(rows[:: 1 + len(rows) // 10])
        axes.label(panel, "Rank among all draws (%)", "Chain", name)
    return axes.unpack(panels)
