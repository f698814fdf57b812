"""A fitted model as users meet it, made from the sampler's draws or from a file's groups."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from pmprog.checking.comparison import Verdict
from pmprog.checking.verdicts import failures, verdicts
from pmprog.errors import FitWarning
from pmprog.inference.diagnostics import Diagnostics
from pmprog.model.composition import define
from pmprog.model.preparation import Prepared
from pmprog.model.term import Term
from pmprog.results import change, groups, paper
from pmprog.results.fit import Results
from pmprog.results.hazard_ratios import hazard_ratios
from pmprog.results.leaspy_export import to_leaspy
from pmprog.results.methods import methods, versions
from pmprog.results.migration import migrate
from pmprog.results.saved_terms import saved_spec
from pmprog.studies.validate.result import Validation
from pmprog.writing import PathLike

if TYPE_CHECKING:
    from pmprog.inference.edits import EditedGraph
    from pmprog.inference.engine import Sample


class Fit(Results):
    """The posterior of a progression model. Get one from `fit`, `load` or `from_leaspy`.

    Attributes:
        idata: An ArviZ `DataTree`.
        diagnostics: The convergence verdict; None for a model imported from Leaspy.
        spec: The model as the data settled it: scales, families, priors and time axis.
        notes: What reading the training table left out or blanked.
    """

    @cached_property
    def _verdicts(self) -> list[Verdict]:
        """A file from before there were checks has them worked out on request."""
        if "checks" in self.notes:
            return [Verdict(*row) for row in self.notes["checks"]]
        unused = self.notes.get("unused_columns", ())
        return verdicts(self.subjects, None, unused) if self.cohort else []

    @property
    def checks(self) -> pd.DataFrame:
        """Whether the model reproduces its cohort: `check`, `feature`, `passed` and `finding`.

        A published or imported model has no cohort, and so no rows.
        """
        return pd.DataFrame(self._verdicts, columns=Verdict._fields).astype({"passed": bool})

    def validate(
        self,
        visits: Any,
        landmarks: Sequence[float] | float | None = None,
        horizons: Sequence[float] | float | None = None,
        *,
        since_entry: bool = False,
        prob: float = 0.9,
        seed: int | None = 0,
    ) -> Validation:
        """Score this model on other patients, hiding from it whatever follows each landmark.

        Args:
            visits: A DataFrame or path, read with the options of the training table.
            landmarks: Times, such as ages, at which to predict. By default the first half of each
                subject's visits forecasts the rest, and events are predicted at the quartiles of
                the visit times.
            horizons: How far ahead to predict events, and where to divide and end the forecasts.
            since_entry: Whether `landmarks` count from each subject's first visit.
            prob: The width of the forecast intervals whose coverage is given.
            seed: The same seed gives the same scores.
        """
        from pmprog.studies.validate.validation import validate

        return validate(self, visits, landmarks, horizons, since_entry, prob, seed)

    def recalibrate(
        self,
        visits: Any,
        *,
        seed: int | None = None,
        draws: int = 500,
        chains: int = 4,
        max_rounds: int = 8,
        cores: int | None = None,
        progress: bool = True,
    ) -> "Fit":
        """A model for a new site, from a small cohort there and this model as its prior.

        Each feature's level is estimated afresh. Speeds, spreads, patterns and effects stay near
        this model's unless the new cohort clearly disagrees. The arguments are those of `fit`.
        """
        from pmprog.studies.recalibration import recalibrate

        prepared, sample = recalibrate(
            self, visits, seed, draws, chains, max_rounds, cores, progress
        )
        return assemble(prepared, sample, None, visits)

    def change(self, horizon: float = 1, by: str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """The cohort's mean change in each feature, in its own units, over `horizon` from entry.

        Args:
            horizon: In the model's unit of time.
            by: A covariate, the column of `groups` or a trial's arm. There is then a row for each
                feature and group, with the `difference` from the first. A number's groups are its
                thirds. The change is without treatment, unless it is by arm.
            prob: The width of the interval from `lower` to `upper`.
        """
        return change.mean_change(self, horizon, by, prob)

    def hazard_ratios(
        self,
        prob: float = 0.95,
        *,
        at: Mapping[str, float] | None = None,
        per: Mapping[str, float] | None = None,
    ) -> pd.DataFrame:
        """By cause and feature, the hazard ratio for a current value that is one unit higher.

        The other features, the subject's speed and the covariates are held equal.

        Args:
            prob: The width of the interval from `lower` to `upper`.
            at: By feature, the level at which the ratio holds; by default the mean of the last
                values before that cause. It matters unless the feature is a straight line.
            per: By feature, another difference than one unit, such as `{"platelets": -50}`.
        """
        self.warn_if_unconverged()
        return hazard_ratios(self.population, prob, at, per)

    def entry_table(self, by: str | None = None) -> pd.DataFrame:
        """The cohort at entry, as a paper's first table: overall, and in the groups of `by`."""
        return paper.entry_table(self, by)

    def methods(self) -> str:
        """A paragraph for a paper: the fitted model, its priors, the sampler and the versions."""
        return methods(self, self._verdicts)

    def report(self, path: PathLike, *, horizon: float | None = None) -> None:
        """One self-contained HTML page. With a treatment, it opens with the effects at `horizon`,
        by default a trial's length or else a usual follow-up."""
        from pmprog.report.page import write_report

        write_report(self, path, self._verdicts, horizon)

    def to_leaspy(self, path: PathLike) -> None:
        """A Leaspy 2 JSON model with central values of the parameters, on the 0 to 1 scale."""
        to_leaspy(self, path)


