"""What goes in a paper: changes, curves by group, the cohort at entry and the methods."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import pmprog
from pmprog import InputError, LogisticModel, plots
from pmprog.report.effects import flat_features
from pmprog.report.findings import findings
from pmprog.results.change import make_up
from pmprog.results.description import describe
from pmprog.results.subgroups import covariate_values
from tests.model.test_extras_interfaces import fitted as six_terms
from tests.report import fits
from tests.simulator import Truth

TRUTH = Truth(("gaussian",), 0, xi_effect=0.7)
FEATURES = {"y0": pmprog.Feature(100, 50, valid=(0, 200), abnormal=70)}
MODEL = LogisticModel(FEATURES, covariates="group + noise", classic=True)


def cohort(n):
    return TRUTH.cohort(n)[0].assign(y0=lambda table: 100 - 50 * table["y0"])


VISITS = cohort(300)


@pytest.fixture(scope="module")
def fit():
    return fits.quick(MODEL, VISITS)


def test_change_is_the_simulated_truths_with_or_without_the_cohort(tmp_path):
    fit = MODEL.fit(cohort(600), seed=0, progress=False)
    rng = np.random.default_rng(0)
    people, entry = TRUTH.subjects(100_000, rng), rng.normal(67, 4, 100_000)
    before, after = (expit(TRUTH.logits(people, entry + t))[:, 0] for t in (0, 2))
    true = pd.Series(-50 * (after - before)).groupby(people["group"].to_numpy()).mean()
    fit.publish(tmp_path / "model.nc")
    for model in (fit, pmprog.load(tmp_path / "model.nc")):
        table, whole = model.change(2, "group", 0.99).loc["y0"], model.change(2, prob=0.99)
        assert true.between(table["lower"], table["upper"]).all()
        assert table["difference_lower"][1] < true[1] - true[0] < table["difference_upper"][1] < 0
        assert true[1] < whole["lower"].item() < true.mean() < whole["upper"].item() < true[0]
    assert fit.change(by="noise")["subjects"].between(195, 205).all()


def test_the_entry_table_is_that_of_the_first_rows(fit):
    table, first = fit.entry_table("group"), VISITS.groupby("ID").first()
    for column, rows in (("All", first), ("group 1", first[first["group"] == 1])):
        assert table.loc["Subjects", column] == str(len(rows))
        assert table.loc["y0, mean (SD)", column] == "{:.0f} ({:.0f})".format(
            *rows["y0"].agg(["mean", "std"])
        )
        assert table.loc["noise, mean (SD)", column].startswith(f"{rows['noise'].mean():.0f}")
    assert table.loc["group 1, n (%)", "All"].startswith(f"{first['group'].sum():.0f} (")


def test_few_subjects_are_withheld_and_cannot_be_worked_out(fit):
    data, group = fit.idata.to_dict(), fit.cohort.x[:, 0] > 0
    values = fit.cohort.y.copy()
    values[fit.cohort.bounds[np.flatnonzero(group)[3:]]] = np.nan
    data["/constant_data"] = data["/constant_data"].assign(value=(("visit", "feature"), values))
    table = pmprog.Fit(fit.spec, data, fit.diagnostics).entry_table("group")
    assert (table.filter(like="y0", axis=0).iloc[:, 1:] == "withheld").all(axis=None)


@pytest.mark.parametrize(
    "formula", ["sex * noise", "C(sex, contr.sum()) + noise", "noise + I(noise**2) + sex"]
)
def test_covariates_are_read_back_under_any_coding(formula):
    visits = VISITS.assign(sex=np.array(["F: a", "M", "X"])[VISITS["ID"].factorize()[0] % 3])
    features = {"y0": pmprog.Feature(direction="falls")}
    spec, cohort, *_ = LogisticModel(features, covariates=formula, classic=True).prepare(visits)
    first = visits.groupby("ID").first()
    assert covariate_values(spec, cohort.x, "sex").tolist() == first["sex"].tolist()
    np.testing.assert_allclose(covariate_values(spec, cohort.x, "noise"), first["noise"])


def test_the_report_and_the_curves_by_group_agree_with_contrast(fit, page):
    gap = fit.contrast({"group": 1}, {"group": 0}, "y0").loc["crossing_difference", "median"]
    lines = plots.curves(fit, by="group", ax=Figure().subplots()).lines
    assert [line.get_label() for line in lines] == ["group 0", "group 1"]
    times = [np.interp(-70, -line.get_ydata(), line.get_xdata()) for line in lines]
    assert times[1] - times[0] == pytest.approx(gap, abs=0.15)
    text = page(fit.report)
    assert re.search(rf"group 1 against 0: [a-z ]*y0 reaches 70\D+{-gap:.1f} [a-z ]+ earlier", text)
    change = f"{fit.change()['median'].item():.1f}"
    assert text.index("Change in") < text.index(change) < text.index("tau_effect")


def test_names_in_a_legend_stay_text(awkward):
    ax = plots.curves(awkward, "noise", by="site", ax=Figure().subplots())
    ax.figure.draw_without_rendering()  # raises if a name is parsed as math
    assert "site $south^$" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_methods_state_what_was_fitted(fit):
    text = fit.methods()
    for phrase in (
        "1,800 visits of 300 subjects",
        "y0 (100 to 50; normal)",
        "group + noise",
        "xi_std ~ LogNormal(mu=-0.6931, sigma=0.7)",
        "2 chain(s) of 50 draws",
        "DID NOT CONVERGE",
        f"pmprog {pmprog.__version__}",
        f"NumPy {np.__version__}",
    ):
        assert phrase in text
    for phrase in ("drifted", "level at entry (slope_on_level)"):
        assert phrase not in text and phrase in six_terms().methods()


def test_what_a_change_is_made_of_matches_a_simulated_cohort():
    fit = six_terms()
    one = fit.population.take(np.array([0]))
    fit = fits.altered(fit, **{name: x[0] for name, x in one.values.items()})
    fit = fits.altered(fit, first_visit=np.zeros(3))  # it is part of the drift's term
    still = fits.altered(fit, drift_std=np.full(3, 1e-9))
    wide = fits.altered(fit, drift_std=np.full(3, 0.3))

    def variance(model):
        visits = model.simulate(4000, 0, schedule=[0, 2])
        by_subject = visits.groupby("ID")["y2"]
        return (by_subject.last() - by_subject.first())[by_subject.size() == 2].var()

    assert make_up(still.population, 2)[2].drift < 1e-6
    expected = 1 - variance(still) / variance(wide)
    assert make_up(wide.population, 2)[2].drift == pytest.approx(expected, abs=0.07)
    for spread, share in ((1e-9, 0.0), (1e3, 0.5)):
        slopes = fits.altered(
            still,
            own_slopes_std=np.full(3, spread),
            slope_effect=np.zeros((1, 3)),
            slope_entry=np.zeros(3),
            slope_on_level=np.zeros(3),
        )
        assert make_up(slopes.population, 2)[0].not_worse == pytest.approx(share, abs=0.02)
    line = findings(wide, describe(wide.spec, wide.cohort, {}))["What a change is made of"][2]
    assert re.fullmatch(r"y2: .*\d+% is drift.*\d+% of subjects are stable or improve\.", line)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.change(0), "horizon"),
        (lambda fit: fit.change(by="sex"), "must be a covariate"),
        (lambda fit: fit.entry_table(["group"]), "must be a covariate"),
        (lambda fit: plots.curves(fit, by="sex"), "must be a covariate"),
    ],
)
def test_bad_requests_name_the_cause(fit, call, message):
    with pytest.raises(InputError, match=message):
        call(fit)


def test_a_feature_that_improves_shows_no_clear_progression():
    fit = six_terms()
    assert "y0" not in flat_features(fit.population)
    v0 = fit.population.values["v0"].mean(0) * [1e-9, 1, 1]
    improving = fits.altered(fit, v0=v0)
    assert improving.change().loc["y0", "upper"] < 0 and "y0" in flat_features(improving.population)
