"""A user's own term, from its declaration to forecasts and files."""

import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit, logit

import pmprog
from pmprog import Feature, InputError, LinearModel, LogisticModel, Prior, Term
from pmprog.results import files
from tests.simulator import COUNT_PRECISION, Truth
from tests.terms import CEILING, EVERY_HOOK, PRACTICE, practised, with_retest

TRUTH, GAINS = Truth(("gaussian", "score", "gaussian")), np.array([0.4, 0.25, 0.0])
VISITS = practised(TRUTH, 200, GAINS)
NORMAL = Prior("Normal", mu=0, sigma=1)


def model(*terms, truth=TRUTH):
    return LogisticModel(truth.features, truth.n_sources, terms=list(terms), classic=True)


@pytest.fixture(scope="module")
def fit():
    return model(PRACTICE).fit(VISITS, seed=0, progress=False)


def assert_near(draws, truth, most_sd):
    assert (np.abs(draws.mean(0) - truth) < 3.5 * draws.std(0)).all()
    assert (draws.std(0) < most_sd).all()


def test_a_practice_effect_is_recovered(fit):
    assert fit.diagnostics.converged
    assert fit.idata["posterior"]["gain"].dims == ("chain", "draw", "feature")
    assert_near(fit.population.values["gain"], GAINS, 0.07)
    assert "gain[y0]" in fit.summary().index


def test_forecasts_take_its_column_from_times_or_else_the_last_value(fit, tmp_path):
    people = fit.personalize(VISITS[:7], seed=0)  # the second subject has had one visit
    times = people.ahead(1)
    first, again = (people.estimate_draws(times.assign(retest=x))[..., 0] for x in (0, 1))
    gain = people.population.values["gain"][:, [0]]
    np.testing.assert_allclose(logit(first) - logit(again), np.tile(gain, 2), atol=1e-9)
    kept = people.estimate_draws(times)[..., 0]
    np.testing.assert_array_equal(kept, np.c_[again[:, 0], first[:, 1]])
    times.assign(RETEST=0).to_csv(tmp_path / "times.csv", sep=";", index=False)
    np.testing.assert_array_equal(people.estimate_draws(tmp_path / "times.csv")[..., 0], first)
    with pytest.raises(InputError, match=r"'retest' is empty for subject 's00001'"):
        people.forecast(times.assign(retest=[1, None]))


def test_a_crossing_is_where_the_curve_is_at_the_threshold(fit):
    people = fit.personalize(VISITS[:6], seed=0, draws=1)
    times = pd.DataFrame({"ID": "s00000", "TIME": people.crossing("y0", 0.7)["median"].to_numpy()})
    assert people.estimate(times)["mean"][0] == pytest.approx(0.7)
    assert people.crossing("y0", 1.0)["median"].item() == np.inf


def test_a_simulated_cohort_has_the_column_and_the_effect(fit):
    visits = fit.simulate(300, seed=1, schedule=[0, 0.01, 1])
    assert (visits["retest"] == with_retest(visits)["retest"]).all()
    start, soon = (visits.groupby("ID").nth(i)["y0"].to_numpy() for i in (0, 1))
    assert np.mean(start - soon) > 0.03  # without practice it is 0, within 0.004


def test_it_runs_in_the_graph_a_comparison_a_trial_plan_and_the_report(fit, tmp_path):
    assert "gain" in model(PRACTICE).build_model(VISITS).named_vars
    table = pmprog.compare({"none": model(), "practice": model(PRACTICE)}, VISITS, 2, seed=0)
    assert table.index[0] == "practice"
    assert table.loc["none", "elpd_diff"] < -3 * table.loc["none", "elpd_diff_se"]
    assert pmprog.plan_trial(fit, "y0", 2).n > 0
    fit.report(tmp_path / "report.html")
    assert "retest = 0" in (page := (tmp_path / "report.html").read_text()) and "gain[y1]" in page
    with pytest.raises(InputError, match="'practice'"):
        fit.to_leaspy(tmp_path / "model.json")


