"""Reading treatments, adjustments, groups and covariates by place. Nothing here is sampled."""

import numpy as np
import pandas as pd
import pytest

from pmprog import Event, Feature, InputError, LogisticModel, Treatment
from pmprog.model.dosing import DOSE, EXPOSURE
from pmprog.results import publishing
from pmprog.results.description import describe_text
from tests.treated import FEATURES, Trial, medicated, multicentre

ARM, DRUG = Treatment("arm", "slowing", randomised=True), Treatment("drug", "both")
TRIAL, COHORT = Trial().visits(40, 0), medicated(40, 0)[0]
SITES = multicentre(40, 0, np.zeros((4, 3)))


def prepare(visits, features=FEATURES, **options):
    return LogisticModel(features, classic=True, **options).prepare(visits)


def changed(visits, name, value, row=8):
    return visits.assign(**{name: visits[name].mask(visits.index == row, value)})


def adjusted(formula):
    return FEATURES | {"y0": Feature(valid=(-1, 2), adjust=formula)}


@pytest.mark.parametrize(
    ("visits", "treatment", "message"),
    [
        (changed(TRIAL, "arm", 1 - TRIAL["arm"][8]), ARM, "'arm' changes within subject 's00001'"),
        (changed(TRIAL, "arm", np.nan), ARM, "'arm' is empty for subject 's00001' at time 0.25"),
        (changed(COHORT, "drug", -1), DRUG, "-1 for subject 's00001' at time 1.*negative"),
        (changed(COHORT, "drug", np.nan), DRUG, "'drug' is empty for subject 's00001' at time 1"),
        (COHORT.assign(drug=0), DRUG, "Nobody has the treatment 'drug'"),
        (COHORT.assign(drug=1), DRUG, "Everybody has the treatment 'drug'"),
        (COHORT.assign(drug=COHORT["TIME"] > 0), DRUG, "Everybody.*after their first visit"),
        (TRIAL.assign(arm=0), ARM, "Nobody has the treatment 'arm'"),
        (TRIAL.assign(arm=TRIAL["arm"] + 1), ARM, "Everybody.*control="),
        (TRIAL.assign(arm=TRIAL["arm"].map({0: "A", 1: "B"})), ARM, r"\['A', 'B'\].*control="),
        (TRIAL.drop(columns="arm"), ARM, "no column 'arm'"),
        (COHORT.assign(b=COHORT["drug"]), [DRUG, Treatment("b", "relief")], "'b' follows exactly"),
        (TRIAL, [ARM, ARM], "Two treatments have the column 'arm'"),
        (TRIAL, Treatment("y0", "relief"), "both a treatment and a feature"),
        (TRIAL, Treatment("arm", "relief", hazard=True), "needs event="),
        (TRIAL, "arm", "treatment must be of type Treatment"),
    ],
)
def test_a_bad_treatment_is_named(visits, treatment, message):
    with pytest.raises(InputError, match=message):
        prepare(visits, treatment=treatment)


def test_an_effect_must_be_chosen():
    with pytest.raises(InputError, match="slowing, relief, both; got 'cure'"):
        Treatment("arm", "cure")


@pytest.mark.parametrize(
    ("codes", "control"),
    [({0: "Placebo", 1: "drug"}, None), ({0: False, 1: True}, None), ({0: 2, 1: 1}, 2)],
)
def test_arms_can_be_written_in_any_way(codes, control):
    treatment = Treatment("arm", "slowing", True, control=control)
    cohort = prepare(TRIAL.assign(arm=TRIAL["arm"].map(codes)), treatment=treatment).cohort
    np.testing.assert_array_equal(cohort.columns[DOSE.format(0)], TRIAL["arm"] * (TRIAL.TIME > 0))
    np.testing.assert_allclose(cohort.columns[EXPOSURE.format(0)], TRIAL["arm"] * TRIAL["TIME"])


def test_a_dose_holds_since_the_visit_before_and_an_unmeasured_row_may_lack_one():
    visits = COHORT.assign(drug=300 * COHORT["drug"])
    visits.loc[:6, "drug"] = [150, 0, 300, 600, np.nan, 150, 0]
    visits.loc[4, list(FEATURES)] = np.nan
    spec, cohort, *_ = prepare(visits, treatment=DRUG)
    assert spec.regimens[0].usual_dose == 300
    np.testing.assert_allclose(cohort.columns[DOSE.format(0)][:7], [0.5, 0, 1, 2, 0.5, 0.5, 0])
    np.testing.assert_allclose(cohort.columns[EXPOSURE.format(0)][:7], [0, 0, 1, 3, 3.5, 4, 4])
    assert "drug: slowing and relief, not randomised, usual dose 300" in describe_text(
        spec, None, {}
    )


