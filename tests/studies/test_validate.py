"""`fit.validate`, and the scores and baselines behind it."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import pmprog
from pmprog import InputError, LogisticModel
from pmprog.report.events import observed_incidence
from pmprog.studies.validate.baselines import MixedModel, last_values
from pmprog.studies.validate.censoring import Outcomes, risk_scores
from tests.model.test_extras_interfaces import TRUTH
from tests.model.test_extras_interfaces import fitted as six_terms
from tests.outside import outside
from tests.report.fits import MARKUP, quick
from tests.results import fits
from tests.simulator import Truth
from tests.terms import PRACTICE, practised

pytestmark = pytest.mark.filterwarnings("ignore::pmprog.ConvergenceWarning")
PLAIN = Truth(("gaussian",) * 3, seed=1)
OTHERS = PLAIN.cohort(100, 6, seed=7)[0]


@cache
def plain():
    return quick(LogisticModel(PLAIN.names, 2, classic=True), PLAIN.cohort(150)[0])


def censored(n, causes=1):
    """Each subject's rate, their outcome, and the time at which cause 0 would come first."""
    rng = np.random.default_rng(0)
    rate = np.exp(rng.normal(-1, 1, n))
    times = rng.exponential(1 / np.c_[rate, np.full((n, causes - 1), 0.3)])
    first, lost = times.min(1), rng.exponential(3, n)
    seen = Outcomes(np.minimum(first, lost), np.where(first < lost, times.argmin(1), -1))
    return rate, seen, np.where(times.argmin(1) == 0, first, np.inf)


def test_auc_and_brier_score_are_scikit_survivals():
    """From `cumulative_dynamic_auc` and `brier_score` of scikit-survival 0.28.0, on these data."""
    rate, seen, _ = censored(300)
    found = risk_scores((1 - np.exp(-2 * rate)).round(1), seen, 0, 2, np.random.default_rng(0))
    assert (found["auc"], found["brier"]) == pytest.approx((0.8626421007, 0.1512123105), abs=1e-9)


def test_with_competing_causes_the_scores_are_those_without_censoring():
    rate, seen, time = censored(3000, causes=2)
    risk, case = 1 - np.exp(-rate), time <= 2
    found = risk_scores(risk, seen, 0, 2, np.random.default_rng(0))
    auc = stats.mannwhitneyu(risk[case], risk[~case]).statistic / case.sum() / (~case).sum()
    assert found["auc_lower"] < auc < found["auc_upper"] < found["auc_lower"] + 0.05
    assert found["observed_lower"] < case.mean() < found["observed_upper"]
    assert found["brier"] == pytest.approx(np.mean((case - risk) ** 2), abs=0.01)


def test_the_observed_risk_is_aalen_johansens_even_with_ties():
    rate, seen, _ = censored(200, causes=2)
    seen, rng = seen._replace(time=np.ceil(seen.time * 2) / 2), np.random.default_rng(0)
    times, curve = observed_incidence(*seen, 2)
    assert risk_scores(rate, seen, 1, 2, rng)["observed"] == pytest.approx(curve[times == 2, 1][0])


def test_no_events_leave_an_interval_and_no_follow_up_leaves_no_score():
    seen, rng = Outcomes(np.full(20, 3.0), np.full(20, -1)), np.random.default_rng(0)
    near, far = (risk_scores(np.full(20, 0.1), seen, 0, horizon, rng) for horizon in (3, 4))
    wilson = stats.binomtest(0, 20).proportion_ci(method="wilson")
    assert near["observed_upper"] == pytest.approx(wilson.high, abs=1e-4) and np.isnan(near["auc"])
    assert np.isnan([far[name] for name in ("observed", "observed_upper", "auc", "brier")]).all()