@pytest.mark.parametrize("way", ["save", "publish"])
def test_a_file_takes_the_same_term_again_and_no_other(fit, way, tmp_path):
    getattr(fit, way)(path := tmp_path / "fit.nc")
    respelt = replace(PRACTICE, logit=lambda retest, gain, logit: -retest * gain + logit)
    forecasts = [
        (people := one.personalize(VISITS[:9], seed=0)).forecast(people.ahead(1))
        for one in (fit, pmprog.load(path, terms=[respelt]))
    ]
    pd.testing.assert_frame_equal(*forecasts, atol=1e-6)
    for terms, message in [
        ([], r"'practice'.*terms="),
        ([replace(PRACTICE, logit=lambda logit, gain, retest: logit + gain * retest)], "hooks"),
        ([replace(PRACTICE, features=["y0"])], "features"),
        ([PRACTICE, CEILING], "'ceiling'"),
    ]:
        with pytest.raises(InputError, match=message):
            pmprog.load(path, terms=terms)


def test_a_file_describes_its_terms_and_one_from_a_later_release_is_named(fit, tmp_path):
    fit.publish(path := tmp_path / "model.nc")
    groups, kind, settings = files.read_tree(path)
    described = {term["name"]: term for term in settings["terms"]}
    assert described["practice"]["parameters"]["gain"]["dims"] == ["feature"]
    assert "lambda" not in json.dumps(settings) and "tau" in described["clock"]["traits"]
    settings["terms"].append({"name": "novelty", "built_in": True})
    files.write_tree(path, groups, kind, settings)
    with pytest.raises(InputError, match=r"'novelty'.*Upgrade"):
        pmprog.load(path, terms=[PRACTICE])


def test_a_ceiling_and_a_subjects_own_noise_are_recovered():
    truth, rng = Truth(("gaussian",) * 2), np.random.default_rng(0)
    table, subjects = truth.cohort(200, 8, entry=(72, 5))
    unsteady = pd.Series(rng.normal(0, 0.5, 200), subjects.index)
    curves = expit(truth.logits(subjects.loc[table["ID"]], table["TIME"].to_numpy()))
    noise = 0.04 * np.exp(unsteady[table["ID"]].to_numpy())[:, None]
    table[truth.names] = curves * [0.7, 0.9] + noise * rng.standard_normal(curves.shape)
    own_noise = Term(
        "own noise",
        {"spread": Prior("HalfNormal", sigma=1)},
        shared=["spread"],
        traits={"unsteady": "spread"},
        noise=lambda noise, unsteady: noise * np.exp(unsteady),
    )
    fit = model(CEILING, own_noise, truth=truth).fit(table, seed=0, progress=False)
    assert fit.diagnostics.converged
    assert_near(fit.population.values["top"], [0.7, 0.9], 0.02)
    assert_near(fit.population.values["spread"], 0.5, 0.05)
    for people in (fit.subjects, fit.personalize(table, seed=0, draws=200)):
        assert np.corrcoef(people.summary()["unsteady"], unsteady)[0, 1] > 0.85
    assert (fit.subjects.crossing("y0", 0.8)["median"] == np.inf).all()


def test_every_hook_predicts_what_the_graph_does():
    truth = Truth(("student_t", "score", "ordinal"))
    table = with_retest(truth.cohort(20, 3)[0])
    with pytest.warns(pmprog.ConvergenceWarning):
        fit = model(*EVERY_HOOK, truth=truth).fit(table, seed=0, draws=5, max_rounds=1)
    graph = model(*EVERY_HOOK, truth=truth).build_model(table)
    draws = fit.idata["posterior"].to_dataset().isel(chain=0, draw=0)
    point = {rv: draws[rv.name].values for rv in graph.free_RVs}
    declared = graph["logit"].eval(point, mode="FAST_COMPILE", on_unused_input="ignore")
    people = fit.subjects
    for k in range(3):
        predicted = people.population.predict_visits(k, people.traits, people.cohort)
        np.testing.assert_allclose(predicted.logit[0], declared[:, k])


