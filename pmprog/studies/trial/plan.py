"""A planned trial, as users meet it: its sizes, in words and as a plot."""

import html
from typing import TYPE_CHECKING

from pmprog.studies.trial import wording
from pmprog.studies.trial.sizes import TrialSizes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TrialPlan(TrialSizes):
    """The result of `plan_trial`. Sizes count both arms, before any drop-out."""

    def __repr__(self) -> str:
        parts = wording.describe(self)
        return "\n\n".join(wording.as_text(part) for part in parts)

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{html.escape(part)}</p>" if isinstance(part, str) else part.to_html()
            for part in wording.describe(self)
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Trial size against the number screened, as enrichment tightens."""
        from pmprog.studies.trial.tradeoff import plot_tradeoff

        return plot_tradeoff(self.tradeoff, self.protocol, self.prob, ax)