def test_the_mixed_model_is_the_maximum_likelihood_one():
    rng, x = np.random.default_rng(0), np.c_[np.ones(4), np.linspace(-1, 1, 4)]
    y = rng.normal([1, 0.5], [1, 0.6], (80, 2)) @ x.T + rng.normal(0, 0.3, (80, 4))

    def normal(p):
        root = np.array([[p[2], 0], [p[3], p[4]]])
        return x @ p[:2], x @ root @ root.T @ x.T + p[5] ** 2 * np.eye(4)

    best = optimize.minimize(
        lambda p: -stats.multivariate_normal(*normal(p)).logpdf(y).sum(), [1, 0.5, 1, 0, 0.6, 0.3]
    )
    (mean, c), subject, time = normal(best.x), np.arange(80).repeat(4), np.tile(x[:, 1], 80)
    seen = np.where(time < 0, y.ravel(), np.nan)
    found = MixedModel.fitted(subject, time, y.ravel()).forecast(subject, time, seen, np.array([3]))
    gain = np.linalg.solve(c[:2, :2], c[:2, 3])
    assert found.mean() == pytest.approx(mean[3] + gain @ (y[0, :2] - mean[:2]), abs=1e-3)
    assert found.std() == pytest.approx(np.sqrt(c[3, 3] - gain @ c[:2, 3]), rel=0.01)


def test_a_subject_without_a_last_value_gets_the_mean():
    seen = np.array([1, 3, np.nan, np.nan, np.nan])
    assert last_values(np.array([0, 0, 0, 1, 1]), seen).tolist() == [1, 3, 3, 2, 2]


def test_the_true_model_beats_the_baselines_published_or_not(tmp_path):
    plain().publish(tmp_path / "model.nc")
    found, published = (f.validate(OTHERS) for f in (plain(), pmprog.load(tmp_path / "model.nc")))
    values = OTHERS[PLAIN.names].to_numpy().reshape(100, 6, 3)
    for table in (found.forecasts, published.forecasts):
        assert table.index.tolist() == PLAIN.names and (table["cells"] == 300).all()
        last = np.abs(values[:, 3:] - values[:, 2:3]).mean((0, 1))
        np.testing.assert_allclose(table["last_value_error"], last)
        assert (table["error"] < table[["last_value_error", "mixed_model_error"]].min(axis=1)).all()
        assert table["coverage"].mean() == pytest.approx(0.9, abs=0.04)
    assert found.by_horizon.loc["y0"].index.tolist() == [1, 2, 3]
    assert found.events.empty and not re.search("were in the fit", repr(found))


def test_landmarks_and_horizons_choose_the_visits():
    found = plain().validate(OTHERS[:60], [1, 9], [1, 3], since_entry=True)
    assert found.by_horizon.loc["y0", "cells"].to_dict() == {1: 10, 3: 20}
    assert "At landmark 9, nobody has" in repr(found)


def test_an_imported_model_is_scored():
    model = pmprog.from_leaspy(outside("leaspy/models/univariate_logistic.json"))
    table = model.validate(outside("leaspy/data_tiny.csv")).forecasts
    assert len(table) == 1 and np.isfinite(table.to_numpy()).all()


def test_a_terms_column_is_read_at_the_visits_that_are_forecast():
    truth, gains = Truth(("gaussian", "score", "gaussian")), np.array([1.5, 0, 0])
    model = LogisticModel(truth.features, 1, terms=[PRACTICE], classic=True)
    fit, visits = quick(model, practised(truth, 80, gains)), practised(truth, 40, gains, 2, seed=5)
    told, untold = (fit.validate(x).forecasts["error"] for x in (visits, visits.assign(retest=0)))
    assert told["y0"] < 0.5 * untold["y0"]


