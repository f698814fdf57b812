import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pmprog import (
    Feature,
    InputError,
    LinearModel,
    LogisticModel,
    SharedSpeedLogisticModel,
    example_cohort,
    read_visits,
)
from tests.data.small import SUBJECT, VISIT, changed, prepare, table

POINTS = 1.0 * (SUBJECT + 4 * VISIT)  # 0 to 27
SMOOTH = POINTS + 0.37
GRADES = 1.0 * VISIT
SIGNS = 1.0 * (VISIT > 2)


def settle(values, feature, **settings):
    spec, cohort, *_ = prepare(table(y=values), {"y": feature}, **settings)
    return spec.outcomes[0], cohort.y[:, 0]


@pytest.mark.parametrize(
    ("values", "feature", "family", "steps"),
    [
        (POINTS, Feature(0, 30), "score", 30),
        (changed(POINTS, 7, 9.5), Feature(0, 30), "score", 60),
        (POINTS / 4, Feature(0, 10, step=0.25), "score", 40),
        (POINTS, Feature(0, 200), "score", 200),
        (POINTS, Feature(0, 201), "gaussian", 0),
        (SMOOTH, Feature(0, 30), "gaussian", 0),
        (changed(POINTS, 7, 9.3), Feature(0, 30), "gaussian", 0),
        (np.where(VISIT > 2, SMOOTH, 0), Feature(0, 30), "gaussian", 0),
        (POINTS, Feature(0, 30, family="student_t"), "student_t", 0),
        (SIGNS, Feature(0, 1), "bernoulli", 1),
        (2 - SIGNS, Feature(2, 1), "bernoulli", 1),
        (SIGNS, Feature(), "gaussian", 0),
        (np.where(VISIT == 2, 1, GRADES), Feature(0, 5, family="ordinal"), "ordinal", 5),
    ],
)
def test_the_family_follows_from_the_ends_and_the_values(values, feature, family, steps):
    outcome, y = settle(values, feature, classic=True)
    assert (outcome.family, outcome.steps) == (family, steps)
    np.testing.assert_allclose(outcome.to_user(y), values, atol=1e-12)


def test_the_default_has_heavy_tails_and_rounds_short_scores():
    cases = (SMOOTH, Feature(0, 30)), (GRADES, Feature(0, 8)), (GRADES, Feature(0, 9))
    assert [settle(*case)[0].family for case in cases] == ["student_t", "rounded", "score"]


def test_thirds_typed_with_two_decimals_are_on_their_grid():
    np.testing.assert_allclose(
        settle((POINTS / 3).round(2), Feature(0, 10, step=1 / 3))[1], POINTS / 30
    )