@pytest.mark.parametrize("direction", ["rises", "falls"])
def test_counts_are_recovered(direction):
    truth = Truth(("negative_binomial", "gaussian"), 0)
    table, sign = truth.cohort(200)[0], 1 if direction == "rises" else -1
    if direction == "falls":  # the same counts, with time running the other way
        table = table.assign(TIME=140 - table["TIME"], y1=1 - table["y1"])
    counts = Feature(direction=direction, family="negative_binomial", valid=(0, 1e20))
    fit = LogisticModel({"y0": counts, "y1": Feature()}, 0, classic=True).fit(
        table, seed=0, progress=False
    )
    assert fit.diagnostics.converged
    assert_near(fit.population.values["v0"][:, 0], truth.slope[0], 0.03)
    assert_near(
        np.log(fit.population.values["count_precision"][:, 0]), np.log(COUNT_PRECISION), 0.4
    )
    again = fit.subjects.forecast_draws(table)[..., 0]
    assert (again % 1 == 0).all() and again.min() == 0
    assert again.mean() == pytest.approx(table["y0"].mean(), rel=0.1)
    ahead = fit.subjects.estimate_draws(fit.subjects.ahead([1, 2]))[..., 0]
    assert (sign * (ahead[:, 1::2].values - ahead[:, ::2].values) > 0).mean() > 0.999
    with pytest.raises(InputError, match=r"2\.5 for subject 's00000'.*count"):
        fit.personalize(table[:1].assign(y0=2.5))


def test_a_hook_may_be_written_with_pymcs_functions():
    terms = [
        Term("t", {"a": NORMAL}, logit=lambda logit, a, f=f: logit + f(a))
        for f in (expit, pm.math.sigmoid)
    ]
    assert terms[0].probe() == terms[1].probe()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"logit": lambda logit, a, dose: logit}, "unknown argument 'dose'"),
        ({"logit": lambda logit, a, curve: logit}, "unknown argument 'curve'"),
        ({"logit": lambda logit, a: logit + np.floor(a)}, "lacks: floor"),
        ({"logit": lambda logit, a: logit + math.exp(a)}, "lacks.*NumPy"),
        ({"logit": lambda logit, a: logit if a > 0 else 0}, "lacks.*np.where"),
        ({"logit": lambda logit, a: logit + np.cumsum(a)}, "lacks: cumsum"),
        ({"logit": lambda logit, a: logit + a[0]}, "lacks"),
        ({"logit": lambda logit, a: logit + pm.math.floor(a)}, "lacks: floor"),
        ({"logit": lambda logit, a: None}, "lacks.*NoneType"),
        ({"logit": lambda logit: logit}, "no hook uses 'a'"),
        ({}, "changes nothing"),
        ({"logit": lambda logit, a: logit + a, "features": ["y9"]}, "'y9'"),
        (
            {"logit": lambda logit, a, dose: logit + a * dose, "columns": ["dose"]},
            "no column 'dose'",
        ),
        ({"logit": lambda logit, a, gap: logit + a * gap, "columns": ["gap"]}, "empty for.*s00001"),
        ({"logit": lambda logit, a, g: logit + a + g, "traits": {"g": NORMAL}}, "already has.*'g'"),
        ({"logit": lambda logit, a, b: logit + b, "traits": {"b": "a"}}, "positive parameter"),
        ({"noise": lambda noise, a: noise * np.exp(a)}, "bernoulli, a family with no noise"),
    ],
)
def test_a_faulty_term_is_named_with_the_cause_before_sampling(arguments, cause):
    truth = Truth(("gaussian", "bernoulli"))
    table = truth.cohort(20)[0].assign(gap=lambda t: np.where(t.index == 7, np.nan, 1))
    with pytest.raises(InputError, match=f"Term 'mine': .*{cause}"):
        model(Term("mine", {"a": NORMAL}, **arguments), truth=truth).prepare(table)


def test_a_hook_with_no_finite_value_is_named():
    term = Term("mine", {"a": NORMAL}, logit=lambda logit, a: logit + np.log(np.clip(a, max=-1)))
    with pytest.raises(InputError, match=r"no finite density.*'mine'"):
        model(term).fit(VISITS, progress=False)


@pytest.mark.parametrize("kind", [LogisticModel, LinearModel])
@pytest.mark.parametrize("name", ["metric", "model_with_sources"])
def test_overriding_the_curve_is_an_error(kind, name):
    mine = type("Mine", (kind,), {name: staticmethod(lambda **_: 1)})
    with pytest.raises(InputError, match=f"Mine overrides {name}.*Term"):
        mine(["y0"]).fit(VISITS)
    assert type("Plain", (kind,), {})(["y0"]).prepare(VISITS).spec.curve == kind.curve
