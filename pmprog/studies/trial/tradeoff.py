"""The trade-off between a trial's size and the number screened."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pmprog.report.axes import BLUE, ORANGE, label, panels
from pmprog.studies.trial.protocol import Protocol
from pmprog.studies.trial.wording import percent


def plot_tradeoff(table: pd.DataFrame, protocol: Protocol, prob: float, ax: Axes | None) -> Axes:
    axes: Axes = panels(ax, 1, (6, 4))[0]
    x, n, chosen = table["screened"], table["n"], protocol.enrichment
    axes.plot(x, n, "o-", color=BLUE, markersize=4, label="By share of the eligible enrolled")
    if (table["n_lower"] < table["n_upper"]).any():
        name = f"{percent(prob)} interval"
        axes.vlines(x, table["n_lower"], table["n_upper"], color=BLUE, alpha=0.3, lw=3, label=name)
    axes.plot(x.loc[chosen], n.loc[chosen], "D", color=ORANGE, label="This plan")
    for share in [chosen, *(s for s in (1.0, 0.5, 0.3, 0.2, 0.1) if abs(s - chosen) > 0.06)]:
        point = x.loc[share], n.loc[share]
        axes.annotate(percent(share), point, (5, 5), textcoords="offset points")
    label(axes, "Candidates screened", "Subjects randomised", protocol.outcome)
    axes.margins(0.1)
    axes.set_ylim(0, 1.1 * table["n_upper"].max())
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter("{x:,.0f}")
    aim = f"{percent(protocol.power)} power for a {percent(protocol.slowing)} slowing"
    axes.legend(title=aim, alignment="left", fontsize="small", frameon=False)
    return axes
