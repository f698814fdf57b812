"""Everything that defines a model apart from its data. It holds nothing about any one subject."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmprog.data.adjustments import Adjustment
from pmprog.data.anchors import ANCHOR_COLUMNS
from pmprog.data.cohort import Cohort, to_cohort
from pmprog.data.covariates import Covariates
from pmprog.data.events import Causes, Event
from pmprog.data.options import Reading
from pmprog.data.outcomes import Outcome
from pmprog.data.sites import Groups
from pmprog.data.treatments import Regimen, Treatment, each_effect
from pmprog.errors import InputError
from pmprog.model.columns import ColumnSummary
from pmprog.model.edit import Edit
from pmprog.model.priors import Prior
from pmprog.model.term import Term
from pmprog.model.timing import Timing

EXTRAS = ("entry", "correlation", "own_slopes", "drift", "scatter", "shape")
"""The terms that the default adds to Leaspy's model."""


@dataclass(frozen=True)
class Spec:
    curve: str
    """`"logistic"`, `"linear"` or `"shared_speed"`."""
    outcomes: tuple[Outcome, ...]
    n_sources: int
    timing: Timing
    centres: dict[str, Any] = field(default_factory=dict)
    """The default initial values, on which the priors of the curves are centred, and the spreads
    that scale the priors of the `extras`."""
    covariates: Covariates | None = None
    causes: Causes | None = None
    n_subtypes: int = 1
    priors: dict[str, Prior] = field(default_factory=dict)
    """The user's overrides."""
    log_g_std: float = 0.01
    reading: dict[str, Any] = field(default_factory=dict)
    """The options of `read_visits` for the training table."""
    feature_speeds: bool = False
    extras: tuple[str, ...] = ()
    """Those of `EXTRAS` that it has. Leaspy's model has none."""
    first_visit: bool = False
    """Whether `drift` gives the first visit an effect of its own."""
    user_terms: tuple[Term, ...] = ()
    columns: dict[str, ColumnSummary] = field(default_factory=dict)
    """Those that the terms read."""
    edit: Edit | None = None
    regimens: tuple[Regimen, ...] = ()
    trial_length: float = 0.0
    """The follow-up of a randomised trial, or 0 if nothing was randomised."""
    adjustments: tuple[Adjustment, ...] = ()
    groups: Groups | None = None
    habits: dict[str, ColumnSummary] = field(default_factory=dict)
    """The recorded treatments and adjustments, for subjects that are simulated."""
    n_unknown: int = 0
    """The most columns of the covariates' design that any one subject lacks."""

    def __getstate__(self) -> dict[str, Any]:
        """Without the composed model, which is kept here and is quick to make again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def names(self) -> list[str]:
        return [outcome.name for outcome in self.outcomes]

    @property
    def other_columns(self) -> list[str]:
        """The columns that the model reads beside its features."""
        anchors = Reading(**self.reading).start_columns
        covariates = self.covariates.sources if self.covariates else ()
        events = self.causes.event.columns if self.causes else ()
        others = [*self.changing_columns, *([self.groups.column] if self.groups else ())]
        return ["ID", "TIME", *ANCHOR_COLUMNS, *anchors, *covariates, *events, *others]

    @property
    def changing_columns(self) -> list[str]:
        """The columns that a table of times to forecast at may have."""
        adjusting = [name for adjustment in self.adjustments for name in adjustment.labels]
        treating = [treatment.column for treatment in self.treatments]
        return list(dict.fromkeys([*self.columns, *treating, *adjusting]))

    @property
    def treatments(self) -> list[Treatment]:
        """One for each entry of the dimension `treatment`. Several arms share one."""
        return each_effect(self.regimens)

    def places_of(self, adjustment: Adjustment) -> range:
        """Where its columns are along the dimension `adjustment`."""
        before = self.adjustments[: self.adjustments.index(adjustment)]
        start = sum(len(other.reference) for other in before)
        return range(start, start + len(adjustment.reference))

    @property
    def _adjustment_labels(self) -> list[str]:
        """A column that is in several formulas has a feature's name in all but the first."""
        labels: list[str] = []
        for each in self.adjustments:
            labels += [
                f"{x} ({each.features[0]})" if x in labels else x for x in each.coding.columns
            ]
        return labels

    @property
    def linear(self) -> np.ndarray:
        return np.array([outcome.linear for outcome in self.outcomes])

    @property
    def stage_spread(self) -> float:
        """The scale of differences in timing between subjects."""
        return self.centres["stage_spread"] if "entry" in self.extras else self.timing.spread

    @property
    def entry_varies(self) -> bool:
        """Whether the time of entry is in the model, and differs enough to have effects."""
        return "entry" in self.extras and self.centres["entry_sd"] > 0.2 * self.timing.spread

    @property
    def n_gaps(self) -> int:
        """The most gaps between cut points that any ordinal feature has."""
        return max([o.n_cuts - 1 for o in self.outcomes if o.n_cuts], default=0)

    @property
    def coords(self) -> dict[str, list[Any]]:
        """Labels for every dimension but the subjects'. An absent part has an empty dimension."""
        n_knots = len(self.causes.knots) if self.causes else 0
        return {
            "feature": self.names,
            "source": list(range(self.n_sources)),
            "basis": list(range(len(self.outcomes) - 1)),
            "covariate": list(self.covariates.columns) if self.covariates else [],
            "gap": list(range(self.n_gaps)),
            "cut": list(range(self.n_gaps + 1)) if self.n_gaps else [],
            "cause": list(self.causes.codes) if self.causes else [],
            "knot": list(range(n_knots)),
            "span": list(range(n_knots + 1)) if n_knots else [],
            "subtype": list(range(self.n_subtypes)) if self.n_subtypes > 1 else [],
            "treatment": [name for regimen in self.regimens for name in regimen.names],
            "adjustment": self._adjustment_labels,
            "group": list(self.groups.labels) if self.groups else [],
            "unknown": list(range(self.n_unknown)),
        }

    def position(self, feature: str) -> int:
        if feature not in self.names:
            raise InputError(f"{feature!r} is not a feature of this model, which has {self.names}.")
        return self.names.index(feature)

    def require_unedited_subjects(self, purpose: str) -> None:
        if self.edit and self.edit.reads_subjects:
            raise self.edit.refusal(purpose)

    def require_unedited_course(self, purpose: str) -> None:
        if self.edit and self.edit.changes_course:
            raise self.edit.refusal(purpose)

    def cohort(self, visits: pd.DataFrame) -> Cohort:
        """Without the columns that terms read, which `with_columns` adds."""
        return to_cohort(visits, self.outcomes, self.covariates, self.causes)

    def to_json(self) -> dict[str, Any]:
        priors = {name: prior.to_json() for name, prior in self.priors.items()}
        saved = asdict(replace(self, user_terms=())) | {"priors": priors}
        return {name: value for name, value in saved.items() if name != "user_terms"}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Spec:
        def build(kind: Any, values: Any, **parts: Any) -> Any:
            tuples = {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}
            return kind(**(tuples | parts))

        covariates, causes = saved["covariates"], saved["causes"]
        return build(
            cls,
            saved,
            outcomes=tuple(build(Outcome, outcome) for outcome in saved["outcomes"]),
            timing=build(Timing, saved["timing"]),
            covariates=covariates and build(Covariates, covariates),
            causes=causes and build(Causes, causes, event=build(Event, causes["event"])),
            priors={name: Prior(**prior) for name, prior in saved["priors"].items()},
            columns={name: build(ColumnSummary, c) for name, c in saved.get("columns", {}).items()},
            edit=saved.get("edit") and build(Edit, saved["edit"]),
            regimens=tuple(
                build(Regimen, x, treatment=Treatment(**x["treatment"]))
                for x in saved.get("regimens", ())
            ),
            adjustments=tuple(
                build(Adjustment, x, coding=build(Covariates, x["coding"]))
                for x in saved.get("adjustments", ())
            ),
            groups=saved.get("groups") and build(Groups, saved["groups"]),
            habits={name: build(ColumnSummary, c) for name, c in saved.get("habits", {}).items()},
        )


class Prepared(NamedTuple):
    """A model and the checked table that it is to be fitted to."""

    spec: Spec
    cohort: Cohort
    notes: dict[str, Any]
    """What was left out or blanked: `unused_columns`, `dropped_subjects` (for an empty
    covariate), `missing_codes`, `repeated_rows` and other `rows`; and whether
    the table is `simulated`."""
    anchors: pd.DataFrame
