"""Trial planning, on simulated data and on models with known parameters."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import pmprog
from pmprog import InputError, plan_trial
from pmprog.data.outcomes import OPEN, Outcome
from pmprog.example import example_population
from pmprog.model.spec import Spec
from pmprog.model.timing import Timing
from pmprog.results.arrival import regress_entry
from pmprog.results.population import Population
from pmprog.studies.trial import simulation
from pmprog.studies.trial.observed import observed_change
from pmprog.studies.trial.recruitment import Clinic
from tests.calibration.trial import check_power, known_fit
from tests.outside import outside

ENTRY = {"MMSE": (20, 27)}
LINE = Outcome("y", linear=True, accepted=OPEN, valid=OPEN)


@pytest.fixture
def brief(monkeypatch):
    """Fewer simulated candidates, where precision is not what is tested."""
    monkeypatch.setattr(simulation, "_DRAWS", (10, 20))


@pytest.fixture(scope="module")
def fit():
    model = pmprog.LogisticModel(covariates="carrier", classic=True)
    return model.fit(pmprog.example_cohort(), seed=0, progress=False)


@pytest.fixture(scope="module")
def plan(fit):
    return plan_trial(fit, "MMSE", 2, entry=ENTRY, dropout=0.2, enrichment=0.35)


def single(outcome=LINE, unit=1.0, entry_sd=5.0, n_subtypes=1, **changes):
    """One feature. By default it rises by 0.1 in a `unit` of time, for everyone."""
    timing = Timing(70 * unit, 5 * unit, 70 * unit, entry_sd * unit, visits=5, gap=unit)
    values = {"tau_mean": 70 * unit, "tau_std": 4 * unit, "xi_std": 1e-9, "g": [1.0]}
    values |= {"v0": [0.1 / unit], "noise_std": [0.2]} | changes
    spec = Spec("logistic", (outcome,), 0, timing, n_subtypes=n_subtypes)
    return known_fit(Population(spec, {name: np.array([value]) for name, value in values.items()}))


@pytest.mark.slow
def test_simulated_trials_have_the_planned_power_and_level():
    scenario = "FDG, deaths, 2:1, screening value as baseline"
    table = check_power(scenario, 1500, 25_000, np.random.default_rng(0))
    assert table["power"].to_numpy() == pytest.approx(0.9, abs=0.03)
    assert table["no effect"].to_numpy() == pytest.approx(0.05, abs=0.02)
    assert table["screened"].to_numpy() == pytest.approx(table["needed"], rel=0.08)


def test_size_matches_the_textbook_ancova_formula():
    between, noise = 0.1**2 * (4**2 + 5**2), 0.2**2
    residual = (between + noise) * (1 - (between / (between + noise)) ** 2)
    completers = 4 * stats.norm.ppf([0.975, 0.8]).sum() ** 2 * residual / (0.25 * 0.1 * 2) ** 2
    plan = plan_trial(single(), "y", 2, dropout=0.2)
    assert plan.n == pytest.approx(completers / 0.8, rel=0.015)
    assert plan.screened == plan.n
    assert plan.tradeoff["n"].to_numpy() == pytest.approx(plan.n, rel=0.15)
    assert plan.power(plan.n).loc[1.0, "mean"] == pytest.approx(0.8, abs=0.002)


def test_enrichment_cannot_see_a_speed_that_screening_does_not_show(brief):
    fit = single(xi_std=0.5, noise_std=[50.0])
    change = plan_trial(fit, "y", 2, slowing=1).tradeoff["effect"]
    assert change.to_numpy() == pytest.approx(-0.2 * np.exp(0.5**2 / 2), rel=0.04)


def test_selection_on_a_noisy_value_regresses_to_the_mean(brief):
    between, noise = 0.1**2 * (4**2 + 5**2), 0.2**2
    excess = noise / np.sqrt(between + noise) * 2 * stats.norm.pdf(0)  # of the worse half's noise
    for rebaseline, expected in ((True, 0.2), (False, 0.2 - excess)):
        plan = plan_trial(single(), "y", 2, entry={"y": (1, None)}, rebaseline=rebaseline)
        assert plan.summary().loc[1.0, "placebo_mean"] == pytest.approx(expected, abs=0.005)
        assert plan.screened == pytest.approx(2 * plan.n, rel=0.02)


def test_repeated_measures_gain_only_from_those_who_leave(brief):
    ancova, mmrm, ancova_lost, mmrm_lost = (
        plan_trial(single(xi_std=0.5), "y", 3, analysis=analysis, dropout=dropout).n
        for dropout in (0, 0.5)
        for analysis in ("ancova", "mmrm")
    )
    assert mmrm == pytest.approx(ancova, rel=0.03)
    assert ancova < mmrm_lost < 0.93 * ancova_lost


def test_days_give_the_same_plan_as_years(brief):
    years, days = (
        plan_trial(single(unit=unit, xi_std=0.5), "y", 2 * unit, analysis="mmrm", enrichment=0.5)
        for unit in (1, 365.25)
    )
    pd.testing.assert_frame_equal(years.tradeoff, days.tradeoff, rtol=1e-3)


@pytest.mark.parametrize(
    ("outcome", "own"),
    [
        (Outcome("y", family="student_t"), {"dof": [4.0]}),
        (Outcome("y", limits=(0.3, 0.7)), {}),
        (Outcome("y", 30, -30, family="score", steps=30, valid=(0, 30)), {"precision": [40.0]}),
        (Outcome("y", 0, 2, family="ordinal", steps=2, valid=(0, 2)), {"cutpoints": [[-1.0, 1.0]]}),
        (Outcome("y", family="bernoulli", steps=1), {}),
        (LINE, {"subtype_share": [0.7, 0.3], "subtype_xi": [-0.3, 0.7], "subtype_tau": [3, -7.0]}),
    ],
)
def test_every_family_agrees_with_a_simulated_cohort(outcome, own, brief):
    fit = single(outcome, n_subtypes=1 + ("subtype_share" in own), xi_std=0.4, **own)
    row = plan_trial(fit, "y", 3, slowing=1).summary().loc[1.0]
    values = fit.simulate(20_000, seed=0, schedule=[0, 3])["y"].to_numpy()
    change = values[1::2] - values[::2]
    assert row["placebo_mean"] == pytest.approx(change.mean(), abs=0.03 * change.std())
    assert -row["effect"] == pytest.approx(change.mean(), abs=0.03 * change.std())
    assert row["placebo_sd"] == pytest.approx(change.std(), rel=0.03)


def test_tied_forecasts_are_enrolled_together(brief):
    fit = single(Outcome("y", family="bernoulli", steps=1), entry_sd=0.0)
    plan = plan_trial(fit, "y", 3, enrichment=0.1)
    assert plan.screened == pytest.approx(2 * plan.n, rel=0.03)
    assert re.search(r"with\sties,\s(49|50|51)%", repr(plan))


def test_the_interval_is_the_posteriors_and_not_simulation_noise():
    truth = single().population
    for spread, tolerance in ((0.0, 0.08), (0.1, 0.05)):
        values = truth.resized(200).values
        values["v0"] = 0.1 * np.exp(spread * stats.norm.ppf((np.arange(200)[:, None] + 0.5) / 200))
        fit = known_fit(Population(truth.spec, values))
        row = plan_trial(fit, "y", 2).summary().loc[1.0]
        width = np.log(row["n_upper"] / row["n_lower"])
        assert width == pytest.approx(2 * 1.645 * 2 * spread, abs=tolerance)


def test_plan_from_a_fit_is_near_the_truth_and_matches_the_cohort(plan, brief):
    table = plan.summary()
    truth = plan_trial(known_fit(), "MMSE", 2, entry=ENTRY, dropout=0.2, enrichment=0.35).summary()
    assert list(table.index) == [1.0, 0.35]
    assert truth["n"].to_numpy() == pytest.approx(table["n"], rel=0.25)
    assert (table["n_lower"] < table["n"]).all() and (table["n"] < table["n_upper"]).all()
    assert (table["n_placebo"] + table["n_treated"] == table["n"]).all()
    assert plan.n < table.loc[1.0, "n_lower"] and plan.screened > table.loc[1.0, "screened"]
    model, seen = plan.placebo.to_numpy()
    assert (abs(model - seen)[::2] < 2.5 * seen[1::2]).all()


def test_screening_real_candidates_enrols_the_planned_share(plan):
    first = pmprog.example_cohort(1200, seed=1).groupby("ID").head(1).dropna()
    table = plan.screen(first)
    assert list(table["eligible"]) == list(first["MMSE"].between(20, 27))
    assert table.loc[table["eligible"], "enrol"].mean() == pytest.approx(0.35, abs=0.08)
    assert not table.loc[~table["eligible"], "enrol"].any()


def test_observed_change_runs_from_the_first_visit_to_the_nearest(fit, plan):
    rows = [("a", 70, 27), ("a", 71.2, 26), ("a", 72.1, 22), ("a", 72.5, 10)]
    rows += [("late", 70, 25), ("late", 73.5, 20), ("well", 70, 28), ("well", 72, 25)]
    rows += [("gap", 70, 20), ("gap", 71, 21), ("gap", 72, np.nan)]
    table = pd.DataFrame(rows, columns=["ID", "TIME", "MMSE"])
    visits = pmprog.read_visits(table.assign(FAQ=1, RAVLT=40, FDG=1.2, carrier=0))
    change, elapsed = observed_change(fit.spec, fit.spec.cohort(visits), plan.protocol)
    assert sorted(zip(change.round(6), elapsed.round(6), strict=True)) == [(-5, 2.1), (1, 1)]


def test_candidates_come_when_the_cohort_came(fit, plan):
    subjects, rng = fit.subjects, np.random.default_rng(0)
    shift = subjects.traits.tau.mean(0) - subjects.cohort.first_time
    cohort = replace(subjects.cohort, time=subjects.cohort.time + shift[subjects.cohort.subject])
    clinic = replace(Clinic.like(fit, rng), arrival=regress_entry(replace(subjects, cohort=cohort)))
    (people,) = clinic.screen(replace(plan.protocol, entry={}), 1, 2000, rng)
    link = np.corrcoef(people.seen["TIME"], people.traits.tau[0])[0, 1]
    assert link == pytest.approx(np.corrcoef(cohort.first_time, subjects.traits.tau[0])[0, 1], 0.05)


def test_entry_on_a_covariate_and_on_time(brief):
    plan = plan_trial(known_fit(), "MMSE", 2, entry={"carrier": 1, "TIME": (None, 71)})
    assert plan.n / plan.screened == pytest.approx(0.4 * 0.5, abs=0.01)


def test_it_prints_and_displays(plan):
    text = " ".join(repr(plan).split())
    for words in (f"Randomise {plan.n:,}", "ANCOVA", "alpha of 0.05", "1:1", "MMSE 20 to 27"):
        assert words in text
    assert "observed" in text and "simulated data" in text and "doubt" not in text
    assert plan._repr_html_().count("<table") == 2
    wrong = replace(plan, observed=plan.observed._replace(change=plan.observed.change - 3))
    assert "doubt" in repr(wrong)


def test_user_text_stays_text(brief):
    name = r"<b>$\cost$"
    plan, ax = plan_trial(single(replace(LINE, name=name)), name, 2), Figure().subplots()
    assert plan.plot(ax) is ax and "<b>" not in plan._repr_html_()
    ax.figure.draw_without_rendering()
    assert (ax.get_title(), ax.get_xlabel()) == (name, "Candidates screened")
    assert list(ax.lines[0].get_ydata()) == list(plan.tradeoff["n"])


def test_published_and_imported_models_have_nothing_observed(fit, plan, tmp_path, brief):
    fit.publish(tmp_path / "model.nc")
    again = plan_trial(pmprog.load(tmp_path / "model.nc"), "MMSE", 2, entry=ENTRY, dropout=0.2)
    assert again.placebo is None and "no cohort" in repr(again)
    assert again.n == pytest.approx(plan.summary().loc[1.0, "n"], rel=0.15)
    imported = pmprog.from_leaspy(outside("leaspy/models/alzheimer_fit.json"))
    table = plan_trial(imported, "MMSE", 2, enrichment=0.5).summary()
    assert (table["n_lower"] == table["n_upper"]).all() and table["n"].is_monotonic_decreasing


def test_the_seed_fixes_the_plan(brief):
    first, same, other = (plan_trial(single(), "y", 2, seed=seed).tradeoff for seed in (1, 1, 2))
    assert first.equals(same) and not first.equals(other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fit": example_population()}, "result of fit"),
        ({"outcome": "ADAS"}, "'ADAS' is not a feature"),
        ({"duration": 0}, "duration must be"),
        ({"duration": 7300}, "units of TIME"),
        ({"slowing": 25}, "slowing must be a fraction"),
        ({"dropout": 1}, "dropout must be a fraction"),
        ({"power": 80}, "power must be"),
        ({"alpha": 5}, "alpha must"),
        ({"allocation": "2:1"}, "allocation must"),
        ({"analysis": "t"}, "analysis must be one of"),
        ({"enrichment": 0}, "enrichment must"),
        ({"schedule": [6, 12]}, "from 0 to the duration"),
        ({"schedule": 4}, "schedule must be a list"),
        ({"schedule": np.linspace(0, 2, 50)}, "the limit is 24"),
        ({"screening": ["PET"]}, "'PET' is not a feature"),
        ({"entry": "MMSE > 20"}, "entry must be a dict"),
        ({"entry": {"age": (60, 80)}}, "can screen only on"),
        ({"entry": {"MMSE": (26, 20)}}, "lowest value first"),
        ({"entry": {"MMSE": [20]}}, r"\(lowest, highest\)"),
        ({"entry": {"MMSE": (20, np.nan)}}, "finite number"),
        ({"entry": {"MMSE": (0.6, 0.9)}}, "too few"),
        ({"seed": -1}, "seed must"),
    ],
)
def test_bad_input_is_named(options, message, brief):
    with pytest.raises(InputError, match=message):
        plan_trial(**{"fit": known_fit(), "outcome": "MMSE", "duration": 2} | options)
