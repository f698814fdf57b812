"""The checks of each feature: what they compare, and their findings in words."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from pmprog.checking import statistics
from pmprog.checking.comparison import Comparison, Verdict, worst
from pmprog.checking.replicates import Replicates
from pmprog.data.outcomes import Outcome
from pmprog.model.spec import Spec
from pmprog.results.subjects import Subjects

_SCALE = "Check the feature's best, worst and family."


class Check(NamedTuple):
    compare: Callable[[Replicates], list[Comparison]]
    units: Callable[[Outcome, Replicates], float]
    """What takes a compared number to the one that is stated."""
    statement: str
    consequence: str
    term: str | None
    """The term for real cohorts that would mend it."""
    remedy: str
    """What to try if the model has that term already."""
    side: int = 0


def _checks(columns: Mapping[str, np.ndarray]) -> dict[str, Check]:
    return {
        "mean change": Check(
            statistics.mean_change,
            lambda outcome, r: outcome.span,
            "The mean change is {observed:+.3g} {per}, and {expected:+.3g} in the model.",
            "Speeds, forecasts and trial sizes will be off by about as much.",
            "correlation",
            _SCALE,
        ),
        "change by stage": Check(
            statistics.change_by_stage,
            lambda outcome, r: outcome.span,
            "The {where} third of subjects change by {observed:+.3g} {per}, and by "
            "{expected:+.3g} in the model.",
            "The curve has the wrong shape, so crossing times and long forecasts are biased.",
            "entry",
            _SCALE,
        ),
        "spread of change": Check(
            statistics.spread_of_change,
            lambda outcome, r: abs(outcome.span),
            "A subject's change is on average {observed:.3g} {per} from the mean change, and "
            "{expected:.3g} in the model.",
            "Forecast intervals and trial sizes will be too small or too large.",
            "own_slopes",
            "Pass a covariate that sets the speed, or try subtypes=2.",
        ),
        "improving subjects": Check(
            statistics.improving,
            lambda outcome, r: 1,
            "{observed:.1%} of subjects clearly improve, and {expected:.1%} in the model.",
            "They are forecast to worsen, and their intervals will miss.",
            "own_slopes",
            "If a treatment explains it, pass treatment=Treatment(column, 'both').",
            side=1,
        ),
        "serial correlation": Check(
            statistics.serial_correlation,
            lambda outcome, r: 1,
            "Successive residuals have a correlation of {observed:.2f}, and {expected:.2f} in the "
            "model.",
            "Forecasts give old visits too much weight, and their intervals widen too little.",
            "drift",
            "If a treatment or a rater lasts over several visits, pass treatment=Treatment(...) or "
            "Feature(adjust=...).",
            side=1,
        ),
        "level by severity": Check(
            statistics.level_by_severity,
            lambda outcome, r: outcome.span * r.noise,
            "The {where} third of values lie {observed:+.2g} from the curves on average, and "
            "{expected:+.2g} in the model.",
            "Forecasts at that severity are biased, as by a floor or a ceiling.",
            "shape",
            _SCALE,
        ),
        "noise by severity": Check(
            statistics.noise_by_severity,
            lambda outcome, r: abs(outcome.span) * r.noise,
            "The {where} third of values scatter by {observed:.3g} about the curves, and by "
            "{expected:.3g} in the model.",
            "Forecast intervals at that severity are too narrow or too wide.",
            "scatter",
            "Try another family for the feature.",
        ),
        "visit number": Check(
            statistics.first_visit,
            lambda outcome, r: outcome.span * r.noise,
            "Against the curves, first values differ from later ones by {observed:+.2g}, and by "
            "{expected:+.2g} in the model.",
            "A practice effect, or recruiting people on a bad day, does this and distorts speeds.",
            None,
            "Add a column retest that is 1 after the first visit, and pass "
            "Feature(adjust='retest').",
        ),
        "unused column": Check(
            partial(statistics.unused_columns, columns=columns),
            lambda outcome, r: np.sign(outcome.span),
            "The residuals have a correlation of {observed:.2f} with the unused column {where}, "
            "and {expected:.2f} in the model.",
            "Its effect is taken for progression or for noise.",
            None,
            "Pass a drug as treatment=Treatment(...), a site as groups=, and a rater or a scanner "
            "as Feature(adjust=...). Anything else may be a covariate or a feature.",
        ),
    }


def _remedy(spec: Spec, check: Check) -> str:
    if check.term is None or check.term in spec.extras:
        return check.remedy
    if spec.extras:
        return f"Take {check.term!r} out of without=."
    return "The default model allows for this: pass classic=False."


def feature_verdicts(
    subjects: Subjects, columns: Mapping[str, np.ndarray], rng: np.random.Generator
) -> Iterator[Verdict]:
    """One for each check and feature, unless too few subjects bear on it."""
    spec, checks = subjects.population.spec, _checks(columns)
    results: dict[str, list[tuple[str, float, list[Comparison]]]] = {name: [] for name in checks}
    for k in np.flatnonzero(subjects.cohort.counts.any(0)).tolist():
        outcome, replicates = spec.outcomes[k], Replicates.of(subjects, k, rng)
        for name, check in checks.items():
            if found := check.compare(replicates):
                results[name].append((outcome.name, check.units(outcome, replicates), found))
    for name, check in checks.items():
        tests = sum(len(found) for *_, found in results[name])
        for feature, units, found in results[name]:
            told, passed = worst(found, tests, check.side)
            finding = check.statement.format(
                observed=units * told.observed,
                expected=units * told.expected,
                where=told.where,
                per=f"in {spec.timing.one_unit}",
            )
            if not passed:
                finding = f"{finding} {check.consequence} {_remedy(spec, check)}"
            yield Verdict(name, feature, passed, finding)
