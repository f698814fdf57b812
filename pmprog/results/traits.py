"""Subjects under each draw: all that the model's formulas read of them."""

from dataclasses import dataclass, field, replace

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.model.circumstances import ADJUSTED_BY, adjustment_columns, reference_columns
from pmprog.model.columns import last_values
from pmprog.model.declarations import Values
from pmprog.model.definition import Definition
from pmprog.model.dosing import DOSE, EXPOSURE, TRIAL, Dosing
from pmprog.model.spec import Spec

ENTRY_COLUMN = "entry_time"


@dataclass(frozen=True)
class Traits:
    """Subjects under each draw."""

    values: Values
    """The traits and states by name. The first two axes are (draw, subject); either may be 1 long.
    A state that is left out is zero."""
    x: np.ndarray
    """(subject, covariate), centred."""
    entry: np.ndarray
    """The time of each subject's first visit."""
    known_at: np.ndarray | None = None
    """(subject, feature): when a state that wanders has its value; by default, at entry."""
    columns: Values = field(default_factory=dict)
    """What the terms read, by subject. One that is left out is at its reference value."""
    dosing: Dosing | None = None
    """Without it they are untreated, and in no trial."""

    @classmethod
    def of(cls, spec: Spec, cohort: Cohort, values: Values) -> Traits:
        """Those of subjects who had these visits."""
        columns = last_values(cohort, spec.columns)
        follow_time = [
            form.format(j) for form in (DOSE, EXPOSURE) for j in range(len(spec.treatments))
        ]
        columns = {name: x for name, x in columns.items() if name not in (*follow_time, *TRIAL)}
        if spec.adjustments:  # a last visit with no value has none of its own
            labels = {name for adjustment in spec.adjustments for name in adjustment.labels}
            last = {name: columns[ADJUSTED_BY.format(name)] for name in labels}
            columns |= adjustment_columns(spec, last, cohort.ids)
        dosing = Dosing.of(spec.regimens, cohort) if spec.regimens else None
        return cls(values, cohort.x, cohort.first_time, cohort.last_measured, columns, dosing)

    @property
    def xi(self) -> np.ndarray:
        return self.values["xi"]

    @property
    def tau(self) -> np.ndarray:
        return self.values["tau"]

    def take(self, subjects: np.ndarray | slice, draws: slice = slice(None)) -> Traits:
        values = {name: value[draws][:, subjects] for name, value in self.values.items()}
        known_at = None if self.known_at is None else self.known_at[subjects]
        columns = {name: column[subjects] for name, column in self.columns.items()}
        dosing = self.dosing and self.dosing.take(subjects)
        return Traits(values, self.x[subjects], self.entry[subjects], known_at, columns, dosing)

    def untreated(self) -> Traits:
        """Had they never been treated. Those in a trial follow its control arm."""
        if not self.dosing:
            return self
        return replace(self, dosing=Dosing.steady(self.entry, 0 * self.dosing.first[0]))

    def unadjusted(self, spec: Spec) -> Traits:
        """At the reference values of the adjustments."""
        reference = reference_columns(spec)
        return replace(self, columns={n: x for n, x in self.columns.items() if n not in reference})

    def with_columns(self, columns: Values) -> Traits:
        return replace(self, columns=self.columns | columns)

    def means(self, model: Definition) -> Values:
        """Each entry's mean over the draws, under the name that tables give it."""
        columns = np.column_stack([self.values[name].mean(0) for name in model.traits])
        means = dict(zip(model.trait_labels, columns.T, strict=True))
        for name in model.lasting_states & self.values.keys():
            means |= zip(model.state_labels(name), self.values[name].mean(0).T, strict=True)
        return means

    def entry_column(self, spec: Spec) -> Values:
        """For tables of subjects. Beyond the classic model, a course depends on its entry."""
        return {ENTRY_COLUMN: self.entry} if spec.extras else {}

    def rt(self, time: np.ndarray) -> np.ndarray:
        """Reparametrised time, before any term changes it."""
        return np.exp(self.xi) * (time - self.tau)

    def time_at(self, rt: np.ndarray) -> np.ndarray:
        """The inverse of `rt`."""
        return self.tau + rt * np.exp(-self.xi)
