"""What the trial will do, and the checks on it."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from pmprog.arguments import finite
from pmprog.data.outcomes import Range
from pmprog.errors import InputError
from pmprog.model.spec import Spec

ANALYSES = {
    "ancova": "ANCOVA of the completers' change from baseline, adjusted for baseline",
    "mmrm": "a mixed model for repeated measures (MMRM: unstructured covariance, arm and baseline "
    "by visit), contrasting the arms at the last visit",
    "progression": "the progression model with a randomised Treatment, which tests the speed ratio "
    "on every feature and visit",
}
MOST_VISITS = 24
MOST_POOLED = 100
"""The most values of one subject that a plan for the progression analysis can take."""


@dataclass(frozen=True)
class Protocol:
    """The arguments of `plan_trial`, checked and with their defaults filled in."""

    weights: dict[str, float]
    """The outcome is the sum of these features, each in its own units and times its weight."""
    schedule: tuple[float, ...]
    """Follow-up times from randomisation. The last is the duration."""
    slowing: float
    entry: dict[str, Range]
    dropout: float
    power: float
    alpha: float
    allocation: float
    analysis: str
    enrichment: float
    """The share of the eligible who are enrolled: 1 without enrichment."""
    screening: tuple[str, ...]
    rebaseline: bool
    prognostic: bool = False

    @property
    def outcome(self) -> str:
        """Its name."""
        if list(self.weights.values()) == [1]:
            return next(iter(self.weights))
        return " + ".join(f"{w:.3g} {name}" for name, w in self.weights.items()).replace(
            "+ -", "- "
        )

    def score(self, values: Callable[[str], Any]) -> Any:
        """The outcome, given a function from a feature's name to its values."""
        return sum(weight * values(name) for name, weight in self.weights.items())

    def worsening(self, spec: Spec) -> float:
        """1 if the outcome rises with the disease, and -1 if it falls."""
        return float(np.sign(self.score(lambda name: spec.outcomes[spec.position(name)].span)))

    @property
    def duration(self) -> float:
        return self.schedule[-1]

    @property
    def analysed(self) -> np.ndarray:
        """The follow-up times that the analysis uses."""
        return np.array(self.schedule if self.analysis != "ancova" else self.schedule[-1:])

    @property
    def arms(self) -> np.ndarray:
        """The shares of placebo and of treatment."""
        return np.array([1, self.allocation]) / (1 + self.allocation)

    def admits(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """Who meets the entry criterion. An empty value does not."""
        passed = np.ones(len(columns["TIME"]), bool)
        for name, (low, high) in self.entry.items():
            values = columns[name].round(9)  # rescaling must not push a value off its bound
            passed &= (round(low, 9) <= values) & (values <= round(high, 9))
        return passed


def within(name: str, value: Any, low: float, high: float) -> float:
    if not low <= finite(name, value) <= high:
        raise InputError(f"{name} must be a fraction from {low:g} to {high:g}; got {value!r}.")
    return float(value)


def outcome_weights(outcome: Any, spec: Spec) -> dict[str, float]:
    """From a feature, a list of them, or a dict of weights by feature.

    A list stands for the mean on the model's scale, where each feature rises from best to worst.
    """
    spans = {each.name: each.span for each in spec.outcomes}
    if not isinstance(outcome, Mapping | list | tuple):
        return {spec.names[spec.position(outcome)]: 1.0}
    names = [spec.names[spec.position(name)] for name in outcome]
    if not names or len(set(names)) < len(names):
        raise InputError(f"A composite outcome names each feature once; got {outcome!r}.")
    if not isinstance(outcome, Mapping):
        return {name: 1 / (len(names) * spans[name]) for name in names}
    weights = {name: finite(f"The weight of {name!r}", outcome[name]) for name in names}
    if {np.sign(weight * spans[name]) for name, weight in weights.items()} not in ({1}, {-1}):
        raise InputError(
            f"In outcome={outcome!r}, worsening in one feature would cancel that in another, or "
            "count for nothing. Give a feature that falls the opposite sign to one that rises."
        )
    return weights


def check_pooled(protocol: Protocol, spec: Spec) -> None:
    """What the progression analysis cannot be planned with."""
    if protocol.prognostic:
        raise InputError(
            "prognostic=True is for 'ancova' and 'mmrm'. The progression model already takes in "
            "every feature's baseline."
        )
    if (values := len(spec.names) * (1 + len(protocol.schedule))) > MOST_POOLED:
        raise InputError(
            f"analysis='progression' can be planned for up to {MOST_POOLED} values a subject, and "
            f"these features and visits make {values}. Give a schedule with fewer visits."
        )


def follow_up(schedule: Any, duration: float) -> tuple[float, ...]:
    if schedule is None:
        schedule = duration * np.arange(1, 4) / 4
    if not isinstance(schedule, Iterable) or isinstance(schedule, str):
        raise InputError(f"schedule must be a list of times from randomisation; got {schedule!r}.")
    times = {finite("Each time in schedule", time) for time in schedule}
    times = {time for time in times if time and not math.isclose(time, duration)} | {duration}
    if min(times) < 0 or max(times) > duration:
        raise InputError(
            f"schedule counts from randomisation, so its times must lie from 0 to the duration, "
            f"{duration:g}; got {min(times) if min(times) < 0 else max(times):g}."
        )
    if len(times) > MOST_VISITS:
        raise InputError(f"schedule has {len(times)} follow-up visits; the limit is {MOST_VISITS}.")
    return tuple(sorted(times))


def _range(name: str, bounds: Any) -> Range:
    pair = (bounds, bounds) if isinstance(bounds, Real) else bounds
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(
            f"entry[{name!r}] must be (lowest, highest), with None for an open end; got {bounds!r}."
        )
    low, high = (
        end if bound in (None, end) else finite(f"Each end of entry[{name!r}]", bound)
        for bound, end in zip(pair, (-math.inf, math.inf), strict=True)
    )
    if low > high:
        raise InputError(f"entry[{name!r}] must give the lowest value first; got {bounds!r}.")
    return low, high


def criterion(entry: Any, spec: Spec) -> dict[str, Range]:
    if not isinstance(entry := {} if entry is None else entry, Mapping):
        raise InputError(f"entry must be a dict such as {{'MMSE': (20, 26)}}; got {entry!r}.")
    known = [*spec.names, "TIME", *spec.coords["covariate"]]
    for name in entry:
        if name not in known:
            raise InputError(f"entry names {name!r}, but this model can screen only on {known}.")
    return {name: _range(name, bounds) for name, bounds in entry.items()}


def screened_features(screening: Any, entry: Iterable[str], spec: Spec) -> tuple[str, ...]:
    """The features asked for and those that the entry criterion needs, in the model's order."""
    if screening is None:
        return tuple(spec.names)
    asked = np.atleast_1d(screening).tolist()
    wanted = {spec.names[spec.position(name)] for name in asked} | set(entry)
    return tuple(name for name in spec.names if name in wanted)
