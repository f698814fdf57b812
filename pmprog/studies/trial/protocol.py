"""What the trial will do, and the checks on it."""

import math
from collections.abc import Iterable, Mapping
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
}
MOST_VISITS = 24


@dataclass(frozen=True)
class Protocol:
    """The arguments of `plan_trial`, checked and with their defaults filled in."""

    outcome: str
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

    @property
    def duration(self) -> float:
        return self.schedule[-1]

    @property
    def analysed(self) -> np.ndarray:
        """The follow-up times that the analysis uses."""
        return np.array(self.schedule if self.analysis == "mmrm" else self.schedule[-1:])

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
