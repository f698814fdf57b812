"""What can be asked of a fitted model. `pmprog.fit.Fit` adds the pages and files made from it."""

import html
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
import xarray as xr

from pmprog.arguments import whole
from pmprog.data.anchors import anchors_of
from pmprog.data.cohort import Cohort, with_unmeasured
from pmprog.data.sites import NEW
from pmprog.data.visits import ANCHOR_COLUMNS, read_like
from pmprog.errors import ConvergenceWarning, InputError
from pmprog.inference.diagnostics import Diagnostics
from pmprog.inference.pairing import paired
from pmprog.model.circumstances import GROUP, suited_to, with_circumstances
from pmprog.model.columns import with_columns
from pmprog.model.composition import define
from pmprog.model.spec import Spec
from pmprog.model.timing import few_entries_differ
from pmprog.resources import require_memory
from pmprog.results import arms, groups, known, publishing, simulation, treatment
from pmprog.results import thresholds as crossings
from pmprog.results.arrival import regress_entry
from pmprog.results.files import PathLike, write_tree
from pmprog.results.groups import SUBJECT_POSTERIOR
from pmprog.results.population import Population
from pmprog.results.saved_terms import describe_terms
from pmprog.results.subjects import Subjects
from pmprog.results.tables import summarize
from pmprog.results.traits import Traits