def _check(fit: Fit, visits: Any) -> None:
    """Run the checks, note them for saving, and warn of failures."""
    found = verdicts(fit.subjects, visits, fit.notes["unused_columns"])
    fit.notes["checks"] = [list(row) for row in found]
    if lines := failures(found):
        heading = "The model does not reproduce this cohort. See fit.checks."
        warnings.warn("\n- ".join([heading, *lines]), FitWarning, stacklevel=4)


def _widening(fit: Fit) -> list[float]:
    from pmprog.inference.sandwich import widening

    subjects = fit.subjects
    population, cohort = subjects.population, subjects.cohort
    return widening(
        population.model, cohort, population.values, subjects.traits.values, "speed_ratio"
    )


def assemble(
    prepared: Prepared, sample: "Sample", edited: "EditedGraph | None", visits: Any = None
) -> Fit:
    """`visits` is the user's table, in which the checks find the columns that were not used. A
    `prepared` cohort may name it in its notes, as `table`."""
    spec, cohort, notes, anchors = prepared
    notes = notes | {"versions": versions()}
    visits = notes.pop("table", visits)
    constants = groups.constant_data(spec, cohort)
    constants.update({name: ("subject", anchors[name].to_numpy()) for name in anchors.columns[1:]})
    drawn = groups.posteriors(spec, sample.variables, sample.traits, cohort.ids)
    posterior = drawn["posterior"]
    if edited and (edited.edit.changed or edited.edit.variables):
        spec = replace(spec, edit=edited.edit)
        posterior.update(edited.new_variables(sample.variables, sample.traits, sample.added))
        posterior = posterior[groups.arviz_order(posterior)]
    data = drawn | {
        "posterior": posterior,
        "sample_stats": groups.sample_stats(sample.stats),
        "observed_data": groups.observed_data(spec, cohort),
        "constant_data": constants,
    }
    fit = Fit(spec, data, sample.diagnostics, notes)
    if "speed_ratio" in define(spec).parameters and not spec.edit:
        fit.notes["widening"] = _widening(fit)
    _check(fit, visits)
    return fit


def restore(
    data: Mapping[str, xr.Dataset], settings: Mapping[str, Any], terms: Sequence[Term]
) -> Fit:
    """The inverse of `save` and `publish`."""
    spec = saved_spec(settings, terms)
    verdict = settings["diagnostics"] and Diagnostics(**settings["diagnostics"])
    if verdict:
        verdict = replace(verdict, advice=define(spec).advice(verdict.worst))
    return Fit(spec, migrate(spec, data), verdict, settings["notes"])
