"""The convergence verdict, shared by the progression model and the classifier."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pmprog.inference import mixing
from pmprog.resources import in_threads

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_SUBJECT_RHAT = 1.05
FEW_SUBJECTS = 15
_COLUMNS = 32
_MANY_SUBJECTS, _RHAT_A_DECADE = 1000, 0.01
_SUSPECT_RHAT = 1.03


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """Whether the chains can be trusted. Printing it gives the verdict and what to try.

    Attributes:
        max_rhat: The highest R-hat of any population variable.
        min_ess_bulk: The lowest bulk effective sample size of any population variable.
        divergences: Divergent transitions after warm-up.
        max_subject_rhat: The highest R-hat of any subject's variable; None without subjects.
        worst: The population variable that is furthest from its criterion.
        n_subjects: The size of the cohort; None without subjects.
        advice: What to try when `worst` mixes badly.
        stopped: Why sampling ended early, if it did.
    """

    max_rhat: float
    min_ess_bulk: float
    divergences: int
    max_subject_rhat: float | None = None
    worst: str = ""
    n_subjects: int | None = None
    advice: str = ""
    stopped: str = ""

    @property
    def subject_rhat_limit(self) -> float:
        """It rises with the size of a large cohort, as the highest R-hat does by chance."""
        decades = math.log10(max((self.n_subjects or 0) / _MANY_SUBJECTS, 1))
        return round(MAX_SUBJECT_RHAT + _RHAT_A_DECADE * decades, 3)

    @property
    def problems(self) -> list[str]:
        """What to know about each criterion that is not met."""
        found = []
        if self.divergences:
            found.append(
                f"{self.divergences} divergent transitions: the sampler met a region that it "
                "could not explore. Try a simpler model or tighter priors."
            )
        if not self.max_rhat <= MAX_RHAT:
            found.append(
                f"R-hat reaches {self.max_rhat:.3f} (limit {MAX_RHAT}), worst for {self.worst}: "
                "the chains disagree. Try more draws; if it stays high, the data support several "
                "answers, and a simpler model is needed."
            )
        if not self.min_ess_bulk >= MIN_ESS:
            found.append(
                f"Bulk ESS falls to {self.min_ess_bulk:.0f} (at least {MIN_ESS} needed), worst "
                f"for {self.worst}. Try more draws."
            )
        limit = self.subject_rhat_limit
        if self.max_subject_rhat is not None and not self.max_subject_rhat <= limit:
            found.append(
                f"A subject's R-hat reaches {self.max_subject_rhat:.3f} (limit "
                f"{limit:g}). Try more draws, and look for errors in the data."
            )
        if found and self.n_subjects is not None and self.n_subjects < FEW_SUBJECTS:
            found.append(
                f"The likely cause: {self.n_subjects} subjects say little about how subjects "
                "differ. Add subjects, or give firmer priors on xi_std and tau_std."
            )
        if self.advice and (self.max_rhat > MAX_RHAT or self.min_ess_bulk < MIN_ESS):
            found.append(self.advice)
        return [*found, self.stopped] if found and self.stopped else found

    @property
    def converged(self) -> bool:
        """No divergence, and every R-hat and effective sample size within its limit."""
        return not self.problems

    def __repr__(self) -> str:
        if not self.converged:
            return "\n- ".join(["NOT CONVERGED: do not rely on these results.", *self.problems])
        return (
            f"Converged: no divergences, R-hat at most {self.max_rhat:.3f}, "
            f"bulk ESS at least {self.min_ess_bulk:.0f}."
        )


def varying(draws: np.ndarray) -> np.ndarray:
    """(chain, draw, column), less the columns that do not apply (NaN) or are fixed by design."""
    flat = draws.reshape(*draws.shape[:2], -1)
    return flat[..., ~(np.isnan(flat).all((0, 1)) | (flat == flat[0, 0]).all((0, 1)))]


def _by_column(
    statistic: Callable[[np.ndarray], np.ndarray], draws: np.ndarray, cores: int | None
) -> np.ndarray:
    """A few entries of the third axis at a time, which bounds the memory."""

    def compute(start: int) -> np.ndarray:
        return statistic(draws[:, :, start : start + step].reshape(*draws.shape[:2], -1))

    step = max(_COLUMNS // draws[0, 0, 0].size, 1)
    return np.concatenate(in_threads(compute, range(0, draws.shape[2], step), cores))


def _rhat_among_many(draws: np.ndarray) -> np.ndarray:
    """A chain that is stuck near a quartile has an R-hat of only 1.05, which chance also gives
    among many subjects. So suspects are also judged by their distances from each chain's median."""
    found = mixing.rhat(draws)
    if (suspect := found > _SUSPECT_RHAT).any():
        gaps = np.abs(draws[..., suspect] - np.median(draws[..., suspect], 1, keepdims=True))
        found[suspect] = np.maximum(found[suspect], mixing.rhat(gaps))
    return found


def diagnose(
    population: Mapping[str, np.ndarray],
    diverging: np.ndarray,
    subjects: np.ndarray | None = None,
    cores: int | None = None,
) -> Diagnostics:
    """Judge draws whose first two axes are chain and draw; for `subjects` the third is subject."""
    columns = {name: varying(draws) for name, draws in population.items()}
    names = [name for name, draws in columns.items() for _ in range(draws.shape[2])]
    if not names:  # no chain ever moved
        return Diagnostics(np.inf, 0.0, int(diverging.sum()), worst="every variable")
    joined = np.dstack(list(columns.values()))
    rhats, sizes = (_by_column(statistic, joined, cores) for statistic in (mixing.rhat, mixing.ess))
    shortfall = np.maximum((rhats - 1) / (MAX_RHAT - 1), MIN_ESS / sizes)
    found = Diagnostics(
        max_rhat=float(rhats.max()),
        min_ess_bulk=float(sizes.min()),
        divergences=int(diverging.sum()),
        worst=names[int(np.argmax(shortfall))],
    )
    if subjects is None:
        return found
    statistic = _rhat_among_many if subjects.shape[2] > _MANY_SUBJECTS else mixing.rhat
    highest = float(_by_column(statistic, subjects, cores).max())
    return replace(found, max_subject_rhat=highest, n_subjects=subjects.shape[2])
