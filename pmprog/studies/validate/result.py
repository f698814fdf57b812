"""What a validation found."""

import html
from dataclasses import dataclass

import pandas as pd

from pmprog.model.spec import Spec
from pmprog.writing import PathLike


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """A model's scores on other patients, in the user's units. Get one from `fit.validate`.

    Attributes:
        forecasts: By feature: `error`, `crps` and `coverage`, beside `last_value_error`,
            `mixed_model_error` and `mixed_model_crps`.
        by_horizon: The same by feature and `horizon`, which is the end of each span of time.
        events: By landmark, horizon and cause: `predicted` and `observed` risk, `auc` and `brier`.
            It has no rows without an event.
        calibration: `predicted` and `observed` risk within groups of predicted risk.
        cells: The scores of each value that was forecast, with its `ID`.
        risks: Each subject's `risk`, their `time` from the landmark and their `outcome`, which is
            a cause, or 0 if they were censored.
        notes: How it was done, and who was left out.
        cautions: Reasons to doubt the scores.
    """

    forecasts: pd.DataFrame
    by_horizon: pd.DataFrame
    events: pd.DataFrame
    calibration: pd.DataFrame
    cells: pd.DataFrame
    risks: pd.DataFrame
    notes: list[str]
    cautions: list[str]
    spec: Spec
    prob: float

    def __repr__(self) -> str:
        tables = [
            x.to_string(float_format="{:.3g}".format)
            for x in (self.forecasts, self.events)
            if len(x)
        ]
        return "\n\n".join([*tables, "\n".join([*self.cautions, *self.notes])])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def report(self, path: PathLike) -> None:
        """One self-contained HTML page. It has no ID, and no score of fewer than five subjects."""
        from pmprog.report.validation import write_validation

        tables = self.forecasts, self.by_horizon, self.events, self.calibration
        write_validation(path, self.spec, self.prob, self.notes, self.cautions, *tables)
