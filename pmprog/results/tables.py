"""Posterior summaries as tables, and tables as CSV."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmprog.arguments import fraction
from pmprog.inference import mixing

if TYPE_CHECKING:
    import xarray as xr


def shown(value: object) -> str:
    """A covariate's value in a sentence."""
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def interval(draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    """The median and the equal-tailed interval over the first axis."""
    fraction("prob", prob)
    ordered = np.sort(np.moveaxis(draws, 0, -1))
    levels = {"median": 0.5, "lower": (1 - prob) / 2, "upper": (1 + prob) / 2}
    # The nearest draw, never a blend of two: scores stay on their grid and infinities survive.
    return {name: ordered[..., int(level * len(draws))] for name, level in levels.items()}


def summarize(posterior: "xr.Dataset", prob: float) -> pd.DataFrame:
    """One row for each entry of each variable, less those that do not apply (NaN)."""
    rows = {}
    for name, variable in posterior.data_vars.items():
        labels = itertools.product(*(variable[dim].values for dim in variable.dims[2:]))
        columns = variable.values.reshape(*variable.shape[:2], -1).transpose(2, 0, 1)
        for label, draws in zip(labels, columns, strict=True):
            if np.isnan(draws).all():
                continue
            moves = draws.min() < draws.max()
            rows[f"{name}[{', '.join(map(str, label))}]" if label else name] = {
                "mean": draws.mean(),
                "sd": draws.std(ddof=1) if moves else 0.0,
                **{key: float(x) for key, x in interval(draws.ravel(), prob).items()},
                "r_hat": mixing.rhat(draws[..., None])[0] if moves else np.nan,
                "ess_bulk": mixing.ess(draws[..., None])[0] if moves else np.nan,
            }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("parameter")


def _inert(cell: object) -> object:
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky else cell


def to_csv(table: pd.DataFrame) -> str:
    """CSV in which no text can start a spreadsheet formula. A named index is written too."""
    table = table.reset_index(drop=not any(table.index.names))
    text = table.select_dtypes(exclude=["number", "bool"])
    table[text.columns] = text.map(_inert)
    return table.rename(columns=_inert).to_csv(index=False, lineterminator="\n")
