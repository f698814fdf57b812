"""The default model on cohorts for which the classic one gives a confident wrong answer.

`tests/calibration/departures.py` repeats the simulated ones, for the rate of coverage.
"""

import numpy as np
import pytest

from pmprog import Feature, LogisticModel, Prior, Term
from tests.calibration import departures
from tests.simulator import Truth
from tests.treated import FEATURES, Trial

pytestmark = pytest.mark.filterwarnings("ignore::pmprog.FitWarning")


@pytest.fixture(autouse=True)
def every_core(monkeypatch):
    monkeypatch.delitem(departures.QUIET, "cores")


@pytest.mark.slow
def test_an_arm_as_a_covariate_gives_the_speed_ratio():
    found = [departures.arm_as_covariate(seed) for seed in range(3)]
    assert all(one["converged"] and one["upper"] < 1 for one in found)
    assert np.mean([one["median"] for one in found]) == pytest.approx(0.7, abs=0.06)


@pytest.mark.slow
def test_a_delay_is_covered_when_scores_level_off_early():
    found = departures.early_plateau(0)
    assert found["converged"] and found["covered"] and found["lower"] > 0


@pytest.mark.slow
def test_a_decline_is_seen_when_age_at_entry_says_nothing_of_the_stage():
    found = departures.decline_unrelated_to_age(0)
    assert found["converged"] and found["covered"] and found["upper"] < 0


@pytest.mark.slow
def test_a_difference_in_level_is_not_read_as_one_in_speed():
    found = departures.levels_differ(0)
    assert found["converged"] and found["covered"]


@pytest.fixture(scope="module")
def awkward():
    """`y1` does not change, and two fifths of the values of `y2` are exactly zero."""
    visits = Trial(ratio=1).visits(100, 0)
    visits["y1"] = visits.groupby("ID")["y1"].transform("first")
    visits["y1"] += np.random.default_rng(0).normal(0, 0.02, len(visits))
    visits["y2"] = (visits["y2"] - visits["y2"].quantile(0.4)).clip(lower=0)
    return LogisticModel(FEATURES, covariates="arm").fit(visits, seed=0, progress=False)


@pytest.mark.slow
def test_a_feature_that_does_not_change_is_fitted_as_flat(awkward):
    change = awkward.change(1).loc["y1"]
    assert change["lower"] < 0 < change["upper"] < 0.01


@pytest.mark.slow
def test_values_that_pile_up_at_an_end_converge(awkward):
    assert awkward.diagnostics.converged


def test_the_first_visit_has_an_effect_only_where_nothing_else_says_the_same():
    visits = Trial().visits(30, 0).assign(retest=lambda table: 1.0 * (table["TIME"] > 0))
    practice = Term(
        "practice",
        {"gain": Prior("Normal", sigma=0.5)},
        ["retest"],
        logit=lambda logit, gain, retest: logit - gain * retest,
    )
    adjusted = {"y0": Feature(valid=(-1, 2), adjust="retest")}
    assert "first_visit" in LogisticModel(FEATURES).prior_table(visits)
    assert "first_visit" not in LogisticModel(FEATURES, terms=[practice]).prior_table(visits)
    assert "first_visit" not in LogisticModel(adjusted).prior_table(visits)
    assert "first_visit" not in LogisticModel(FEATURES).prior_table(visits.query("TIME < 0.3"))


def test_a_cohort_with_no_follow_up_gets_no_term_that_needs_it():
    visits = Truth().cohort(200, 1)[0]
    assert LogisticModel(["y0", "y1"]).prepare(visits).spec.extras == ("shape",)
