"""Subjects whose parameters are given, not estimated."""

from typing import Any

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.data.columns import numeric_column
from pmprog.data.covariates import subject_table
from pmprog.data.names import find_column, has_column
from pmprog.data.tables import read_table
from pmprog.errors import InputError
from pmprog.results.population import Population
from pmprog.results.subjects import Subjects
from pmprog.results.traits import ENTRY_COLUMN, Traits


def subjects_from(population: Population, source: Any, *, leaspy: bool) -> Subjects:
    """In Leaspy's shared-speed model, each `xi` includes the population's log speed."""
    spec, model = population.spec, population.model
    table = read_table(source, required=["ID", "tau", "xi"], text=["ID"])
    table = table.rename(columns={find_column(table, "ID"): "ID"})
    slopes = [label for name in model.lasting_states for label in model.state_labels(name)]
    typical = dict.fromkeys(["scatter"] * ("scatter" in spec.extras) + slopes, 0.0)
    typical |= {ENTRY_COLUMN: spec.timing.entry_mean} if spec.extras else {}
    table = table.assign(**{name: x for name, x in typical.items() if not has_column(table, name)})
    names = list(dict.fromkeys([*model.trait_labels, *typical]))
    if f"sources_{spec.n_sources}" in table:
        raise InputError(f"The table has more sources than the model's {spec.n_sources}.")
    values = np.column_stack([numeric_column(table, name) for name in names])
    ids = table["ID"].to_numpy(object)
    if (wrong := table["ID"].duplicated() | table["ID"].isna()).any():
        raise InputError(f"Each subject needs one row with an ID; see ID {ids[wrong][0]!r}.")
    for row, column in np.argwhere(np.isnan(values))[:1]:
        raise InputError(f"Column {names[column]!r} is empty for subject {ids[row]!r}.")
    if leaspy and "log_speed" in population.values:
        values[:, 0] -= population.values["log_speed"][0]
    x = np.zeros((len(ids), 0))
    if covariates := spec.covariates:
        x = covariates.design(subject_table(table, covariates.formula, covariates.sources))
    cohort = Cohort(ids, np.zeros(0, int), np.zeros(0), np.zeros((0, len(spec.outcomes))), x)

    def draws(labels: list[str]) -> np.ndarray:
        chosen = values[:, [names.index(label) for label in labels]]
        return np.broadcast_to(chosen, (len(population), *chosen.shape))

    states = {name: draws(model.state_labels(name)) for name in model.lasting_states}
    entry = draws([ENTRY_COLUMN])[0, :, 0] if spec.extras else spec.timing.entry_mean
    found = model.split_traits(draws(model.trait_labels)) | states
    traits = Traits(found, x, np.full(len(ids), entry))
    return Subjects(population, cohort, traits, table[["ID"]])
