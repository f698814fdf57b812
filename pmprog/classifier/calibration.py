"""Compare predicted probabilities with how often the outcome happened."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from pmprog.arguments import whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLUE = "#0072B2"  # from Okabe and Ito's palette, for readers with colour blindness


def calibration_table(p: np.ndarray, y: np.ndarray, bins: int) -> pd.DataFrame:
    """Groups of about equal size by `p`, with exact (Clopper-Pearson) 95% intervals."""
    whole("bins", bins)
    group = np.searchsorted(np.quantile(p, np.arange(1, bins) / bins), p)
    groups = pd.DataFrame({"predicted": p, "observed": y}).groupby(group)
    rows, events = groups.size(), groups["observed"].sum()
    return groups.mean().assign(
        rows=rows,
        lower=np.where(events > 0, betaincinv(events, rows - events + 1, 0.025), 0.0),
        upper=np.where(events < rows, betaincinv(events + 1, rows - events, 0.975), 1.0),
    )


def draw_calibration(table: pd.DataFrame, outcome: str, ax: "Axes | None") -> "Axes":
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(5, 5), layout="constrained")[1]
    ax.plot([0, 1], [0, 1], "--", color="0.4", linewidth=1, label="Perfect calibration")
    ax.errorbar(
        table["predicted"],
        table["observed"],
        [table["observed"] - table["lower"], table["upper"] - table["observed"]],
        fmt="o",
        color=_BLUE,
        label="Observed, with 95% interval",
    )
    title = f"Calibration: {table['rows'].sum():,} rows in {len(table)} groups"
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), aspect="equal", title=title)
    ax.set_xlabel(f"Predicted probability of {outcome}", parse_math=False)
    ax.set_ylabel(f"Observed share of {outcome}", parse_math=False)
    ax.legend(loc="best", frameon=False)
    return ax
