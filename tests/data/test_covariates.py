import warnings

import numpy as np
import pandas as pd
import pytest

from pmprog import Feature, InputError, read_visits
from pmprog.data.covariates import learn_covariates
from pmprog.data.formulas import variables
from tests.data.small import VISIT, changed, prepare, table

MALE, SITE = [0, 1, 1] * 4, ["b", "a", "c", "a"] * 3
SCHOOL = [0, 9, 12, 16, 8, 11, 14, 20, 10, 12, 7, 13]


def cohort(**columns):
    return table(**{"male": MALE, "site": SITE, "school": SCHOOL} | columns)


def test_the_design_is_centred_on_the_subjects_and_new_ones_are_coded_alike():
    visits = cohort().drop(index=[1, 2, 3])
    spec, training, *_ = prepare(visits, covariates="male * school + site + I(school**2)")
    male, school, site = map(np.array, (MALE, SCHOOL, SITE))
    raw = np.column_stack([male, school, site == "b", site == "c", school**2, male * school])
    np.testing.assert_allclose(training.x, raw - raw.mean(0))
    np.testing.assert_allclose(spec.cohort(read_visits(visits[-5:])).x, training.x[-1:])


@pytest.mark.parametrize("levels", [["low", "mid", "high"], [3, 1, 2], [3.0, 1.0, 2.0]])
def test_a_categorical_column_keeps_its_reference_level(levels):
    visits = cohort(site=pd.Categorical(levels * 4, levels))
    spec, training, *_ = prepare(visits, covariates="site")
    np.testing.assert_allclose(training.x[:3], np.eye(3)[:, 1:] - 1 / 3)
    np.testing.assert_allclose(spec.cohort(read_visits(cohort(site=levels * 4))).x, training.x)


def test_accents_and_a_new_subjects_letter_case_do_not_change_a_level():
    clean, site = ["Créteil", "Nîmes"] * 6, ["Cre\u0301teil", "Nîmes", "Créteil", "Nîmes"] * 3
    expected = prepare(cohort(site=clean), covariates="site").cohort.x
    spec, training, *_ = prepare(cohort(site=site), covariates="site")
    np.testing.assert_array_equal(training.x, expected)
    shouted = read_visits(cohort(site=[level.upper() for level in site]))
    np.testing.assert_array_equal(spec.cohort(shouted).x, expected)
    np.testing.assert_array_equal(spec.covariates.profiles({"site": "nîmes"}), expected[[1]])


@pytest.mark.parametrize("levels", [["01", "06", "2A"], ["+", "-", "St  Malo"]])
def test_any_labels_are_levels_also_for_one_new_subject(levels):
    visits = cohort(site=levels * 4)
    spec, training, *_ = prepare(visits, covariates="C(site)")
    np.testing.assert_allclose(training.x[:3], np.eye(3)[:, 1:] - 1 / 3)
    for subject, level in enumerate(levels):
        new = read_visits(visits[:5].assign(site=" ".join(level.split())))
        np.testing.assert_array_equal(spec.cohort(new).x[0], training.x[subject])


def test_letter_case_counts_only_in_a_genotype():
    site = np.repeat(["Lyon", "Nice"] * 6, 5)
    site[[1, 10, 11, 12, 13, 14]] = "LYON"
    spec = prepare(cohort(site=site, gene=["AA", "Aa", "aa"] * 4), covariates="site + gene").spec
    levels = [source["levels"] for source in spec.covariates.sources.values()]
    assert levels == [["Lyon", "Nice"], ["AA", "Aa", "aa"]]


@pytest.mark.parametrize(
    ("values", "code"), [(changed(SCHOOL, 3, -1), -1), (changed([0, 1, 2, 3] * 3, 0, 9), 9)]
)
def test_a_code_too_near_to_refuse_is_mentioned(values, code):
    with pytest.warns(UserWarning, match=f"'school' has the value {code}, which is taken as real"):
        prepare(cohort(school=values), covariates="school")


def test_a_power_of_a_sum_gives_its_interactions():
    spec = prepare(cohort(), covariates="(male + school)**2").spec
    assert spec.covariates.columns == ("male", "school", "male:school")


def test_booleans_and_a_value_on_the_first_row_only_are_read():
    flags = pd.array(np.repeat(MALE, 5) == 1, "boolean")
    flags[VISIT > 0] = None
    x = prepare(cohort(male=flags), covariates="male").cohort.x
    np.testing.assert_allclose(x[:, 0], np.array(MALE) - 2 / 3)


@pytest.mark.parametrize(
    "values",
    [
        [-1, 1] * 6,
        [-1, 0, 1] * 4,
        range(-5, 7),
        [0, 99] * 6,
        range(77, 89),
        [0, 2, 4, 8] * 3,
        range(12),
        [0, 1, 2, 3] * 2 + [0, 1, 2, 7],
        [-1, 0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 2],
        range(-9, 3),
        range(88, 100),
    ],
)
def test_real_values_are_not_taken_for_codes(values):
    x = prepare(cohort(school=values), covariates="school").cohort.x
    np.testing.assert_allclose(x[:, 0], values - np.mean(values))


def test_subjects_without_a_covariate_can_be_dropped_and_counted():
    visits = cohort(school=changed(SCHOOL, 3, None))
    _, kept, notes, _ = prepare(visits, covariates="school", missing_covariates="drop")
    assert notes["dropped_subjects"] == 1 and len(kept) == 11 and "P03" not in kept.ids