def test_a_stray_half_does_not_turn_a_sign_into_a_score():
    visits = pd.DataFrame({"ID": np.arange(300) // 2, "TIME": [0, 1] * 150, "y": [0.0, 1] * 150})
    visits.loc[7, "y"] = 0.5
    with pytest.raises(InputError, match=r"'y' has the value 0\.5 .*bernoulli"):
        prepare(visits, {"y": Feature(0, 1)})


def test_a_falling_score_rises_on_the_scale_of_the_model():
    np.testing.assert_allclose(settle(30 - POINTS, Feature(30, 0))[1], POINTS / 30)


def test_a_measure_without_ends_is_standardised_and_rises():
    outcome, y = settle(7000 - 50 * SMOOTH, Feature(direction="falls"))
    assert outcome.linear
    np.testing.assert_allclose(y, (SMOOTH - SMOOTH.mean()) / SMOOTH.std())


@pytest.mark.parametrize("code", [-4, 95, 96, 995, 996, 998, 999])
@pytest.mark.parametrize(
    ("values", "feature"),
    [
        (SMOOTH / 30, Feature()),
        (POINTS, Feature(0, 30)),
        (SMOOTH, Feature(0, 30)),
        (SMOOTH, Feature(0, 30, family="student_t")),
        (SMOOTH, Feature(0, 30, detection_limits=(2, 25))),
        (GRADES, Feature(0, 4, family="ordinal")),
        (SIGNS, Feature(0, 1)),
        (SMOOTH, Feature(direction="rises")),
    ],
)
def test_a_stray_code_is_never_fitted(values, feature, code):
    visits = table(y=changed(values, 7, code))
    with pytest.raises(InputError, match=rf"'y'.* {code} .*'P01'.*63.*missing=\[{code}\].*valid="):
        prepare(visits, {"y": feature})
    y = prepare(read_visits(visits, missing=[code]), {"y": feature}).cohort.y
    assert np.flatnonzero(np.isnan(y)).tolist() == [7]


@pytest.mark.parametrize("value", [88, 99, 999])
@pytest.mark.parametrize(
    "feature", [Feature(direction="rises", valid=(0, None)), Feature(0, 30, valid=(0, 1000))]
)
def test_nothing_inside_a_declared_range_is_refused(feature, value):
    spec, coded = prepare(table(y=SMOOTH), {"y": feature}).spec, table(y=changed(SMOOTH, 7, value))
    with pytest.warns(UserWarning, match=f"{value} .*looks like a code.*taken as real"):
        assert spec.outcomes[0].to_user(spec.cohort(coded).y[7, 0]) == pytest.approx(value)
    with pytest.warns(UserWarning, match=f"{value} .*looks like a code.*taken as real"):
        prepare(coded, {"y": feature})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values", [changed(np.minimum(VISIT, 3), 59, 7), VISIT - 1 + SUBJECT // 4, POINTS + 72]
)
def test_a_usual_code_near_the_other_values_is_a_value(values):
    outcome, y = settle(values, Feature(direction="rises"))
    np.testing.assert_allclose(outcome.to_user(y), values, atol=1e-12)


def test_a_prorated_total_is_rounded_where_the_feature_is_a_score():
    spec = prepare(table(y=POINTS), {"y": Feature(0, 30)}).spec
    with pytest.warns(UserWarning, match=r"9\.3 .*prorated"):
        assert spec.cohort(table(y=changed(POINTS, 2, 9.3))[:3]).y[2, 0] == 9 / 30


STAGES = ["CN", "MCI", "Dementia"]
STAGE = (VISIT + 1) // 2


@pytest.mark.parametrize(
    ("values", "feature", "family", "expected"),
    [
        (np.where(SIGNS, "YES", "no"), Feature(), "bernoulli", SIGNS),
        (np.where(SIGNS, "N", "Y"), Feature(1, 0), "bernoulli", SIGNS),
        (np.where(SIGNS, "ill", "well"), Feature(levels=["Well", "ill"]), "bernoulli", SIGNS),
        (np.take(STAGES, STAGE), Feature(levels=STAGES), "ordinal", STAGE / 2),
        (pd.Categorical.from_codes(STAGE, STAGES, ordered=True), Feature(), "ordinal", STAGE / 2),
        (np.take([4, 1, 0.5], STAGE), Feature(levels=[4, 1, 0.5]), "ordinal", STAGE / 2),
    ],
)
def test_labels_are_steps_from_best_to_worst(values, feature, family, expected):
    spec, cohort, *_ = prepare(table(y=values), {"y": feature})
    (outcome,), y = spec.outcomes, cohort.y[:, 0]
    assert outcome.family == family
    np.testing.assert_array_equal(y, expected)
    new = read_visits(table(y=outcome.written(outcome.to_user(y)))[3:5])
    np.testing.assert_array_equal(spec.cohort(new).y[:, 0], expected[3:5])


def test_valid_admits_values_beyond_the_ends():
    outcome, y = settle(changed(POINTS, 59, 33), Feature(0, 30, valid=(0, 40)))
    assert outcome.family == "student_t" and y[59] == pytest.approx(1.1)


def test_a_column_without_a_feature_may_stray_as_noise_does():
    assert settle(changed(SMOOTH / 30, 59, 1.49), Feature())[1][59] == 1.49


@pytest.mark.parametrize("written", [">25", "25", "27.5"])
def test_values_at_or_past_a_detection_limit_are_censored_there(written):
    values = changed(map(str, SMOOTH), 59, written)
    outcome, y = settle(values, Feature(0, 30, detection_limits=(None, 25)))
    assert y[59] == y.max() == outcome.model_limits[1] == pytest.approx(25 / 30)


@pytest.mark.parametrize(
    ("values", "feature", "message"),
    [
        (POINTS, Feature(), r"off the 0 to 1 scale.*best="),
        (changed(SMOOTH / 30, 59, 1.51), Feature(), "off the 0 to 1 scale"),
        (1 - SMOOTH / 30, Feature(), "clearly falls.*best=1, worst=0"),
        (POINTS, Feature(30, 0), "clearly rises.*best=0, worst=30"),
        (SMOOTH, Feature(direction="falls"), "clearly rises.*direction='rises'"),
        (changed(GRADES, 7, 1.3), Feature(0, 4, family="ordinal"), r"1\.3 .*steps of 1"),
        (SMOOTH, Feature(0, 30, family="score"), "steps"),
        (GRADES, Feature(0, 4, family="bernoulli"), "steps of 4"),
        (POINTS, Feature(0, 30, step=7), "whole number of steps"),
        (POINTS, Feature(0, 30, family="ordinal"), "family='score'"),
        (changed(POINTS, 7, "<2"), Feature(0, 30), "detection_limits"),
        (changed(POINTS, 7, "refused"), Feature(0, 30), "'refused'.*not a number"),
        (np.where(SIGNS, "ill", "well"), Feature(0, 1), "levels="),
        (changed(np.where(SIGNS, "yes", "no"), 7, "maybe"), Feature(), "'maybe'.*not among"),
        (SMOOTH, Feature(0, 30, detection_limits=(np.sort(SMOOTH)[-3], None)), r"mean \(None, "),
        (POINTS * np.nan, Feature(0, 30), "no values"),
        (POINTS * 0, Feature(0, 30), "only the value 0"),
    ],
)
def test_values_that_contradict_the_declaration_are_refused(values, feature, message):
    with pytest.raises(InputError, match=f"'y'.*{message}"):
        settle(values, feature)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"best": 30}, "both best and worst"),
        ({"best": 1, "worst": 1}, "must differ"),
        ({"best": 0, "worst": np.inf}, "worst must be a finite"),
        ({"best": 0, "worst": 1, "direction": "rises"}, "either"),
        ({"direction": "up"}, "'rises' or 'falls'"),
        ({"valid": (3, 1)}, "smaller first"),
        ({"detection_limits": 1700}, r"\(lower, upper\)"),
        ({"levels": ["Mild", "mild"]}, "different labels"),
        ({"levels": ["a", "b"], "direction": "rises"}, "no ends"),
        ({"step": 0}, "above 0"),
        ({"family": "normal"}, "gaussian"),
        ({"family": "score", "direction": "rises"}, "takes best and worst"),
    ],
)
def test_a_contradictory_declaration_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Feature(**arguments)


