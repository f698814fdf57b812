"""When the training cohort was seen, in summaries that can be published."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.data.disclosure import FEWEST, subjects_behind
from pmprog.data.outcomes import OPEN, Range, rounded_range
from pmprog.data.wording import unit_in
from pmprog.model.regression import regression, usual


@dataclass(frozen=True)
class Timing:
    """The training cohort's visit times, which set the scale of the priors and of simulations."""

    centre: float
    """`T`, the mean of the subjects' mean times."""
    spread: float
    """`D`, the standard deviation of the visit times."""
    entry_mean: float
    entry_sd: float
    visits: float
    """The mean number of visits a subject."""
    gap: float
    """The mean time between a subject's visits."""
    seen: Range = OPEN
    meaning: str = "time"
    entry_effect: tuple[float, ...] = ()
    """The slopes of entry time on the covariates. `entry_sd` is the spread that they leave."""

    def entries(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Times of first visits for new subjects, one for each row of centred covariates."""
        shift = x @ self.entry_effect if self.entry_effect else np.zeros(len(x))
        return rng.normal(self.entry_mean + shift, self.entry_sd)

    @property
    def unit(self) -> str:
        """A word for differences of time. Only a name such as `age` or `days` reveals it."""
        return unit_in(self.meaning) or "units of time"

    @property
    def one_unit(self) -> str:
        """Such as `a year`."""
        unit = self.unit.replace("s of", " of").removesuffix("s")
        return f"{'an' if unit.startswith('h') else 'a'} {unit}"

    @property
    def usual_follow_up(self) -> float:
        """To one digit."""
        return float(f"{self.gap * max(self.visits - 1, 1):.1g}")

    def warn_if_far(self, times: np.ndarray) -> None:
        """Warn of visits that seem to be on another axis, such as years since entry for ages."""
        (low, high), middle = self.seen, np.median(times)
        if max(low - middle, middle - high) > 0.75 * (high - low):
            warnings.warn(
                f"These visits are around TIME = {middle:g}, but those in the fit lay within "
                f"{low:g} to {high:g} ({self.meaning}). Check that both are on the same axis.",
                stacklevel=3,
            )


def few_entries_differ(cohort: Cohort) -> bool:
    """As when all but two enter at time 0. Summaries of entry times would then be those two's."""
    return subjects_behind(cohort.first_time) < FEWEST


def with_shared_entry(timing: Timing, cohort: Cohort) -> Timing:
    """If few entries differ, `timing` as though everyone entered together."""
    if not few_entries_differ(cohort):
        return timing
    entry = float(np.median(cohort.first_time))
    return replace(timing, entry_mean=entry, entry_sd=0.0, entry_effect=())


def learn_timing(cohort: Cohort, meaning: str) -> Timing:
    gaps = np.diff(cohort.time)[np.diff(cohort.subject) == 0]
    effect = regression(cohort.first_time, cohort.x, usual(cohort.x))[1:]
    return Timing(
        centre=float(cohort.mean_time.mean()),
        spread=float(cohort.time.std()),
        entry_mean=float(cohort.first_time.mean()),
        entry_sd=float(np.std(cohort.first_time - cohort.x @ effect)),
        visits=len(cohort.time) / len(cohort),
        gap=float(gaps.mean() if len(gaps) else cohort.time.std() / 5),
        seen=rounded_range(cohort.time),
        meaning=meaning,
        entry_effect=tuple(effect.tolist()),
    )