def test_nothing_after_the_landmark_reaches_the_model():
    visits = TRUTH.cohort(40, 5, seed=3)[0]
    later, followed = visits["TIME"] > 68, visits["EVENT_TIME"] > 68
    other = visits.assign(
        y0=visits["y0"].mask(later, 0.9),
        EVENT_TIME=visits["EVENT_TIME"] + followed,
        EVENT_BOOL=visits["EVENT_BOOL"].mask(followed, 1),
    )
    first, second = (six_terms().validate(table, 68, 3) for table in (visits, other))
    pd.testing.assert_series_equal(first.risks["risk"], second.risks["risk"])
    pd.testing.assert_series_equal(first.forecasts.loc["y1"], second.forecasts.loc["y1"])
    assert set(first.risks["ID"]) == set(visits.loc[~later & followed, "ID"])
    assert first.events["observed"].item() != second.events["observed"].item()


def test_risks_of_a_true_model_are_calibrated_and_discriminate():
    truth = Truth(hazards=[(-1.8, 0.15, 1.5)])
    model = LogisticModel(truth.features, 1, event=pmprog.Event(), classic=True)
    visits, true = truth.cohort(300, 3, seed=9)  # all are censored three years after entry
    found = quick(model, truth.cohort(400)[0]).validate(visits, 1, 1.5, since_entry=True)
    row, left = found.events.loc[1, 1.5, 1], true["event"] - visits.groupby("ID")["TIME"].min() - 1
    assert row["subjects"] == (left > 0).sum()
    assert row["observed"] == pytest.approx((left[left > 0] <= 1.5).mean())
    assert row["observed_lower"] < row["predicted"] < row["observed_upper"]
    assert row["auc_lower"] > 0.5 and row["brier"] < row["null_brier"]
    groups = found.calibration
    assert groups["subjects"].sum() == row["subjects"]
    assert groups["observed_lower"].iloc[-1] > groups["observed_upper"].iloc[0]


def test_the_default_hazard_follows_the_time_of_entry_and_the_classic_one_does_not():
    population = six_terms().population
    traits = population.typical()
    later = replace(traits, entry=traits.entry + 2)
    # The time of entry also moves the features' values, so that part is taken off.
    none = {"hazard_entry": 0 * population.values["hazard_entry"]}
    whole, rest = (
        each.hazard(later).level - each.hazard(traits).level
        for each in (population, replace(population, values=population.values | none))
    )
    gap = whole - rest
    np.testing.assert_allclose(gap[:, 0], 2 * population.values["hazard_entry"], atol=1e-9)
    classic = LogisticModel(TRUTH.features, event=pmprog.Event(), classic=True)
    assert "hazard_entry" not in classic.prior_table(TRUTH.cohort(40)[0])


def test_the_page_names_nobody_and_withholds_small_groups(tmp_path):
    visits = fits.full_cohort()[1]
    visits.loc[visits["ID"].factorize()[0] > 2, "y3"] = np.nan
    with pytest.warns(UserWarning, match="of these subjects were in the fit"):
        found = fits.full().validate(visits[:120])
    found.notes.append(MARKUP)
    found.report(path := tmp_path / "page.html")
    text = re.sub('base64,[^"]+', "", path.read_text("utf-8"))
    assert "y3" in found.forecasts.index and "y3" not in text and "fewer than five" in text
    assert "Cause 2 at" in text and "Calibration" in text and "were in the fit" in text
    assert "s000" not in text and MARKUP not in text and "nan" not in text


@pytest.mark.parametrize(
    ("visits", "options", "message"),
    [
        (OTHERS, {"landmarks": [2]}, "unless since_entry=True"),
        (OTHERS.drop_duplicates("ID"), {}, "nothing to score"),
        (OTHERS, {"landmarks": []}, "one or more landmarks"),
        (OTHERS, {"landmarks": ["soon"]}, "A landmark"),
        (OTHERS, {"horizons": 0}, "above 0"),
        (OTHERS, {"prob": 90}, "prob"),
        (OTHERS.rename(columns={"y0": "y0_total"}), {}, "no column 'y0'"),
    ],
)
def test_bad_requests_name_the_cause(visits, options, message):
    with pytest.raises(InputError, match=message):
        plain().validate(visits, **options)