def test_relief_is_not_taken_for_a_feature_that_runs_the_wrong_way():
    visits = medicated(200, 0, relief=2.5, n_visits=3)[0]
    visits = visits[visits.groupby("ID")["drug"].transform("max") + (visits["ID"] < "s00010") > 0]
    with pytest.raises(InputError, match="clearly falls"):
        prepare(visits)
    assert prepare(visits, treatment=DRUG).spec.names == list(FEATURES)


@pytest.mark.parametrize(
    ("visits", "options", "message"),
    [
        (
            changed(SITES, "head", np.nan),
            {"features": adjusted("head")},
            "Adjustment 'head' is empty for subject 's00001' at time 3",
        ),
        (SITES.assign(head=1), {"features": adjusted("head")}, "adjustment of 'y0'.*'head' is 1"),
        (SITES, {"features": adjusted("y0")}, "adjusted for itself"),
        (SITES, {"covariates": "retest"}, r"changes within.*adjust=.*Treatment"),
        (changed(SITES, "site", "other"), {"groups": "site"}, "changes within subject 's00001'"),
        (SITES.assign(site="a"), {"groups": "site"}, "'a' for every subject"),
        (SITES.assign(site=SITES["ID"]), {"groups": "site"}, "different for every subject"),
        (SITES, {"covariates": {"pace": "head"}}, "timing, speed, pattern, hazard; got 'pace'"),
        (SITES, {"covariates": {"hazard": "head"}}, "need event="),
        (SITES, {"covariates": {"speed": 3}}, "must be a formula"),
    ],
)
def test_a_bad_adjustment_group_or_place_is_named(visits, options, message):
    with pytest.raises(InputError, match=message):
        prepare(visits, **options)


def test_an_adjustment_may_be_empty_where_its_feature_is():
    visits = changed(changed(SITES, "head", np.nan), "y0", np.nan)
    assert prepare(visits, adjusted("head")).spec.coords["adjustment"] == ["head"]


def test_each_place_has_only_its_own_covariates():
    visits = SITES.assign(EVENT_TIME=5.0, EVENT_BOOL=SITES["head"] % 2)
    places = {"speed": "head", "hazard": "site + head"}
    model = LogisticModel(FEATURES, covariates=places, event=Event(), classic=True)
    assert not {"tau_effect", "gammas"} & model.prior_table(visits).keys()
    covariates = model.prepare(visits).spec.covariates
    assert covariates.acts_on("speed").tolist() == [True, False, False, False]
    assert covariates.acts_on("hazard").all()


def test_an_empty_covariate_has_its_regression_on_the_others():
    rng = np.random.default_rng(0)
    a = rng.normal(size=40)
    own = pd.DataFrame({"a": a, "b": a + 0.5 * rng.normal(size=40)}, SITES["ID"].unique())
    own.iloc[:5, 1] = np.nan
    options = {"covariates": "a + b", "missing_covariates": "model"}
    spec, cohort, notes, _ = prepare(SITES.join(own, on="ID"), **options)
    line = np.polyfit(a[5:], own["b"][5:], 1)
    np.testing.assert_allclose(cohort.x[:5, 1] + own["b"].mean(), np.polyval(line, a[:5]))
    spread = spec.covariates.spreads(np.array([[False, True]]), 1)
    assert spread.ravel() == pytest.approx([0, np.std(own["b"][5:] - np.polyval(line, a[5:]))])
    assert "averaged over: 5" in describe_text(spec, cohort, notes)


FEW = {name: table["ID"] < "s00003" for name, table in {"trial": TRIAL, "sites": SITES}.items()}


@pytest.mark.parametrize(
    ("visits", "options", "part"),
    [
        (TRIAL.assign(arm=TRIAL["arm"].mask(FEW["trial"], 2)), {"treatment": ARM}, "'arm' = 2"),
        (SITES.assign(drug=FEW["sites"] * SITES["retest"]), {"treatment": DRUG}, "'drug'"),
        (SITES.assign(site=SITES["site"].mask(FEW["sites"], "a")), {"groups": "site"}, "= 'a'"),
        (
            SITES.assign(site=SITES["site"].mask(FEW["sites"], "a")),
            {"features": adjusted("site")},
            "for 'site = a'",
        ),
    ],
)
def test_what_rests_on_three_subjects_is_not_published(visits, options, part):
    assert f"{part} rests on 3 subject(s)" in publishing.refusal(*prepare(visits, **options)[:2])
