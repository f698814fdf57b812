from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmprog
from pmprog import Feature, InputError, compare
from pmprog.studies.scoring import cell_scores, forecast_scores
from tests.results import fits
from tests.simulator import Truth

LinearModel = partial(pmprog.LinearModel, classic=True)
LogisticModel = partial(pmprog.LogisticModel, classic=True)
VISITS = Truth(("gaussian",) * 3).cohort(50, 5, entry=(67, 7))[0]


def compared(models, visits=VISITS):
    return compare(models, visits, folds=2, seed=0, progress=False)


def test_the_true_number_of_sources_and_the_true_curve_come_first():
    table = compared(
        {
            "too few": LogisticModel(source_dimension=0),
            "linear": LinearModel(source_dimension=1),
            "true": LogisticModel(source_dimension=1),
        }
    )
    assert table.index[0] == "true" and table["preferred"].tolist() == [True, False, False]
    assert (table["elpd_diff"] < -2 * table["elpd_diff_se"])[1:].all()
    np.testing.assert_allclose(table["elpd_diff"], table["elpd"] - table.loc["true", "elpd"])
    assert table.loc["true", "coverage"] == pytest.approx(0.9, abs=0.06)


def test_feature_speeds_come_first_where_they_are_true_and_names_need_not_be_text():
    visits = Truth(("gaussian",) * 2, zeta_std=0.6).cohort(50)[0]
    table = compared({own: LogisticModel(feature_speeds=own) for own in (False, True)}, visits)
    assert table.index.tolist() == [True, False] and table["preferred"].tolist() == [True, False]


def test_densities_are_in_the_users_units_whatever_the_scale_of_the_model():
    def model(best, worst):
        return LinearModel({"y0": Feature(best, worst, valid=(-9, 9))})

    table = compared({"narrow": model(0, 1), "wide": model(0, 2)})
    assert table["elpd_diff"].min() > -0.05 * VISITS["y0"].count() * np.log(2)


def test_discrete_and_continuous_families_are_ranked_by_forecasts():
    visits = Truth(("score",), n_sources=0).cohort(100, 5)[0]
    models = {f: LogisticModel({"y0": Feature(0, 30, family=f)}) for f in ("gaussian", "score")}
    table = compared(models, visits)
    assert set(table["ranked_by"]) == {"crps"} and table.filter(like="elpd").isna().all(axis=None)
    assert table["crps"].is_monotonic_increasing
    np.testing.assert_allclose(table["crps_diff"], table["crps"] - table["crps"].min())


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([LogisticModel()], {}, "dict of unfitted models"),
        ({}, {}, "dict of unfitted models"),
        ({"a": LogisticModel(["y0"]), "b": LogisticModel(["y1"])}, {}, "same features"),
        ({"a": LogisticModel()}, {"folds": 1}, "folds"),
        ({"a": LogisticModel()}, {"folds": 51}, "folds"),
        ({"a": LogisticModel()}, {"prob": 90}, "prob"),
    ],
)
def test_what_cannot_be_compared_is_refused(models, options, message):
    with pytest.raises(InputError, match=message):
        compare(models, VISITS, **options)


def test_models_that_only_forecasts_could_rank_are_refused_before_any_fit(monkeypatch):
    monkeypatch.setattr(pmprog.LogisticModel, "fit", lambda *_, **__: pytest.fail("It sampled."))
    models = {f: LogisticModel({"y0": Feature(0, 30, family=f)}) for f in ("score", "gaussian")}
    with pytest.raises(InputError, match="nobody has two visits"):
        compare(models, Truth(("score",), 0).cohort(30, 1)[0])


def test_scores_of_a_normal_forecast_match_their_closed_forms():
    y = np.array([-2.0, 0.0, 0.7, 1.7])
    draws = np.tile(stats.norm.ppf(np.arange(0.5, 4000) / 4000)[::-1, None], 4)
    crps = y * (2 * stats.norm.cdf(y) - 1) + 2 * stats.norm.pdf(y) - np.pi**-0.5
    expected = {"error": abs(y), "crps": crps, "coverage": [0, 1, 1, 0], "below": stats.norm.cdf(y)}
    scores = cell_scores(draws, y, 0.9)
    for name, values in expected.items():
        np.testing.assert_allclose(scores[name], values, atol=1e-3)


def test_coverage_of_a_calibrated_discrete_forecast_is_exact():
    draws = np.tile(np.repeat([0.0, 1, 2], [20, 70, 10])[:, None], 3)
    scores = cell_scores(draws, np.arange(3.0), 0.9)
    np.testing.assert_allclose(scores["ties"], [0.2, 0.7, 0.1])
    np.testing.assert_allclose(scores["coverage"], [0.75, 1, 0.5])


def test_only_later_visits_are_scored_and_events_stay_hidden():
    visits = fits.full_cohort()[1][:20]
    usual, altered = (
        forecast_scores(fits.full(), table, np.random.default_rng(0), draws=50)
        for table in (visits, visits.assign(EVENT_TIME=visits["EVENT_TIME"] + 5, EVENT_BOOL=1))
    )
    pd.testing.assert_frame_equal(usual, altered)
    later = pd.concat(rows[(len(rows) + 1) // 2 :] for _, rows in visits.groupby("ID"))
    assert set(usual["TIME"]) == set(later["TIME"])
    assert len(usual) == later[fits.NAMES].count().sum()
