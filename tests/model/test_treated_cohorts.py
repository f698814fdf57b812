"""Fits of simulated trials, treated cohorts and sites find the truth, and carry it everywhere."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logit

import pmprog
from pmprog import Feature, InputError, LogisticModel, Treatment, plan_trial
from pmprog.cli import main
from pmprog.model.dosing import Dosing
from pmprog.studies.trial import simulation
from pmprog.studies.trial.recruitment import with_planned_treatment
from tests import treated
from tests.treated import FEATURES, FOR_TRIALS, NAMES, Trial, medicated, multicentre

pytestmark = pytest.mark.filterwarnings("ignore::pmprog.errors.ConvergenceWarning")
TRIAL = Trial(ratio=0.6, practice=0.15)
QUICKLY = {"seed": 0, "cores": 1, "progress": False, "max_rounds": 1, "draws": 250}
OFFSETS = np.array([[0.4, 0, -0.3], [-0.4, 0.3, 0], [0, -0.3, 0.3]])


def covers(table, truth):
    """Within twice the 95% interval's reach, which is about four standard errors."""
    return np.all(np.abs(table["median"] - truth) < table["upper"] - table["lower"])


@pytest.fixture(scope="module")
def visits():
    table = TRIAL.visits(400, 0)
    return table.assign(arm=table["arm"].map({0: "placebo", 1: "drug"}))


@pytest.fixture(scope="module")
def trial(visits):
    model = LogisticModel(FEATURES, treatment=Treatment("arm", "slowing", True), **FOR_TRIALS)
    return model.fit(visits, **QUICKLY)


def test_a_trials_effect_is_found_under_a_practice_effect(trial):
    table = trial.treatment_effect(1.5)
    assert list(table) == ["median", "lower", "upper"]
    assert list(table.index) == ["speed_ratio", "time_saved", *(f"difference[{x}]" for x in NAMES)]
    assert covers(table, [0.6, 0.6, *TRIAL.difference(1.5)])
    assert table["upper"]["speed_ratio"] < 1 and (table["upper"][2:] < 0).all()


def test_the_arms_differ_only_after_entry_and_by_the_estimated_effect(trial):
    people = trial.subjects
    times = pd.DataFrame({"ID": people.ids.repeat(2), "TIME": [0, 1.5] * len(people)})
    on, off = (people.estimate_draws(times.assign(arm=arm)) for arm in ("drug", "placebo"))
    assert (on == off)[:, ::2].all()
    difference = (on - off)[:, 1::2].mean("row").median("draw")
    np.testing.assert_allclose(difference, trial.treatment_effect(1.5)["median"][2:], rtol=0.01)
    np.testing.assert_allclose(people.untreated().estimate_draws(times), off)
    with pytest.raises(InputError, match="'other' for subject 's00000'"):
        people.forecast(times.assign(arm="other"))


def test_the_observed_arms_are_an_ordinary_ancova(trial, visits):
    means, ancova = trial.observed_arms(1.5)
    expected = visits.groupby(["arm", "TIME"])["y1"].mean()
    assert means["mean"]["y1", "drug", 1.5] == pytest.approx(expected["drug", 1.5])
    wide = visits.pivot(index=["ID", "arm"], columns="TIME", values="y1").dropna().reset_index()
    arm, last = (  # the partial regression, given the baseline
        x - np.polyval(np.polyfit(wide[0], x, 1), wide[0])
        for x in (1.0 * (wide["arm"] == "drug"), wide[1.5])
    )
    line, n, row = stats.linregress(arm, last), len(wide), ancova.loc[("y1", "drug")]
    reach = stats.t.ppf(0.975, n - 3) * line.stderr * np.sqrt((n - 2) / (n - 3))
    assert row[["difference", "upper", "n"]].tolist() == pytest.approx(
        [line.slope, line.slope + reach, n]
    )


def test_files_and_commands_keep_the_treatment(trial, visits, tmp_path, capsys):
    trial.save(tmp_path / "fit.nc")
    trial.publish(model := tmp_path / "model.nc")
    expected = trial.treatment_effect(1.5)
    pd.testing.assert_frame_equal(pmprog.load(tmp_path / "fit.nc").treatment_effect(1.5), expected)

    def run(line):
        assert main(line.split()) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    np.testing.assert_allclose(
        run(f"effect {model} --horizon 1.5")["median"], expected["median"], 0.05
    )
    visits.head(1).to_csv(patient := tmp_path / "patient.csv", index=False)
    line = f"forecast {model} {patient} --horizon 1.5 --seed 0 --set arm="
    gain = run(line + "drug")["mean"] - run(line + "placebo")["mean"]
    np.testing.assert_allclose(gain, expected["median"][2:], 0.4)