def test_by_default_the_features_are_the_numeric_columns_that_change():
    visits = table(z=SMOOTH / 30, school=range(12), rater=["a", "b"] * 30)
    spec, _, notes, _ = prepare(visits, None)
    assert (spec.names, spec.n_sources) == (["y", "z"], 1)
    assert notes["unused_columns"] == ["school", "rater"]


def test_the_example_cohort_needs_no_declarations_under_any_curve():
    visits = example_cohort(30)
    assert LogisticModel(["mmse"]).prepare(visits).spec.outcomes[0].family == "score"
    assert {o.family for o in LinearModel().prepare(visits).spec.outcomes} == {"gaussian"}
    pd.testing.assert_frame_equal(visits, example_cohort(30))


@pytest.mark.parametrize(
    ("visits", "settings", "message"),
    [
        (table(), {"features": ["yy"]}, "no column 'yy'.*mean 'y'"),
        (table(), {"features": ["y", "Y"]}, "twice"),
        (table(), {"features": ["TIME"]}, "cannot be a feature"),
        (table(), {"features": []}, "number of features"),
        (table(), {"features": {"y": (0, 1)}}, "type Feature"),
        (table(), {"source_dimension": 1}, "at most 0 sources"),
        (table(), {"source_dimension": -1}, "source_dimension"),
        (table(), {"subtypes": 3}, "too few for 3 subtypes"),
        (table(), {"initialization_method": "best"}, "initialization_method"),
        (table()[:5], {}, "single subject"),
        (table(y=np.where(SUBJECT, np.nan, VISIT / 5)), {}, "single subject has any values"),
        (table()[::5].assign(TIME=1.0), {}, "same time"),
        (table()[::5], {"features": None}, "every subject has one visit"),
    ],
)
def test_a_cohort_that_cannot_be_fitted_is_refused(visits, settings, message):
    with pytest.raises(InputError, match=message):
        prepare(visits, **settings)


def test_bad_input_is_refused_before_any_compiler_is_loaded():
    script = """
import sys, pmprog
try:
    pmprog.LogisticModel(priors={"tau": pmprog.Prior("Normal")}).fit(pmprog.example_cohort(20))
except pmprog.InputError:
    print({"pymc", "pytensor", "nutpie"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_lines_alone_have_no_speed_to_share():
    with pytest.raises(InputError, match="use LinearModel"):
        SharedSpeedLogisticModel({"y": Feature(direction="rises")}).prepare(table())
