"""What users do with a model beyond the classic one: publish, export, simulate and report."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import pmprog
from pmprog import Event, InputError, LogisticModel
from pmprog.cli import options
from pmprog.cli.parser import parse
from pmprog.report.findings import findings
from pmprog.results import files
from pmprog.results.description import describe
from pmprog.results.publishing import published_spec, refusal
from pmprog.results.saved_terms import describe_terms
from tests.report.fits import altered, quick
from tests.results.fits import unjudged
from tests.simulator import Truth

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TRUTH = Truth(("gaussian", "score", "linear"), seed=1, hazards=[(-2.5, 0.1, 0.5)])


def cohort(late=None):
    """With `late`, everyone enters at 0 but for these subjects, by position."""
    visits = TRUTH.cohort(40, 5, empty=0.1)[0]
    visits["i"] = visits["ID"].factorize()[0]
    if late is not None:
        shift = visits["i"].map(late).fillna(0)
        for name in ("EVENT_TIME", "TIME"):
            visits[name] = visits[name] - visits.groupby("ID")["TIME"].transform("min") + shift
    return visits


def model(**given):
    return LogisticModel(TRUTH.features, 1, "group", Event(), **given)


@cache
def fitted(two_came_late=False):
    return unjudged(quick(model(), cohort({0: 3.37, 1: 4.81} if two_came_late else None)))


def forecast(fit, visits):
    people = fit.personalize(visits[visits["i"] < 4], seed=0, draws=50)
    return people.forecast(people.ahead([1, 3]))


@pytest.mark.parametrize("two_came_late", [False, True])
def test_saved_and_published_models_forecast_as_the_fit_does(two_came_late, tmp_path):
    fit, visits = fitted(two_came_late), cohort({0: 3.37, 1: 4.81} if two_came_late else None)
    fit.save(tmp_path / "fit.nc")
    fit.publish(tmp_path / "model.nc")
    saved, published = (pmprog.load(tmp_path / name) for name in ("fit.nc", "model.nc"))
    for loaded in (saved, published):
        pd.testing.assert_frame_equal(forecast(loaded, visits), forecast(fit, visits))
        pd.testing.assert_frame_equal(loaded.simulate(5, seed=0), fit.simulate(5, seed=0))
    times = fit.subjects.ahead(2)
    pd.testing.assert_frame_equal(saved.subjects.forecast(times), fit.subjects.forecast(times))
    groups = files.read_tree(tmp_path / "model.nc")[0]
    assert list(groups) == ["posterior"] and "subject" not in groups["posterior"].dims


def test_the_entry_times_of_two_who_came_late_are_in_no_summary_or_prior():
    spec, arrays, *_ = model().prepare(cohort({0: 3.37, 1: 4.81}))
    assert arrays.first_time.std() > 0.2 * spec.timing.spread
    assert not spec.entry_varies and refusal(spec, arrays) is None
    shared = published_spec(spec, arrays)
    timing, clock = shared.timing, describe_terms(shared)[0]["parameters"]
    assert (timing.entry_mean, timing.entry_sd, shared.centres["entry_sd"]) == (0, 0, 0)
    assert clock["tau_mean"]["prior"]["mu"] == 0


def test_an_effect_of_entry_is_held_to_the_rule_for_covariates():
    """Entry follows the covariate in all but two, who alone tell the two effects apart."""
    group = cohort().groupby("i")["group"].first()
    visits = cohort(5.0 * group + 2.0 * (group.index < 2))
    assert "time of entry' rests on 2 subject(s)" in refusal(*model().prepare(visits)[:2])
    assert refusal(*model(without=["entry"]).prepare(visits)[:2]) is None


def test_an_effect_on_a_slope_needs_five_subjects_who_have_one():
    visits = cohort()
    repeated = visits.groupby("i")["y0"].transform("count") > 1
    kept = visits.loc[repeated & (visits["group"] == 1), "i"].unique()[:2]
    first = visits["y0"].notna().groupby(visits["i"]).cumsum() == 1
    visits["y0"] = visits["y0"].where(first | (visits["group"] == 0) | visits["i"].isin(kept))
    assert "on the slope of 'y0' rests on 2" in refusal(*model().prepare(visits)[:2])
    assert refusal(*model(without=["own_slopes"]).prepare(visits)[:2]) is None


def test_leaspy_and_without_name_the_classic_model(tmp_path):
    with pytest.raises(InputError, match="Refit with classic=True"):
        fitted().to_leaspy(tmp_path / "model.json")
    with pytest.raises(InputError, match="nothing to leave out"):
        model(classic=True, without=["drift"])


@pytest.mark.parametrize("command", ["check", "fit", "compare"])
def test_the_flags_choose_the_terms(command, tmp_path):
    def chosen(*flags, config=None):
        out = ["--out", "results"] * (command == "fit")
        found = options.model(options.settle(parse([command, "v.csv", *out, *flags]), config))
        return found.classic, found.without

    flags = "--no-classic", "--without", "drift,shape", "--without", "entry"
    assert chosen(*flags) == (False, ("drift", "shape", "entry"))
    (config := tmp_path / "c.toml").write_text("classic = false")
    assert chosen(config=config) == (False, ())
    assert chosen("--classic", config=config) == (True, ())


def test_a_subjects_summary_gives_their_course_back():
    data = {name: node.to_dataset() for name, node in fitted().idata.children.items()}
    data["posterior"] = data["posterior"].isel(chain=[0], draw=[0])
    fit = pmprog.Fit(fitted().spec, data, fitted().diagnostics)
    table = fit.subjects.summary().join(cohort().groupby("ID")["group"].first()).reset_index()
    times = fit.subjects.ahead(3).head(6)
    expected = fit.subjects.estimate(times)["median"]
    assert np.allclose(fit.subjects_from(table).estimate(times)["median"], expected)
    plain = fit.subjects_from(table[["ID", "tau", "xi", "sources_0", "group"]]).summary()
    assert (plain["entry_time"] == fit.spec.timing.entry_mean).all()
    assert not plain.filter(regex="scatter|own_slopes").to_numpy().any()


def test_simulated_subjects_come_with_their_entry():
    visits, truth = fitted().simulate(20, seed=0, truth=True)
    assert np.allclose(visits.groupby("ID")["TIME"].min(), truth["entry_time"])


def test_a_contrast_survives_draws_in_which_a_group_improves():
    fit = fitted()
    effect = fit.idata["posterior"]["slope_effect"].values.copy()
    effect[0, :2] = -10
    data = {name: node.to_dataset() for name, node in fit.idata.children.items()}
    data["posterior"]["slope_effect"] = data["posterior"]["slope_effect"].copy(data=effect)
    found = pmprog.Fit(fit.spec, data, fit.diagnostics).contrast(
        {"group": 1}, {"group": 0}, "y0", 0.5, prob=0.8
    )
    assert np.isfinite(found[["median", "lower", "upper"]].to_numpy()).all()
    with pytest.raises(InputError, match="never reached: the course does not worsen"):
        altered(fit, slope_effect=np.full((1, 3), -10.0)).contrast({"group": 1}, {}, "y0", 0.9)


def test_no_trial_is_planned_on_an_outcome_that_improves():
    fit = altered(fitted(), v0=np.full(3, 1e-4))
    with pytest.raises(InputError, match="do not worsen in 'y2'"):
        pmprog.plan_trial(fit, "y2", 2, screening=["y2"])


def test_the_report_says_what_the_terms_found(tmp_path):
    fit = altered(fitted(), tau_entry=1.0, stage_xi_correlation=0.5)
    lines = findings(fit, describe(fit.spec, fit.cohort, fit.notes))
    assert "enter 5 units of time later: 5.0 units of time later" in lines["Time of entry"][0]
    assert "further along progress faster" in lines["Stage, drift and noise"][0]
    fit.report(path := tmp_path / "report.html")
    assert "own_slopes, drift" in path.read_text() and "as a covariate" not in path.read_text()


def test_drift_flattens_the_mean_of_a_score():
    def mean(drift_std):
        population = altered(fitted(), drift_std=np.full(3, drift_std)).population.resized(4000)
        typical = population.typical()
        later = replace(typical, entry=typical.entry - 10)
        predicted = population.predict(1, later, typical.entry)
        return predicted.drifted_curve(np.random.default_rng(0)).mean(), predicted.curve.mean()

    (still, curve), (wandering, _) = mean(1e-9), mean(1.5)
    assert still == pytest.approx(curve) and curve + 1 < wandering < 15