def test_a_simulated_trial_has_the_fitted_effect(trial):
    table = trial.simulate(8000, 0, schedule=[0, 1.5])
    change = table.groupby(["arm", "TIME"])[NAMES].mean().groupby("arm").diff().dropna()
    assert covers(trial.treatment_effect(1.5)[2:], -change.diff().iloc[1].to_numpy())


def test_a_planned_treatment_acts_as_the_fitted_one_does(trial):
    fitted, people = (
        trial.population.take(slice(1)),
        trial.subjects.traits.take(slice(20), slice(1)),
    )
    planned = with_planned_treatment(fitted, 1 - fitted.speed_ratio[0, 0])
    for dose in (0, 1):
        a, b = (
            population.predict(0, replace(people, dosing=Dosing.steady(people.entry, x)), 1.2).curve
            for population, x in ((fitted, np.array([dose])), (planned, np.array([0, dose])))
        )
        np.testing.assert_allclose(a, b)


def test_pooling_features_plans_a_smaller_trial(trial, monkeypatch):
    monkeypatch.setattr(simulation, "_DRAWS", (4, 4))
    options = {"duration": 1.5, "slowing": 0.3}
    one, mean = (plan_trial(trial, x, **options) for x in ("y0", NAMES))
    scored = plan_trial(trial, "y0", prognostic=True, **options)
    pooled = plan_trial(trial, "y0", analysis="progression", **options)
    assert pooled.n < mean.n < scored.n < one.n
    # The textbook size for the mean of the features, in a trial of the simulator's own.
    table = Trial().visits(20_000, 1).assign(mean=lambda x: x[NAMES].mean(axis=1))
    wide = table.pivot(index=["ID", "arm"], columns="TIME", values="mean").dropna().reset_index()
    x = np.c_[wide[["arm", 0]], np.ones(len(wide))]
    (effect, *_), (squares,), *_ = np.linalg.lstsq(x, wide[1.5])
    assert mean.n == pytest.approx(4 * 2.8**2 * squares / len(x) / effect**2, rel=0.3)
    with pytest.raises(InputError, match="would cancel"):
        plan_trial(trial, {"y0": 1, "y1": -1}, 1.5)


def test_relief_after_a_poor_score_is_not_slowing():
    visits, crossing = medicated(200, 0)
    model = LogisticModel(FEATURES, treatment=Treatment("drug", "both"), **FOR_TRIALS)
    fit = model.fit(visits, **QUICKLY)
    effect, found = fit.treatment_effect(2), fit.subjects.crossing("y0", 0.6)
    assert covers(effect.loc["speed_ratio"], 1) and effect["lower"]["speed_ratio"] > 0.85
    assert covers(fit.summary().filter(like="relief", axis=0), 0.7)
    assert crossing.between(found["lower"], found["upper"]).mean() > 0.82  # 90%, less 4 errors
    assert "'drug' was not randomised" in effect.attrs["assumptions"][0]


@pytest.fixture(scope="module")
def clinics():
    """`marker` has no effect, and a quarter of the subjects lack it."""
    marker = np.where(np.arange(240) % 4, np.random.default_rng(0).normal(size=240), np.nan)
    return multicentre(240, 0, OFFSETS).assign(marker=marker.repeat(5))


@pytest.fixture(scope="module")
def sites(clinics):
    adjust = {"y0": "head", "y1": "retest", "y2": None}
    features = {name: Feature(valid=(-1, 2), adjust=x) for name, x in adjust.items()}
    model = LogisticModel(
        features,
        covariates={"speed": "marker"},
        missing_covariates="model",
        groups="site",
        **FOR_TRIALS,
    )
    return model.fit(clinics, **QUICKLY)


def test_head_size_practice_and_sites_are_recovered(sites):
    summary = sites.summary()
    assert covers(
        summary.filter(like="adjust_effect", axis=0), [treated.HEAD_SIZE, treated.PRACTICE]
    )
    assert covers(summary.filter(like="group_offset", axis=0), OFFSETS.ravel())
    assert covers(summary.loc["xi_effect[marker]"], 0) and len(sites.subjects) == 240
    assert sites.ordering({"y0": 0.5}).attrs["course"].endswith("retest = 0")


