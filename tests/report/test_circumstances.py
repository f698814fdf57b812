"""Checks, tables and pages of a model with a treatment, an adjustment, sites and labels."""

import base64
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import pmprog
from pmprog import Event, Feature, InputError, LogisticModel, Treatment, plots
from pmprog.report.findings import estimate, on_own_scale
from pmprog.report.treatment import treatments
from tests import treated
from tests.report.fits import MARKUP, quick

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SITE_OFFSET, RATER_OFFSET = 0.08, 0.1


def trial(n, seed, sites="ABC"):
    """Site B and the second rater read `y0` higher, and one subject in ten has no `sex`."""
    visits = treated.Trial(ratio=0.4, times=(0, 0.5, 1, 1.5)).visits(n, seed)
    rng, i = np.random.default_rng(seed), visits["ID"].factorize()[0]
    visits = visits.assign(
        arm=np.where(visits["arm"], MARKUP, "placebo"),
        site=np.array(list(sites))[i % len(sites)],
        rater=rng.integers(2, size=len(i)),
        sex=pd.Series(rng.choice(["F", "M"], n)[i]).mask(i % 10 == 0),
        end=(wait := rng.exponential(5, n)[i]).clip(max=1.6),
        status=1 * (wait < 1.6),
    )
    visits["y0"] += SITE_OFFSET * (visits["site"] == "B") + RATER_OFFSET * visits["rater"]
    return pmprog.read_visits(visits, time_label="Years in the trial")


def model(**options):
    y0 = Feature(valid=(-1, 2), adjust="rater", abnormal=0.6, label=f"Gait {MARKUP}", unit="m/s")
    settings = {
        "covariates": "sex",
        "missing_covariates": "model",
        "event": Event("end", "status", names="a fall"),
        "treatment": Treatment("arm", "slowing", randomised=True),
        "groups": "site",
    }
    return LogisticModel(treated.FEATURES | {"y0": y0}, 2, classic=True, **settings | options)


@pytest.fixture(scope="module")
def fit():
    return quick(model(), trial(150, 0))


def test_a_trials_report_opens_with_its_effects_in_the_users_words(fit, page, tmp_path):
    text, effect = page(fit.report), fit.treatment_effect(1.5)
    means, ancova = fit.observed_arms(1.5)
    opening = text[: text.index("Findings")]
    for phrase in (
        f"Speed ratio: {estimate(effect.loc['speed_ratio'], 1)}. The disease runs slower",
        f"Time saved: {estimate(effect.loc['time_saved'], 1, 'years')} out of 1.5",
        f"Gait {MARKUP} (m/s) {on_own_scale(effect.loc['difference[y0]'])} "
        + on_own_scale(ancova.loc["y0", MARKUP].rename({"difference": "median"})),
        f"(n = {means.loc[('y0', 'placebo', 1.5), 'n']})",
        "was randomised",
    ):
        assert phrase in opening
    found = re.search(r"With rater higher by 1, Gait.*? differs by ([\d.]+) m/s", text)
    assert float(found[1]) == pytest.approx(RATER_OFFSET, abs=0.02)
    source = (tmp_path / "page.html").read_text("utf-8")
    images = "".join(base64.b64decode(x).decode() for x in re.findall(r'base64,([^"]+)', source))
    assert all(x in images for x in ("m/s (higher", "Share free of a fall", "Years in the trial"))
    assert not re.search("<img src=x|Cause 1|units of time", source + images)
    for phrase in ("randomised arm (arm)", "adjusted for rater", "3 groups", "averaged over"):
        assert phrase in fit.methods()


def test_a_published_model_keeps_the_words_and_has_no_arms(fit, tmp_path):
    fit.publish(tmp_path / "model.nc")
    published = pmprog.load(tmp_path / "model.nc")
    spec = published.spec
    assert (spec.outcomes[0].unit, spec.causes.titles) == ("m/s", ["a fall"])
    assert spec.timing.meaning == "Years in the trial"
    assert treatments(published, 1).effects[0].table[0] == ["Feature", "Difference, by the model"]
    np.testing.assert_allclose(published.change()["median"], fit.change()["median"], atol=0.01)