@pytest.mark.parametrize(
    ("formula", "columns", "message"),
    [
        ("mal", {}, "no column 'mal'"),
        ("male", {"male": changed(MALE, 3, None)}, "'male' is empty.*'P03'.*'drop'"),
        ("male", {"male": VISIT}, "'male' changes within subject 'P00'"),
        ("male", {"male": [1] * 12}, "'male' is 1.* for every subject"),
        ("male", {"male": changed(MALE, 3, -4)}, r"'male' is -4 .*'P03'.*missing=\{'male': \[-4\]"),
        ("male", {"male": changed(MALE, 3, 9)}, r"'male' is 9 .*'P03'.*missing=\{'male': \[9\]"),
        ("male", {"male": changed(MALE, 3, -1)}, "'male' is -1 .*'P03'"),
        ("school", {"school": changed(SCHOOL, 0, -1)}, "'school' is -1 .*'P00'"),
        ("school", {"school": changed(SCHOOL, 3, 96)}, "'school' is 96 .*'P03'"),
        ("school", {"school": [1, 2, 3, 4, 5, 9] * 2}, "'school' is 9 .*'P05'"),
        ("site", {"site": changed(SITE, 3, "?")}, r"'P03'.*missing=\{'site': \['\?'\]"),
        ("site", {"site": ["1", "2", "3+"] * 4}, r"'3\+'.*write C\(site\)"),
        ("C(site, contr.treatment(base='A'))", {}, r"'A'.*levels are .*'a', 'b', 'c'"),
        ("school*school", {}, r"I\(school \*\* 2\)"),
        ("I(school^2)", {}, r"\*\* for powers"),
        ("school", {"school": [1, 2, 7] * 4}, "'school' is 7"),
        ("C(site)", {"site": ["01", "1", "b"] * 4}, "two ways"),
        ("school + school**2", {}, r"I\(school \*\* 2\)"),
        ("male + school + f", {"f": 1 - np.array(MALE)}, r"'f' follows exactly from \['male'\]"),
        ("Intercept", {"Intercept": MALE}, "cannot be called"),
        ("school", {"school": changed(SCHOOL, 3, 999)}, "'school' is 999 .*'P03'"),
        ("school", {"school": [-9, -8, *SCHOOL[2:]]}, "'school' is -9"),
        ("school", {"school": changed(SCHOOL, 3, "some")}, "'school' has 'some'"),
        ("log(school)", {}, "not finite for subject 'P00'"),
        ("y ~ male", {}, "terms only"),
        ("male - 1", {}, "terms only"),
        ("male +", {}, r"not a formula[^\x1b]*$"),
        ("1", {}, "names no column"),
        ("center(school)", {}, "not allowed"),
        ("I(school.mean())", {}, "not allowed"),
    ],
)
def test_bad_training_covariates_are_named(formula, columns, message):
    with pytest.raises(InputError, match=message):
        prepare(cohort(**columns), covariates=formula)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("site", "d"),
        ("male", 2),
        ("male", "M"),
        ("school", -4),
        ("school", 999),
        ("school", 99),
        ("alleles", 9),
        ("site", None),
    ],
)
def test_a_new_subject_with_an_impossible_covariate_is_named(name, value):
    visits = cohort(alleles=[0, 0, 0, 0, 1, 2] * 2)
    spec = prepare(visits, covariates="male + site + school + alleles").spec
    with pytest.raises(InputError, match=f"'{name}'.*'P00'"):
        spec.cohort(read_visits(visits[:5].assign(**{name: value})))


@pytest.mark.parametrize("formula", ["packs", "log(packs + 1)", "log(level)", "log(age - 64)"])
def test_simulated_covariates_are_like_the_real_ones(formula):
    rng, n = np.random.default_rng(0), 2000
    real = pd.DataFrame(
        {
            "packs": rng.lognormal(2.5, 0.7, n) * (rng.random(n) < 0.6),
            "level": rng.lognormal(0.5, 1, n),
            "age": 65 + rng.gamma(3, 3, n),
        }
    )
    covariates = learn_covariates(formula, real[list(variables(formula).names)])
    simulated = covariates.sample(20_000, rng)
    x = covariates.design(simulated) / covariates.sd
    assert (simulated >= 0).all().all() and abs(x.mean()) < 0.05
    assert x.std() == pytest.approx(1, abs=0.3 if "age" in formula else 0.05)


def test_only_columns_that_nearly_coincide_with_their_own_kin_get_wider_priors():
    def widening(formula):
        visits = cohort(age=np.add(SCHOOL, 60), born=1950 - np.array(changed(SCHOOL, 0, 1)))
        return np.array(prepare(visits, covariates=formula).spec.covariates.widening)

    assert (widening("age + born + site") == 1).all()
    age = np.add(SCHOOL, 60)
    own = np.sqrt(1 - np.corrcoef(age, age**2)[0, 1] ** 2)
    np.testing.assert_allclose(widening("male + age + I(age**2)"), [1, 0.5 / own, 0.5 / own])


def test_a_code_for_all_columns_warns_where_it_blanks_real_scores():
    visits = table(y=3 * VISIT + 3, male=changed(MALE, 3, 9))
    options = {"covariates": "male", "missing_covariates": "drop"}
    with pytest.warns(UserWarning, match="9 is a possible value of 'y'"):
        prepare(read_visits(visits, missing=[9]), {"y": Feature(0, 30)}, **options)
    with warnings.catch_warnings(action="error"):
        prepare(read_visits(visits, missing={"male": [9]}), {"y": Feature(0, 30)}, **options)
