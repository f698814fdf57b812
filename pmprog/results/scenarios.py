"""What a table of times to forecast at says of treatments and adjustments."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmprog.data.adjustments import ROLE
from pmprog.data.changing import read_column
from pmprog.data.cohort import Cohort
from pmprog.data.columns import describe_row
from pmprog.errors import InputError
from pmprog.model.circumstances import ADJUSTED_BY, adjustment_columns
from pmprog.model.declarations import Values
from pmprog.model.dosing import DOSE, Dosing, recorded
from pmprog.model.spec import Spec
from pmprog.results.traits import Traits


def _adjusted(spec: Spec, traits: Traits, table: pd.DataFrame, subject: np.ndarray) -> Values:
    """A column that the table leaves out keeps each subject's last value."""
    labels = {name: x for adjustment in spec.adjustments for name, x in adjustment.labels.items()}
    if not any(name in table for name in labels):
        return {}
    values, unseen = {}, np.full(len(traits.x), np.nan)
    for name, own in labels.items():
        last = traits.columns.get(ADJUSTED_BY.format(name), unseen)[subject]
        values[name] = read_column(table, name, own, True, ROLE) if name in table else last
        if (empty := np.isnan(values[name])).any():
            raise InputError(
                f"{ROLE} {name!r} is not known for {describe_row(table, int(empty.argmax()))}. "
                "Give it as a column beside the times."
            )
    return adjustment_columns(spec, values, table["ID"])


def _refuse_two_doses(table: pd.DataFrame, name: str, values: np.ndarray) -> None:
    moments = [table["ID"].to_numpy(), table["TIME"].to_numpy()]
    if (wrong := pd.Series(values).groupby(moments).transform("nunique") > 1).any():
        raise InputError(
            f"Treatment {name!r} has two values for {describe_row(table, int(wrong.argmax()))}. "
            "The rows of a subject are one history, so ask for each choice in a call of its own."
        )


def _treated(
    spec: Spec, cohort: Cohort, dosing: Dosing, table: pd.DataFrame, subject: np.ndarray
) -> tuple[Dosing, Values]:
    """A row's dose holds since the visit or row before it. An arm holds since entry."""
    time = table["TIME"].to_numpy()
    at_rows = dosing.take(subject).dose_at(
        np.maximum(time, np.nextafter(dosing.entry, np.inf)[subject])
    )
    at_visits = recorded(spec.regimens, cohort) * dosing.dose.any((0, 1))  # none, once `untreated`
    columns, stop = dict[str, np.ndarray](), 0
    for regimen in spec.regimens:
        own, treatment = slice(stop, stop := stop + len(regimen.names)), regimen.treatment
        if treatment.column not in table:
            continue
        values = regimen.read(table, True)
        at_rows[:, own] = regimen.doses(values)
        if treatment.randomised:
            arms = dosing.dose[:, 0, own].copy()
            arms[subject] = at_rows[:, own]
            at_visits[:, own] = arms[cohort.subject]
            continue
        if treatment.slows or treatment.hazard:
            _refuse_two_doses(table, treatment.column, values)
        columns |= {DOSE.format(j): at_rows[:, j] for j in range(own.start, own.stop)}
    later = time > dosing.entry[subject]
    whose, when = np.r_[subject[later], cohort.subject], np.r_[time[later], cohort.time]
    order, doses = np.lexsort((when, whose)), np.vstack([at_rows[later], at_visits])
    merged = Dosing.from_rows(spec.regimens, whose[order], when[order], doses[order])
    return replace(merged, first=dosing.first), columns


def scenario(
    spec: Spec, cohort: Cohort, traits: Traits, table: pd.DataFrame, subject: np.ndarray
) -> tuple[Traits, Values]:
    """The subjects with the table's doses, and the columns that the terms read on its rows."""
    columns = {name: table[name].to_numpy() for name in spec.columns if name in table}
    columns |= _adjusted(spec, traits, table, subject)
    if not (given := [t.column for t in spec.treatments if t.column in table]):
        return traits, columns
    if not traits.dosing:
        raise InputError(
            f"These subjects have no first visit for {given[0]!r} to count from. Leave out that "
            "column, or pass their visits to personalize."
        )
    dosing, doses = _treated(spec, cohort, traits.dosing, table, subject)
    return replace(traits, dosing=dosing), columns | doses
