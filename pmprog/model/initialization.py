"""Initial values from the subjects' own means, slopes and times."""

from typing import Any

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.data.grouping import pooled_slope, trends
from pmprog.model import curves
from pmprog.model.composition import define
from pmprog.model.families import on_curve_scale
from pmprog.model.spec import Prepared, Spec

METHODS = ("default", "random")


def empirical_values(
    spec: Spec, cohort: Cohort, rng: np.random.Generator | None = None
) -> dict[str, Any]:
    """Averages over subjects or, given `rng`, draws with the subjects' mean and spread."""

    def typical(values: np.ndarray) -> float:
        values = values[np.isfinite(values)]
        return float(values.mean() if rng is None else rng.normal(values.mean(), values.std()))

    levels, slopes = np.empty((2, len(spec.outcomes)))
    for k, y in enumerate(on_curve_scale(spec.outcomes, cohort.y).T):
        mean, slope, leverage = trends(cohort.subject, cohort.time, y)
        levels[k] = typical(mean)
        slopes[k] = typical(slope) if leverage.any() else pooled_slope(cohort.time, y)[0]
    spread = spec.timing.spread
    g = 1 / np.clip(levels, 0.01, 0.99) - 1
    values = {
        "log_g_mean": np.log(g),
        "log_v0_mean": np.log(np.maximum(slopes, 0.01 / spread)),
        "tau_mean": typical(cohort.mean_time),
        "tau_std": spread,
        "xi_std": 0.5,
        "noise_std": np.full(len(g), 0.1),
    }
    if spec.linear.any():
        values["g_linear"] = levels
    if spec.curve == "shared_speed":
        log_slopes = values["log_v0_mean"] + np.log(curves.metric(g))
        values["log_speed"] = log_slopes[~spec.linear].mean()
    if spec.n_sources:
        shape = (len(g) - 1, spec.n_sources)
        values["betas_mean"] = np.zeros(shape) if rng is None else rng.standard_normal(shape)
    return values


def starting_point(spec: Spec, empirical: dict[str, Any]) -> dict[str, np.ndarray]:
    """A value for every free population variable of the PyMC model, under its name there."""
    speeds = dict.fromkeys(("log_v0", "log_v0_linear"), empirical["log_v0_mean"])
    given = empirical | speeds | {"betas": empirical.get("betas_mean")}
    given["log_g"] = empirical["log_g_mean"]
    if "entry" in spec.extras:  # there these two describe the stage at entry
        del given["tau_mean"], given["tau_std"]
    return {name: p.inside(given.get(name, p.start)) for name, p in define(spec).parameters.items()}


class LogisticInitializationMixin:
    """Empirical initial values, for a model class that can `prepare` visits."""

    initialization_method: str

    def prepare(self, visits: Any) -> Prepared:
        raise NotImplementedError

    def _initial(self, prepared: Prepared, seed: Any) -> dict[str, Any]:
        rng = np.random.default_rng(seed) if self.initialization_method == "random" else None
        return empirical_values(prepared.spec, prepared.cohort, rng)

    def _compute_initial_values_for_model_parameters(
        self, visits: Any, *, seed: int | None = None
    ) -> dict[str, Any]:
        """The initial values under Leaspy's names, by this model's `initialization_method`."""
        return self._initial(self.prepare(visits), seed)

    def initial_values(self, visits: Any, *, seed: int | None = None) -> dict[str, np.ndarray]:
        """The initial values under the PyMC variables' names, for `pm.sample(initvals=...)`."""
        prepared = self.prepare(visits)
        return starting_point(prepared.spec, self._initial(prepared, seed))
