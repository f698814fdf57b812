"""Another table of visits, read as a model's training table was."""

from typing import Any

import pandas as pd

from pmprog.data.cohort import Cohort, with_unmeasured
from pmprog.data.visits import read_like
from pmprog.model.circumstances import with_circumstances
from pmprog.model.columns import with_columns
from pmprog.results.fit import Results


def read_cohort(fit: Results, visits: Any) -> tuple[pd.DataFrame, Cohort]:
    """The table and its arrays, row for row. A feature with no column is empty, with a warning."""
    spec = fit.spec
    table = read_like(visits, spec.reading, [*spec.names, *spec.other_columns])
    others = [*spec.other_columns, *fit.notes.get("unused_columns", ())]
    table = with_unmeasured(table, spec.names, others)
    cohort = with_columns(spec.cohort(table), table, fit.population.model.terms, spec.names)
    return table, with_circumstances(spec, cohort, table)