def test_a_forecast_takes_adjustments_and_keeps_the_last_of_the_others(sites):
    times = sites.subjects.ahead(1).head(1)
    kept, fresh = (
        logit(sites.subjects.estimate_draws(x)[:, 0]) for x in (times, times.assign(retest=0))
    )
    effect = sites.idata["posterior"]["adjust_effect"].sel(adjustment="retest", feature="y1")
    np.testing.assert_allclose((kept - fresh).mean("draw"), [0, effect.mean(), 0], atol=1e-9)


def test_a_new_site_has_the_spread_of_the_known_ones(sites, clinics, tmp_path):
    sites.publish(tmp_path / "model.nc")
    blank = clinics.head(1).assign(y0=np.nan, y1=np.nan, y2=np.nan)
    table = pd.concat([blank, blank.assign(ID="t", site="elsewhere")])
    with pytest.warns(UserWarning, match="such as 't', have a 'site' that the fit did not see"):
        people = pmprog.load(tmp_path / "model.nc").personalize(table, seed=0, draws=1000)
    draws, posterior = logit(people.estimate_draws(people.ahead(0))), sites.idata["posterior"]
    np.testing.assert_allclose(
        draws[:, 0].mean("draw") - draws[:, 1].mean("draw"), OFFSETS[0], atol=0.2
    )
    added = (draws[:, 1].var("draw") - draws[:, 0].var("draw")).mean()
    assert float(added) == pytest.approx(
        4 / 3 * float((posterior["group_std"] ** 2).mean()), abs=0.1
    )


def test_simulated_sites_have_their_offsets(sites):
    table = sites.simulate(3000, 0, schedule=[0, 1])
    assert (table["retest"] == table["ID"].duplicated()).all() and table["marker"].notna().all()
    assert table.groupby("site")["y1"].mean().rank().tolist() == [2, 3, 1]


def test_everything_works_with_the_six_terms():
    table = multicentre(30, 0, OFFSETS)
    table["arm"] = table.groupby("ID").ngroup() // 3 % 3
    features = {"y0": Feature(valid=(-1, 2), adjust="head"), "y1": FEATURES["y1"]}
    treatment = Treatment("arm", "both", randomised=True)
    model = LogisticModel(features, 0, treatment=treatment, groups="site", classic=False)
    fit = model.fit(table, **QUICKLY | {"draws": 30, "chains": 2})
    effect = fit.treatment_effect(2)
    assert list(effect.index[[0, 7]]) == ["speed_ratio[arm=1]", "difference[arm=2, y1]"]
    # With no relief and a clock that has stopped, the own slopes stop too.
    values = fit.population.values
    still = {"speed_ratio": 0 * values["speed_ratio"], "relief": 0 * values["relief"]}
    stopped = type(fit.population)(fit.spec, values | still)
    early, late = (stopped.predict(0, fit.subjects.traits, np.full(30, t)).curve for t in (1, 9))
    on_drug = table.groupby("ID")["arm"].first().to_numpy() > 0
    np.testing.assert_allclose(early[:, on_drug], late[:, on_drug])
    assert not np.allclose(early[:, ~on_drug], late[:, ~on_drug])
    assert np.isfinite(fit.subjects.forecast(fit.subjects.ahead(1))["mean"]).all()


def test_the_flags_say_what_the_arguments_do(tmp_path, capsys):
    table = multicentre(30, 0, OFFSETS)
    table["arm"] = np.where(table.groupby("ID").ngroup() % 2, "A", "B")
    table.assign(age=table["head"] % 50 + 40).to_csv(path := tmp_path / "visits.csv", index=False)
    line = f"check {path} --classic --feature y0=rises --adjust y0=head+retest --groups site "
    line += "--treatment arm=both,randomised,control=B --covariates-on speed=age"
    assert main([*line.split(), "--missing-covariates", "model"]) == 0
    printed = capsys.readouterr().out
    assert "Treatment arm: slowing and relief, randomised, A against B" in printed
    assert "Adjustments: y0 for head+retest" in printed and "Groups: 3 values of site" in printed
    assert "Covariates: age" in printed
