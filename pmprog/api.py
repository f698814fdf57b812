"""The progression models, as users meet them."""

import math
import time
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pmprog.arguments import fraction, positive, whole
from pmprog.errors import InputError
from pmprog.model import curves
from pmprog.model.composition import define
from pmprog.model.initialization import LogisticInitializationMixin, starting_point
from pmprog.model.overrides import prior_table
from pmprog.model.preparation import Prepared, Settings, prepare
from pmprog.model.priors import Prior
from pmprog.progress import progress as progress_bar
from pmprog.resources import LOADING

if TYPE_CHECKING:
    import pymc as pm

    from pmprog.fit import Fit


class LogisticModel(Settings, LogisticInitializationMixin):
    """Each feature follows a logistic curve, which each subject shifts and speeds up.

    Args:
        features: A dict of `Feature` by column; a list of columns that already rise from 0 to 1;
            or None for every numeric column that varies within subjects and has no other use.
        source_dimension: The number of sources, at most one less than the number of features.
            By default that many, up to 4, or up to 8 with `feature_speeds`.
        covariates: A formula such as `"male + education"`, acting on `tau`, `xi` and the space
            shifts, and on any hazard. Or a dict with a formula for each of `"timing"`, `"speed"`,
            `"pattern"` and `"hazard"`.
        event: An `Event`, for a joint model of the features and the time to it.
        subtypes: The number of latent subtypes.
        priors: `Prior` overrides by parameter name. `log_g_std` is a number.
        initialization_method: `"default"` or `"random"`. It moves the start, not the posterior.
        missing_covariates: `"error"`; `"drop"` to leave out and count subjects who lack one; or
            `"model"` to keep them, and average over what they lack.
        feature_speeds: Whether each subject has a speed of their own in each feature, around
            their overall one.
        terms: Your own additions to the model, as a list of `Term`.
        classic: True gives Leaspy's model. The default adds six terms for real cohorts: `"entry"`
            anchors each clock at the first visit, whose time also acts as a covariate;
            `"correlation"` relates stage, speed and sources; `"own_slopes"` gives each subject a
            slope in each feature; `"drift"` lets values wander about the course; `"scatter"` lets
            noise differ by subject and level, with heavy tails; `"shape"` bends the scale of a
            feature that has no ends.
        without: Those of the six terms to leave out, such as `["drift"]`.
        treatment: A `Treatment`, or a list of them.
        groups: A column such as the site. Each of its values has a partly pooled offset in each
            feature.
    """

    curve: ClassVar[str] = "logistic"

    def __repr__(self) -> str:
        defaults = vars(Settings())
        given = [
            f"{name}={value!r}" for name, value in vars(self).items() if value != defaults[name]
        ]
        return f"{type(self).__name__}({', '.join(given)})"

    @staticmethod
    def metric(*, g: Any) -> Any:
        """`(g + 1)^2 / g`, for a NumPy array or a PyTensor variable."""
        return curves.metric(g)

    @staticmethod
    def model_with_sources(*, rt: Any, space_shifts: Any, metric: Any, v0: Any, g: Any) -> Any:
        """The curves, (subject, visit, feature), from `rt` (subject, visit) and `space_shifts`
        (subject, feature). They may be NumPy arrays or PyTensor variables."""
        intercept = -curves.backend(g).log(g)
        logit = curves.logit(rt[..., None], space_shifts[:, None], metric, v0, intercept)
        return curves.sigmoid(logit)

    def prepare(self, visits: Any) -> Prepared:
        """Read and check `visits`, a DataFrame or a path, without compiling or sampling."""
        self._refuse_other_curves()
        return prepare(self.curve, self, visits)

    def _refuse_other_curves(self) -> None:
        """Files, crossing times and the sampler's coordinates all rest on the documented curves."""
        for name in ("metric", "model_with_sources"):
            if getattr(self, name) is not _DOCUMENTED.get(self.curve, {}).get(name):
                raise InputError(
                    f"{type(self).__name__} overrides {name}, which a fit cannot follow. To change "
                    "the curve, pass terms=[pmprog.Term(...)] with a logit or curve hook."
                )

    def prior_table(self, visits: Any) -> dict[str, Prior]:
        """Every prior by name, as this table settles the defaults."""
        return prior_table(define(self.prepare(visits).spec))

    def build_model(self, visits: Any) -> "pm.Model":
        """The model as an ordinary `pymc.Model`. `fit` takes it back, edited, as `graph`."""
        spec, cohort, *_ = visits if isinstance(visits, Prepared) else self.prepare(visits)
        from pmprog.model.graph import build_graph

        return build_graph(spec, cohort)

    def fit(
        self,
        visits: Any,
        *,
        graph: "pm.Model | None" = None,
        seed: int | None = None,
        draws: int = 500,
        tune: int = 100,
        chains: int = 4,
        target_accept: float = 0.8,
        thin: int = 1,
        subject_draws: int | None = None,
        max_rounds: int = 8,
        max_seconds: float | None = None,
        cores: int | None = None,
        progress: bool = True,
    ) -> "Fit":
        """Sample the posterior until it converges; if it does not, warn and say so in the result.

        Args:
            visits: A DataFrame or a path, with `ID` and `TIME`, or the output of `prepare`.
            graph: The result of `build_model(visits)`, edited. A subclass that overrides
                `build_model` is fitted with its own graph.
            seed: The same seed gives the same draws on the same machine.
            draws: Draws a chain in the first round. Later rounds add more.
            tune: Adaptation steps a chain before each round.
            chains: The number of chains.
            target_accept: The target acceptance. It is raised after a divergence.
            thin: Iterations for each draw kept.
            subject_draws: How many of `draws` to keep of each subject, at the least. By default
                all of them, or 100 in a cohort of over 5,000.
            max_rounds: The most rounds of sampling; 1 gives exactly `draws` draws a chain.
            max_seconds: When to stop sampling and return the draws so far, with their verdict.
            cores: How many chains run at once; by default, one on each core.
            progress: Whether to show progress on standard error.
        """
        seconds = math.inf if max_seconds is None else positive("max_seconds", max_seconds)
        deadline = time.monotonic() + seconds
        lengths = whole("tune", tune), whole("draws", draws, 4)
        thin = whole("thin", thin)
        chains, rounds = whole("chains", chains, 1), whole("max_rounds", max_rounds, 1)
        cores = None if cores is None else whole("cores", cores, 1)
        kept = None if subject_draws is None else whole("subject_draws", subject_draws, 4)
        rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0))
        prepared = visits if isinstance(visits, Prepared) else self.prepare(visits)
        spec, cohort = prepared.spec, prepared.cohort
        fraction("target_accept", target_accept)
        if graph is None and getattr(self.build_model, "__func__", None) is not _BUILD_MODEL:
            graph = self.build_model(visits)
        with progress_bar(progress) as step:
            step("Loading the sampler (it compiles on first use)")
            with LOADING:
                from pmprog.fit import assemble
                from pmprog.inference import engine
                from pmprog.inference.nuts import Effort

            point = starting_point(spec, self._initial(prepared, rng))
            effort = Effort(*lengths, target_accept, thin, deadline=deadline)
            budget = engine.Budget(chains, effort, rounds, cores, kept)
            edited = None
            if graph is not None:
                from pmprog.inference.edits import EditedGraph

                step("Compiling the edits to the graph")
                edited = EditedGraph(spec, cohort, graph, point)
            sample = engine.sample(spec, cohort, point, budget, rng, step, edited)
            return assemble(prepared, sample, edited, visits)


class LinearModel(LogisticModel):
    """Every feature is a straight line, `g + v0 * rt + space_shifts`. See `LogisticModel`."""

    curve = "linear"

    @staticmethod
    def metric(*, g: Any) -> Any:
        return curves.backend(g).ones_like(g)

    @staticmethod
    def model_with_sources(*, rt: Any, space_shifts: Any, metric: Any, v0: Any, g: Any) -> Any:
        return curves.logit(rt[..., None], space_shifts[:, None], metric, v0, g)


class SharedSpeedLogisticModel(LogisticModel):
    """All features share one logit-scale speed, each with its own delay. See `LogisticModel`."""

    curve = "shared_speed"


_BUILD_MODEL = LogisticModel.build_model
_DOCUMENTED = {
    kind.curve: {"metric": kind.metric, "model_with_sources": kind.model_with_sources}
    for kind in (LogisticModel, LinearModel, SharedSpeedLogisticModel)
}