def test_a_treatment_that_was_not_randomised_comes_with_its_assumptions(fit):
    (regimen,) = fit.spec.regimens
    regimen = replace(regimen, treatment=Treatment("arm", "slowing"))
    other = pmprog.Fit(replace(fit.spec, regimens=(regimen,)), fit.idata.to_dict(), None)
    found = treatments(other, 1)
    assert "effects only if" in found.assumptions[0] and not found.has_arms
    assert found.effects[0].title.endswith("(not randomised)")


def test_an_arm_of_few_subjects_is_withheld(fit):
    cohort, data = fit.cohort, fit.idata.to_dict()
    values, last = cohort.y.copy(), np.flatnonzero(cohort.time == 1.5)
    values[last[7:]] = np.nan
    data["/constant_data"] = data["/constant_data"].assign(value=(("visit", "feature"), values))
    few = pmprog.Fit(fit.spec, data, fit.diagnostics)
    row = treatments(few, 1.5).effects[0].table[1]
    assert row[2] == "too few subjects" and "withheld" in row[4:]
    assert min(len(x.get_xdata()) for x in plots.arms(few, "y0", ax=Figure().subplots()).lines) == 3


def test_change_is_untreated_unless_it_is_by_arm(fit):
    whole, by_arm = fit.change(1.5).loc["y1"], fit.change(1.5, "arm").loc["y1"]
    assert by_arm.loc[MARKUP, "upper"] < whole["lower"] < by_arm.loc["placebo", "median"]
    truth = treated.Trial(ratio=0.4).difference(1.5)[1]
    assert by_arm.loc[MARKUP, "difference"] == pytest.approx(truth, abs=0.025)


def test_tables_count_those_who_lack_a_covariate_apart(fit):
    first = trial(150, 0).groupby("ID").first()
    counts = first["sex"].fillna("not known").value_counts().to_dict()
    assert fit.change(by="sex").loc["y0", "subjects"].to_dict() == counts
    table = fit.entry_table("arm")
    assert table.loc["sex not known, n (%)", "All"] == "15 (10%)"
    assert table.loc["Subjects"].tolist() == ["150", "75", "75"]


def test_the_checks_allow_for_what_the_model_was_told(fit):
    assert fit.checks["passed"].all(), fit.checks.query("not passed").to_string()


def test_a_new_site_is_validated_and_recalibrated(fit):
    visits = trial(60, 1, "AZ")
    found = fit.validate(visits, 0.5, 0.9)
    assert found.forecasts["coverage"].mean() == pytest.approx(0.9, abs=0.07)
    assert found.events["subjects"].item() > 40 and "30 subject(s) have a site" in repr(found)
    ours = fit.recalibrate(trial(60, 2, "XBZ"), seed=0, draws=50, chains=1, max_rounds=1)
    offsets = ours.idata["posterior"]["group_offset"].sel(feature="y0").mean(("chain", "draw"))
    assert offsets.to_series().idxmax() == "B" and set(offsets["group"].values) == set("XBZ")


@pytest.mark.parametrize(
    ("options", "meaning", "unit"),
    [
        ({"time_label": "Months since diagnosis"}, "Months since diagnosis", "a month"),
        ({"time_label": "Time (cycles)"}, "Time (cycles)", "a cycle"),
        ({"time_label": "Duration", "time_unit": "months"}, "Duration (years)", "a year"),
        ({"time_label": "Duration"}, "Duration", "a unit of time"),
    ],
)
def test_a_label_of_time_gives_its_unit(options, meaning, unit):
    visits = pmprog.read_visits(treated.Trial().visits(30, 0), **options)
    timing = LogisticModel(treated.FEATURES, classic=True).prepare(visits).spec.timing
    assert (timing.meaning, timing.one_unit) == (meaning, unit)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Feature(label=3), "label must be some text"),
        (lambda x: pmprog.read_visits(x, time_unit="days", time_label="Days"), "read into years"),
        (lambda x: model(event=Event("end", "status", names=["a", "b"])).prepare(x), "not match"),
        (lambda x: model(event=Event("end", "status", names={2: "b"})).prepare(x), "not match"),
    ],
)
def test_words_that_do_not_fit_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(trial(60, 0))
