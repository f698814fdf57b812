"""The trade-off between a trial's size and the number screened."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from pmprog.studies.trial.protocol import Protocol
from pmprog.studies.trial.wording import percent

_BLUE, _VERMILION = "#0072B2", "#D55E00"  # Okabe and Ito's palette


def plot_tradeoff(table: pd.DataFrame, protocol: Protocol, prob: float, ax: Axes | None) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    x, n, chosen = table["screened"], table["n"], table.loc[protocol.enrichment]
    ax.plot(x, n, "o-", color=_BLUE, markersize=4, label="Share of the eligible enrolled")
    if (table["n_lower"] < table["n_upper"]).any():
        label = f"{percent(prob)} interval"
        ax.vlines(x, table["n_lower"], table["n_upper"], color=_BLUE, alpha=0.3, lw=3, label=label)
    ax.plot(chosen["screened"], chosen["n"], "D", color=_VERMILION, label="This plan")
    for share in sorted({1.0, 0.5, 0.3, 0.2, 0.1, protocol.enrichment}):
        if share == protocol.enrichment or abs(share - protocol.enrichment) > 0.04:
            point = x.loc[share], n.loc[share]
            ax.annotate(percent(share), point, (5, 5), textcoords="offset points")
    ax.margins(x=0.1)
    ax.set(xlabel="Candidates screened", ylabel="Subjects randomised", ylim=(0, None))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    title = f"{percent(protocol.power)} power for a {percent(protocol.slowing)} slowing"
    ax.set_title(f"{title} in {protocol.outcome}".replace("$", r"\$"), wrap=True)
    ax.legend(frameon=False)
    return ax