class Results:
    """The draws of a progression model, and the questions that they answer. See `Fit`."""

    def __init__(
        self,
        spec: Spec,
        data: Mapping[str, xr.Dataset],
        diagnostics: Diagnostics | None,
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        self.spec, self.diagnostics, self.notes = spec, diagnostics, dict(notes or {})
        self.idata = xr.DataTree.from_dict(dict(data))

    def __repr__(self) -> str:
        spec, cohort = self.spec, self.cohort
        size = (
            f"{len(cohort):,} subjects, {len(cohort.time):,} visits"
            if cohort
            else "population only"
        )
        features = ", ".join(f"{o.name} ({o.family})" for o in spec.outcomes)
        verdict = self.diagnostics or "Point estimates: the population has no uncertainty."
        return (
            f"pmprog {spec.curve} fit: {size}, {spec.n_sources} sources\n"
            f"Features: {features}\ntau is in {spec.timing.meaning}\n"
            f"{verdict}"
        )

    def _repr_html_(self) -> str:
        table = self.summary().to_html(max_rows=16, float_format="{:.4g}".format)
        return f"<pre>{html.escape(repr(self))}</pre>{table}"

    def _flat(self, name: str, group: str = "posterior") -> np.ndarray:
        values = self.idata[group].dataset[name].values
        return values.reshape(-1, *values.shape[2:])

    @cached_property
    def population(self) -> Population:
        """The population's draws as plain arrays, with the chains run together."""
        names = [name for name in define(self.spec).variables if name in self.idata["posterior"]]
        return Population(self.spec, {name: self._flat(name) for name in names})

    @cached_property
    def fully_known(self) -> Population:
        """The population, as a model of subjects who lack no covariate."""
        return Population(suited_to(self.spec, None), self.population.values)

    @property
    def _reported(self) -> xr.Dataset:
        posterior, variables = self.idata["posterior"].to_dataset(), define(self.spec).variables
        names = [name for name in self.population.values if variables[name].role != "auxiliary"]
        added = [n for n in (self.spec.edit.variables if self.spec.edit else ()) if n in posterior]
        return posterior[names + [n for n in added if not groups.is_by_subject(posterior[n])]]

    @property
    def population_variables(self) -> list[str]:
        """The names of the population parameters, for ArviZ's `var_names`."""
        return groups.arviz_order(self._reported)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Population parameters with equal-tailed intervals, R-hat and bulk ESS."""
        return summarize(self._reported, prob)

    @cached_property
    def cohort(self) -> Cohort | None:
        """The training data as arrays; None for a published or imported model."""
        data = self.idata.children.get("constant_data")
        return None if data is None else groups.to_cohort(data.to_dataset())

    @cached_property
    def subjects(self) -> Subjects:
        """The training cohort's posterior. A large one has fewer draws than `population`."""
        if not (cohort := self.cohort):
            raise InputError(
                "This model holds the population only. Call personalize with visits, or load the "
                "file that fit.save wrote."
            )
        data = self.idata["constant_data"]
        anchors = pd.DataFrame(
            {"ID": cohort.ids} | {n: data[n].values for n in ANCHOR_COLUMNS if n in data}
        )
        model = define(self.spec)
        group = self._subjects_group
        values = {name: self._flat(name, group) for name in (*model.traits, *model.states)}
        traits = Traits.of(self.spec, cohort, values)
        population = self.population.take(paired(len(self.population), len(traits.tau)))
        return Subjects(population, cohort, traits, anchors)

    @property
    def _subjects_group(self) -> str:
        return SUBJECT_POSTERIOR if SUBJECT_POSTERIOR in self.idata.children else "posterior"

    @cached_property
    def arrival(self) -> np.ndarray | None:
        """By draw, the regression of entry time on the traits; None where it is not known."""
        if "entry" in self.spec.extras:  # the model itself says how entry and the traits relate
            return None
        if "arrival" in self.idata.children:
            return self.idata["arrival"].dataset["regression"].values
        if not self.cohort or (rows := regress_entry(self.subjects)) is None:
            return None
        return rows.repeat(len(self.population) // len(rows), 0)

    def warn_if_unconverged(self) -> None:
        """Repeat the verdict as a `ConvergenceWarning`, if the fit did not converge."""
        if self.diagnostics and not self.diagnostics.converged:
            warnings.warn(repr(self.diagnostics), ConvergenceWarning, stacklevel=3)

    def personalize(self, visits: Any, *, seed: int | None = None, draws: int = 1000) -> Subjects:
        """The posterior of new subjects, with the population's uncertainty and no refitting.

        Args:
            visits: A DataFrame or path, read with the options of the training table. A
                feature without a column counts as never measured, with a warning.
            seed: The same seed gives the same draws.
            draws: How many to keep for each subject.
        """
        from pmprog.inference.personalize import ENOUGH, personalize

        self.spec.require_unedited_subjects("place new subjects")
        self.warn_if_unconverged()
        terms = self.population.model.terms
        others = [*self.spec.other_columns, *self.notes.get("unused_columns", ())]
        table = read_like(visits, self.spec.reading, [*self.spec.names, *self.spec.other_columns])
        table = with_unmeasured(table, self.spec.names, others)
        cohort = with_columns(self.spec.cohort(table), table, terms, self.spec.names)
        cohort = with_circumstances(self.spec, cohort, table)
        spec = suited_to(self.spec, cohort)
        population = Population(spec, self.population.values).resized(whole("draws", draws, 1))
        if spec.groups and spec.groups.with_new:
            new = cohort.ids[cohort.subject[cohort.columns[GROUP] == NEW]]
            message = (
                f"{len(set(new))} subject(s), such as {new[0]!r}, have a {spec.groups.column!r} "
                "that the fit did not see. Its offsets are drawn from the spread of the others."
            )
            warnings.warn(message, stacklevel=2)
        self.spec.timing.warn_if_far(cohort.time)
        if cohort.events and self.spec.causes:
            cohort = replace(cohort, events=cohort.events.until(cohort.last_time, self.spec.causes))
        size = 8 * draws * len(cohort) * population.model.values_a_subject
        require_memory(
            1.2 * size, "The subjects' draws", "Pass fewer draws=, or fewer subjects at a time."
        )
        traits, ess, evidence = personalize(
            spec, population.values, cohort, np.random.default_rng(seed)
        )
        if len(short := cohort.ids[ess < ENOUGH * draws / 2]):
            message = (
                f"The draws of {len(short)} subject(s), such as {short[0]!r}, are unreliable: "
                "see ess in summary(), and check their data."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        quality = {"ess": ess, "log_evidence": evidence}
        found = Traits.of(spec, cohort, traits)
        return Subjects(population, cohort, found, anchors_of(table), quality)

    def subjects_from(self, table: Any) -> Subjects:
        """Subjects with known `ID`, `tau`, `xi`, `sources_0`, ..., `zeta_...` and covariates.

        Beyond the classic model it also reads `entry_time`, `scatter` and `own_slopes_...`, as
        `subjects.summary()` gives them. One that is left out is the typical subject's.
        """
        return known.subjects_from(
            self.fully_known.resized(1000), table, leaspy=not self.diagnostics
        )

    @overload
    def simulate(
        self,
        n_subjects: int,
        seed: int | None = ...,
        *,
        schedule: Sequence[float] | None = ...,
        truth: Literal[False] = ...,
    ) -> pd.DataFrame: ...

    @overload
    def simulate(
        self,
        n_subjects: int,
        seed: int | None = ...,
        *,
        schedule: Sequence[float] | None = ...,
        truth: Literal[True],
    ) -> tuple[pd.DataFrame, pd.DataFrame]: ...

    def simulate(
        self,
        n_subjects: int,
        seed: int | None = None,
        *,
        schedule: Sequence[float] | None = None,
        truth: bool = False,
    ) -> Any:
        """A simulated cohort, from one draw of the population.

        Args:
            n_subjects: How many.
            seed: The same seed gives the same cohort.
            schedule: Visit times from entry. By default visits are as many and as far apart as
                in the training cohort.
            truth: Also return each subject's true parameters, as a second table.
        """
        rng = np.random.default_rng(seed)
        offsets = None if schedule is None else np.unique(np.asarray(schedule, float))
        if offsets is not None and not (len(offsets) and np.isfinite(offsets).all()):
            raise InputError(f"schedule must be a list of finite times; got {schedule!r}.")
        n = whole("n_subjects", n_subjects, 1, 1_000_000)
        tables = simulation.simulate(
            self.fully_known.take(rng.integers(len(self.population), size=1)), n, rng, offsets
        )
        return tables if truth else tables[0]

    def ordering(self, thresholds: crossings.Thresholds = None, prob: float = 0.9) -> pd.DataFrame:
        """When the typical subject reaches each threshold, earliest first.

        Each `before ...` column is the probability that the row's feature crosses before that
        one. `thresholds` defaults to the features' `abnormal`. The subject is untreated, and at
        the reference values of any adjustments, as `attrs["course"]` says.
        """
        return crossings.ordering(self.population, thresholds, prob)

    def orders(self, thresholds: crossings.Thresholds = None) -> pd.Series:
        """The probability of each whole order of crossing, likeliest first."""
        return crossings.orders(self.population, thresholds)

    def contrast(
        self,
        a: Mapping[str, Any],
        b: Mapping[str, Any],
        feature: str,
        threshold: float | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """Covariate profile `a` against `b`: `a`'s crossing time less `b`'s, and the speed ratio.

        A covariate that a profile leaves out is at its mean or commonest level.
        """
        return crossings.contrast(self.population, a, b, feature, threshold, prob)

    def treatment_effect(self, horizon: float, prob: float = 0.95) -> pd.DataFrame:
        """The effect of treatment from entry until `horizon` later, against none.

        `speed_ratio` is the rate of the clock while treated, and `time_saved` how far it falls
        behind. Each `difference[FEATURE]` is treated less untreated, in the feature's units and
        averaged over the cohort. Intervals are widened if subjects differ more than the model
        allows. Several arms or treatments are named in the brackets too.
        `attrs["assumptions"]` says what must hold for these to be effects of the treatment.
        """
        self.warn_if_unconverged()
        return effect_table(self, horizon, prob)

    def observed_arms(self, horizon: float, prob: float = 0.95) -> arms.ObservedArms:
        """A trial's `means` by arm and visit, and an ordinary `ancova` at `horizon`."""
        return arms.observed_arms(self.spec, self.cohort, horizon, prob)

    def _by_cell(self, compute: Callable[[Subjects, xr.DataTree], xr.Dataset]) -> xr.Dataset:
        """A group that has the subjects' draws, from a tree in which the population has those."""
        subjects, tree = self.subjects, self.idata.copy()
        if SUBJECT_POSTERIOR in tree.children:
            both = (tree[name].to_dataset() for name in ("posterior", SUBJECT_POSTERIOR))
            tree["posterior"] = groups.joined(*both)
        return compute(subjects, tree).assign_coords(draw=tree["posterior"]["draw"].values)

    def add_posterior_predictive(self, seed: int | None = None) -> xr.DataTree:
        """Add the `posterior_predictive` group to `idata`, and return `idata`."""
        from pmprog.results.criticism import posterior_predictive

        self.idata["posterior_predictive"] = self._by_cell(partial(posterior_predictive, seed=seed))
        return self.idata

    def add_log_likelihood(self) -> xr.DataTree:
        """Add the `log_likelihood` group, by cell, that `az.loo` needs, and return `idata`."""
        from pmprog.results.criticism import log_likelihood

        self.idata["log_likelihood"] = self._by_cell(log_likelihood)
        return self.idata

    def add_prior(self, draws: int = 200, seed: int | None = None) -> xr.DataTree:
        """Add the `prior` and `prior_predictive` groups, and return `idata`."""
        from pmprog.results.criticism import prior

        self.idata["prior"], self.idata["prior_predictive"] = prior(
            self.subjects, self.idata, draws, seed
        )
        return self.idata

    def _write(
        self, path: PathLike, spec: Spec, data: Mapping[str, xr.Dataset], notes: Mapping[str, Any]
    ) -> None:
        settings = {
            "spec": spec.to_json(),
            "terms": describe_terms(spec),
            "diagnostics": self.diagnostics and asdict(self.diagnostics),
            "notes": notes,
        }
        write_tree(path, data, "progression", settings)

    def save(self, path: PathLike) -> None:
        """One netCDF file with everything, the training data included."""
        self._write(
            path,
            self.spec,
            {name: node.to_dataset() for name, node in self.idata.children.items()},
            self.notes,
        )

    @cached_property
    def unpublishable(self) -> str | None:
        """Why `publish` would refuse, if it would."""
        return publishing.refusal(self.spec, self.cohort, self.subjects) if self.cohort else None

    def publish(self, path: PathLike) -> None:
        """One netCDF file with the population only: no ID, visit or per-subject value.

        It refuses a model in which anything rests on fewer than five subjects.
        """
        self.spec.require_unedited_subjects("be published for new subjects")
        if reason := self.unpublishable:
            raise InputError(reason)
        draws = {
            name: self.idata["posterior"].dataset[name].values for name in self.population.values
        }
        shared = {"simulated": self.notes.get("simulated", False)}
        shared |= {name: self.notes[name] for name in self.notes.keys() & {"widening"}}
        data = {"posterior": groups.posterior(self.spec, draws)}
        hidden = self.cohort and few_entries_differ(self.cohort)
        if self.arrival is not None and not hidden:
            data["arrival"] = xr.Dataset({"regression": (("sample", "term"), self.arrival)})
        self._write(path, publishing.published_spec(self.spec, self.cohort), data, shared)


def effect_table(fit: Results, horizon: float, prob: float) -> pd.DataFrame:
    """`treatment_effect` without its warning, for a report that gives the verdict itself."""
    subjects, widening = fit.subjects if fit.cohort else None, fit.notes.get("widening")
    return treatment.treatment_effect(fit.population, subjects, horizon, prob, widening)
