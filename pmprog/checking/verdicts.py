"""All the checks of a fit, as rows, and the warning that failures give."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pmprog.checking.columns import unused_columns
from pmprog.checking.comparison import Verdict
from pmprog.checking.dropout import dropout_verdicts
from pmprog.checking.features import feature_verdicts
from pmprog.checking.priors import prior_verdicts
from pmprog.data.names import listed
from pmprog.results.subjects import Subjects

_DRAWS = 8
_PRIOR_DRAWS = 500


def verdicts(subjects: Subjects, visits: Any, unused: Sequence[str]) -> list[Verdict]:
    """`visits` is the user's table, if at hand, with the `unused` columns. The same draws give
    the same rows."""
    population, edit = subjects.population, subjects.population.spec.edit
    found: list[Verdict] = []
    if not (edit and edit.changes_course):
        some = slice(None, None, -(-len(population) // _DRAWS))
        few = replace(
            subjects,
            population=population.take(some),
            traits=subjects.traits.take(slice(None), some),
        )
        columns, unchecked = unused_columns(visits, population.spec, subjects.cohort, unused)
        found += feature_verdicts(few, columns, np.random.default_rng(0))
        if unchecked:
            found.append(Verdict("unused column", "", True, f"Not checked: {listed(unchecked)}."))
        found += dropout_verdicts(few)
    failed = {row.check for row in found if not row.passed}
    return [*found, *prior_verdicts(population.resized(_PRIOR_DRAWS), failed)]


def failures(rows: Sequence[Verdict]) -> list[str]:
    """One line for each check that failed: its features, and the finding for the first of them."""
    failed: dict[str, list[Verdict]] = {}
    for row in rows:
        if not row.passed:
            failed.setdefault(row.check, []).append(row)
    lines = []
    for check, (first, *others) in failed.items():
        where = f", in {first.feature}" if first.feature else ""
        also = f" It also fails in {listed([row.feature for row in others])}." if others else ""
        lines.append(f"{check.capitalize()}{where}: {first.finding}{also}")
    return lines
